import { describe, expect, it } from "@effect/vitest"
import { Effect, Layer, Redacted } from "effect"
import { join } from "node:path"
import * as Location from "surefoot/stores/Location"
import { scopedDirectory } from "../../support/directory.js"
import { describePostgres } from "../../support/postgres.js"
import { boxOf, sh, sqlite, textOf, withWorkspace } from "./support.js"

const project = String.raw`echo one > a.txt; echo one > b.txt; printf 'out: a.txt b.txt\n\tcat a.txt b.txt > out\n' > Makefile`
const git = "git -c user.name=test -c user.email=test@example.com"

/** Starts a session's turn with a command, and gives its output and the way to end the turn. */
const begin = (workspaces, session, command) =>
  Effect.gen(function* () {
    const box = yield* boxOf(workspaces, session)
    const { stdout, stderr, exitCode } = yield* box.exec(command, {})
    expect(exitCode, stderr).toBe(0)
    return { stdout, end: (status = "completed") => box.settle(status) }
  })

const run = (workspaces, command, status?) =>
  Effect.scoped(Effect.flatMap(begin(workspaces, "s", command), ({ stdout, end }) => Effect.as(end(status), stdout)))

/** Two sessions start from one version, and then commit in this order. */
const together = (workspaces, ...commands) =>
  Effect.forEach(commands, (command, index) => begin(workspaces, `s${index}`, command)).pipe(
    Effect.flatMap((turns) => Effect.forEach(turns, ({ end }) => end())),
    Effect.scoped
  )

// A file system's clock ticks coarsely, and make takes equal times for up to date.
const later = (command) => `touch .tick; until [ .tock -nt .tick ]; do touch .tock; done; rm .tick .tock; ${command}`

const contract = (store) => {
  const test = (title, setup, body) => it.live(title, () => withWorkspace(store, setup, body))

  test("make rebuilds what an earlier turn has edited or touched, and nothing else", project, function* (workspaces) {
    const builds = Effect.map(run(workspaces, "make"), (stdout) => stdout.startsWith("cat"))
    expect([yield* builds, yield* builds]).toEqual([true, false])
    for (const [command, status] of [
      ["echo two > a.txt"],
      [`touch a.txt; make; ${later("echo two > b.txt")}`],
      ["touch b.txt"],
      ["echo three > a.txt", "suspended"]
    ]) {
      yield* run(workspaces, later(command), status)
      expect([command, yield* builds, yield* builds]).toEqual([command, true, false])
    }
    expect(yield* textOf(workspaces, "out")).toBe("three\ntwo\n")
    yield* workspaces.rollback("w", 3)
    const [archive, copy] = [join(yield* scopedDirectory, "w.jsonl"), join(yield* scopedDirectory, "copy")]
    yield* workspaces.export("w", archive)
    yield* workspaces.checkout(yield* workspaces.import(archive, { name: "copy" }), copy)
    expect([yield* builds, sh(copy, "make -s; cat out")]).toEqual([true, "two\none\n"])
  })

  test("what one session built without another's edit is built again", `${project}; make`, function* (workspaces) {
    const [edit, build] = [(n) => `echo ${n} > a.txt`, (n) => later(`echo ${n} > b.txt; ${later("make")}`)]
    for (const [n, commands] of [
      [edit(1), build(1)],
      [build(2), edit(2)]
    ].entries()) {
      yield* together(workspaces, ...commands)
      expect(yield* run(workspaces, "make -s; cat out")).toBe(`${n + 1}\n${n + 1}\n`)
    }
  })

  for (const [format, init] of Object.entries({
    plain: "init -q",
    "version 4": "-c index.version=4 init -q; git config index.version 4",
    sha256: "init -q --object-format=sha256"
  })) {
    test(
      `git's ${format} index is merged by what it stages`,
      `${project}; git ${init}; git add .; ${git} commit -qm first`,
      function* (workspaces) {
        yield* together(workspaces, "echo two > a.txt; git status", "echo two > b.txt; git status")
        expect(yield* run(workspaces, "git status --short")).toBe(" M a.txt\n M b.txt\n")
        yield* together(workspaces, "git add a.txt; touch a.txt2; git add -N a.txt2", "git rm -qf b.txt")
        expect(yield* run(workspaces, "git fsck --no-dangling; git status --short")).toBe(
          "M  a.txt\n A a.txt2\nD  b.txt\n"
        )
        const conflict = together(workspaces, "git rm -q --cached Makefile", "git update-index --chmod=+x Makefile")
        expect(yield* Effect.flip(conflict)).toMatchObject({ reason: "conflict", cause: { paths: [".git/index"] } })
      }
    )
  }
}

describe("builds in SQLite", () => contract(sqlite))
describePostgres("builds in PostgreSQL", ({ freshUrl }) =>
  contract(Layer.unwrapEffect(Effect.map(freshUrl, (url) => Location.layer(Redacted.value(url)))))
)
