import { it } from "@effect/vitest"
import { Deferred, Effect, Fiber, Layer } from "effect"
import { readdirSync } from "node:fs"
import { join } from "node:path"
import { Run, Session } from "surefoot"
import { Database } from "surefoot/stores/Database"
import * as Postgres from "surefoot/stores/Postgres"
import { Scripted } from "surefoot/testing"
import { describe, expect } from "vitest"
import { scopedDirectory } from "../../support/directory.js"
import { describePostgres } from "../../support/postgres.js"
import { agent, bash, boxOf, inTurn, pathsOf, sh, sqlite, textOf, turn, withWorkspace } from "./support.js"

const variety = `mkdir -p empty deep/er; chmod 750 deep; : > nothing; printf 'a\\0\\377\\r\\n' > 'deep/é \\n.bin'
  echo same > one; echo same > two; chmod 755 one; chmod 400 two; ln -s ../../one deep/er/link; ln -s gone dangling`

const listing = (directory: string) =>
  sh(directory, "find . -mindepth 1 -printf '%p %y %m %l\\n' | sort; find . -type f -exec cksum {} + | sort")

const countOf = (table: string) =>
  Effect.flatMap(Database, (db) => db.query(`SELECT COUNT(*) AS n FROM ${table}`)).pipe(Effect.map(([{ n }]) => n))

const blobs = countOf("surefoot_workspace_blobs")

const contract = (store) => {
  const check = (name: string, setup: string, test, options?) =>
    it.live(name, () => withWorkspace(store, setup, test, options))

  check(
    "modes, empty directories, links and binary files survive a turn, an export and an import",
    variety,
    function* (workspaces, directory) {
      const out = yield* scopedDirectory
      expect(yield* blobs).toBe(3)
      const change = "chmod 600 one; rmdir empty; echo x > empty; rm nothing; mkdir nothing; ln -sf two dangling"
      yield* turn("s", change)
      yield* workspaces.grant("w", "ann", "read")
      yield* workspaces.export("w", join(out, "w.jsonl"))
      expect(yield* workspaces.import(join(out, "w.jsonl"), { name: "copy" })).toBe("copy")
      expect(yield* workspaces.history("copy")).toEqual(yield* workspaces.history("w"))
      expect(yield* workspaces.rights("copy")).toEqual({ ann: "read" })

      yield* workspaces.checkout("copy", join(out, "first"), 1)
      expect(listing(join(out, "first"))).toBe(listing(directory))
      yield* workspaces.checkout("copy", join(out, "last"))
      sh(directory, change)
      expect(listing(join(out, "last"))).toBe(listing(directory))
    }
  )

  check(
    "each turn is a version, which can be compared and rolled back to",
    "echo 1 > a; echo 1 > b",
    function* (workspaces) {
      yield* turn("s", "echo 2 > a; rm b; echo 2 > c")
      yield* turn("s", "cat a; echo x > c; echo 2 > c")
      yield* turn("s", "echo 3 > a")
      expect(yield* workspaces.diff("w", { to: 2 })).toMatchObject([
        { path: "a", before: { size: 2 }, after: { size: 2 } },
        { path: "b", after: undefined },
        { path: "c", before: undefined }
      ])
      expect(yield* workspaces.rollback("w", 2)).toBe(4)
      expect([yield* textOf(workspaces, "a"), yield* textOf(workspaces, "a", 3)]).toEqual(["2\n", "3\n"])
      expect(yield* workspaces.diff("w", { from: 2 })).toEqual([])
      expect(yield* workspaces.history("w")).toMatchObject([
        { version: 1, origin: "create", changes: 2 },
        { version: 2, origin: "commit", session: "s", turn: 1, changes: 3 },
        { version: 3, origin: "commit", session: "s", turn: 3, changes: 1 },
        { version: 4, origin: "rollback", restored: 2 }
      ])
      expect(yield* workspaces.list).toMatchObject([{ name: "w", version: 4 }])
    }
  )

  check(
    "discard mode keeps nothing, and its session cannot go on in commit mode",
    "echo 1 > a",
    function* (workspaces) {
      const scratch = yield* scopedDirectory
      yield* turn("s", "echo 2 > a", { mode: "discard", scratch })
      expect([yield* textOf(workspaces, "a"), yield* blobs, readdirSync(scratch)]).toEqual(["1\n", 1, []])
      expect((yield* Effect.flip(turn("s", "true")))._tag).toBe("WorkspaceMismatch")
    }
  )

  const suspend = (session: string, command: string) =>
    Effect.flip(inTurn(Run.prompt(agent, "Go", { session }), [bash(command), Scripted.call("pause")]))

  check(
    "a suspended turn keeps its draft for the resume, and holds up an export",
    "echo 1 > a",
    function* (workspaces, directory) {
      const { requests } = yield* suspend("s", "echo 2 > a")
      expect(yield* workspaces.drafts("w")).toEqual([{ session: "s", base: 1, mode: "commit", changes: 1 }])
      expect(yield* workspaces.diff("w", { to: { session: "s" } })).toMatchObject([{ path: "a" }])
      expect(yield* textOf(workspaces, "a")).toBe("1\n")
      const file = join(directory, "w.jsonl")
      expect(yield* Effect.flip(workspaces.export("w", file))).toMatchObject({
        _tag: "InvalidState",
        reason: "mid-commit"
      })
      yield* workspaces.export("w", file, { withoutDrafts: true })

      const answers = { [requests[0].request]: { _tag: "Allow" } }
      yield* inTurn(Run.resume(agent, "s", { answers }), [bash("echo 3 >> a"), "Done."])
      expect([yield* textOf(workspaces, "a"), yield* workspaces.drafts("w"), yield* blobs]).toEqual(["2\n3\n", [], 2])
    }
  )

  check(
    "what a cancelled turn or a removed session changed never reaches a later turn",
    "true",
    function* (workspaces) {
      yield* suspend("cancelled", "touch a")
      yield* Session.cancel("cancelled")
      expect(yield* workspaces.drafts("w")).toEqual([])
      expect((yield* Effect.flip(workspaces.commit("w", "cancelled")))._tag).toBe("PathNotFound")
      expect((yield* Effect.flip(workspaces.diff("w", { to: { session: "cancelled" } })))._tag).toBe("PathNotFound")
      yield* workspaces.export("w", join(yield* scopedDirectory, "w.jsonl"))
      yield* turn("cancelled", "touch b")
      yield* suspend("removed", "touch c")
      yield* Session.remove("removed")
      yield* turn("removed", "touch d")
      expect(yield* pathsOf(workspaces)).toEqual(["b", "d"])
    }
  )

  check("a crashed turn's changes go on under a new prompt, unless it was cancelled", "true", function* (workspaces) {
    for (const session of ["prompted", "cancelled"]) {
      const reached = yield* Deferred.make()
      const hang = () => Effect.zipRight(Deferred.succeed(reached, 0), Effect.never)
      const fiber = yield* Effect.fork(inTurn(Run.prompt(agent, "Go", { session }), [bash(`touch ${session}`), hang]))
      yield* Effect.zipRight(Deferred.await(reached), Fiber.interrupt(fiber))
      if (session === "cancelled") yield* Session.cancel(session)
      yield* turn(session, "true")
    }
    expect(yield* pathsOf(workspaces)).toEqual(["prompted"])
  })

  check("two sessions that change one file get a conflict and lose nothing", "echo 0 > a", function* (workspaces) {
    const { requests } = yield* suspend("late", "echo late > a; touch mine")
    yield* turn("early", "echo early > a; touch theirs")
    const answers = { [requests[0].request]: { _tag: "Allow" } }
    expect(yield* Effect.flip(inTurn(Run.resume(agent, "late", { answers }), ["Done."]))).toMatchObject({
      _tag: "SandboxFailed",
      reason: "conflict",
      cause: { _tag: "WorkspaceConflict", paths: ["a"] }
    })
    expect([yield* textOf(workspaces, "a"), yield* textOf(workspaces, "a", { session: "late" })]).toEqual([
      "early\n",
      "late\n"
    ])
    expect(yield* pathsOf(workspaces)).toEqual(["a", "theirs"])

    expect((yield* Effect.flip(workspaces.commit("w", "late")))._tag).toBe("WorkspaceConflict")
    expect(yield* workspaces.commit("w", "late", { prefer: "draft" })).toBe(3)
    expect((yield* inTurn(Run.resume(agent, "late"), [])).text).toBe("Done.")
    expect([yield* textOf(workspaces, "a"), yield* pathsOf(workspaces)]).toEqual(["late\n", ["a", "mine", "theirs"]])
  })

  check(
    "sessions that commit different files at once all succeed, and settling again adds nothing",
    "true",
    function* (workspaces) {
      const names = ["a", "b", "c", "d"]
      const boxes = yield* Effect.forEach(names, (name) =>
        Effect.tap(boxOf(workspaces, name), (box) => box.write(`shared/${name}`, "same"))
      )
      yield* Effect.forEach([...boxes, ...boxes], (box) => box.settle("completed"), { concurrency: "unbounded" })
      expect(yield* pathsOf(workspaces)).toEqual(["shared", ...names.map((name) => `shared/${name}`)])
      expect([(yield* workspaces.history("w")).length, yield* textOf(workspaces, "shared/d")]).toEqual([5, "same"])
    }
  )

  check(
    "a discarded draft takes with it only the contents that nothing else needs",
    "echo kept > a",
    function* (workspaces) {
      const [one, two] = [yield* boxOf(workspaces, "one"), yield* boxOf(workspaces, "two")]
      yield* one.exec("cp a copy; echo both > b; echo mine > c")
      yield* two.exec("echo both > b")
      yield* workspaces.discard("w", "one")
      yield* two.settle("completed")
      expect([yield* textOf(workspaces, "a"), yield* textOf(workspaces, "b"), yield* blobs]).toEqual([
        "kept\n",
        "both\n",
        2
      ])
      yield* workspaces.remove("w")
      expect([yield* workspaces.list, yield* blobs, yield* countOf("surefoot_workspace_changes")]).toEqual([[], 0, 0])
    }
  )

  check("an actor can do what its right allows, and no more", "echo 1 > a", function* (workspaces) {
    for (const right of ["read", "discard", "commit"]) yield* workspaces.grant("w", right, right)
    const outcome = (effect) =>
      Effect.match(effect, { onSuccess: () => "ok", onFailure: (e: unknown) => e.reason ?? e._tag })
    const attempts = (actor: string) =>
      Effect.forEach(
        [
          workspaces.as(actor).read("w", "a"),
          turn(`${actor} 1`, "touch b", { actor, mode: "discard" }),
          turn(`${actor} 2`, "touch b", { actor }),
          workspaces.as(actor).rollback("w", 1)
        ],
        outcome
      )
    expect(yield* attempts("stranger")).toEqual(["ActorForbidden", "forbidden", "forbidden", "ActorForbidden"])
    expect(yield* attempts("read")).toEqual(["ok", "forbidden", "forbidden", "ActorForbidden"])
    expect(yield* attempts("discard")).toEqual(["ok", "ok", "forbidden", "ActorForbidden"])
    expect(yield* attempts("commit")).toEqual(["ok", "ok", "ok", "ok"])
    expect((yield* workspaces.history("w")).map(({ actor }) => actor)).toEqual([undefined, "commit", "commit"])
    expect([(yield* workspaces.as("read").list).length, yield* workspaces.as("stranger").list]).toEqual([1, []])

    const box = yield* boxOf(workspaces.as("commit"), "revoked")
    yield* box.write("c", "")
    yield* workspaces.grant("w", "commit", "none")
    expect((yield* Effect.flip(box.settle("completed"))).cause._tag).toBe("ActorForbidden")
    expect(yield* pathsOf(workspaces)).toEqual(["a"])
  })

  check(
    "what is missing, taken or out of bounds has its own error",
    "mkdir d; touch a",
    function* (workspaces, directory) {
      const cases = [
        [workspaces.history("other"), "PathNotFound"],
        [workspaces.read("w", "b"), "PathNotFound"],
        [workspaces.rollback("w", 2), "PathNotFound"],
        [workspaces.discard("w", "nobody"), "PathNotFound"],
        [workspaces.create("x", { directory: join(directory, "gone") }), "PathNotFound"],
        [workspaces.import(join(directory, "gone")), "PathNotFound"],
        [workspaces.create("x", { directory: join(directory, "a") }), "InvalidPath"],
        [workspaces.create("-x\n"), "InvalidPath"],
        [workspaces.read("w", "../a"), "InvalidPath"],
        [workspaces.read("w", "d"), "InvalidPath"],
        [workspaces.create("w"), "WorkspaceConflict"],
        [workspaces.export("w", join(directory, "a")), "WorkspaceConflict"],
        [workspaces.checkout("w", directory), "WorkspaceConflict"],
        [boxOf(workspaces, "s", { workspace: "other" }), "InvalidConfig"],
        [boxOf(workspaces, "s", { scratch: join(directory, "a") }), "InvalidConfig"]
      ]
      for (const [effect, tag] of cases) expect((yield* Effect.flip(effect))._tag).toBe(tag)
      expect(yield* countOf("surefoot_workspaces")).toBe(1)
    }
  )
}

describe("stored workspaces in SQLite", () => contract(sqlite))

describePostgres("stored workspaces in PostgreSQL", ({ freshUrl }) =>
  contract(Layer.unwrapEffect(Effect.map(freshUrl, (url) => Postgres.layer({ url }))))
)
