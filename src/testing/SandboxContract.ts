import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import type * as Layer from "effect/Layer"
import * as assert from "node:assert/strict"
import { randomUUID } from "node:crypto"
import { type Box, type FileError, Sandbox } from "../services/Sandbox.js"

type Check = (box: Box) => Effect.Effect<void, unknown>

const textOf = (box: Box, path: string) => Effect.map(box.read(path), ({ bytes }) => new TextDecoder().decode(bytes))

const failsWith = (tag: FileError["_tag"], effect: Effect.Effect<unknown, FileError>) =>
  Effect.match(effect, {
    onFailure: (error) => assert.equal(error._tag, tag, error.message),
    onSuccess: () => assert.fail(`Expected ${tag}, but the operation succeeded.`)
  })

const outputOf = (box: Box, command: string) =>
  Effect.map(box.exec(command), ({ exitCode, stdout, stderr }) => {
    assert.equal(exitCode, 0, stderr)
    return stdout
  })

/** A grandchild that appends to a file for as long as it lives. It ends by itself if a broken sandbox leaves it. */
const heartbeat = `sh -c 'for i in $(seq 3000); do echo >> beat; sleep 0.02; done' | cat &
until [ -s beat ]; do sleep 0.01; done; echo started`

const assertHeartStopped = (box: Box) =>
  Effect.map(outputOf(box, "touch beat; wc -c < beat; sleep 0.2; wc -c < beat"), (sizes) => {
    const [before, after] = sizes.trim().split(/\s+/)
    assert.equal(after, before, "A descendant of the command is still running.")
  })

const checks: Readonly<Record<string, Check>> = {
  "a command gives its two streams and its exit code, and a non-zero exit is a result": (box) =>
    Effect.map(box.exec("echo out é; echo err >&2; exit 3"), ({ exitCode, stdout, stderr, truncated, limit }) =>
      assert.deepEqual([exitCode, stdout, stderr, truncated, limit], [3, "out é\n", "err\n", false, undefined])
    ),

  "a command reads the input that it is given, and otherwise finds its input closed": (box) =>
    Effect.gen(function* () {
      assert.equal((yield* box.exec("cat", { stdin: "a\nb" })).stdout, "a\nb")
      assert.equal((yield* box.exec("wc -c", { stdin: new Uint8Array(300_000) })).stdout.trim(), "300000")
      assert.equal((yield* box.exec("true", { stdin: new Uint8Array(3_000_000) })).exitCode, 0)
      assert.equal(yield* outputOf(box, "cat; (: < /dev/tty) 2>/dev/null || echo no terminal"), "no terminal\n")
    }),

  "output is seen while the command still runs": (box) =>
    Effect.gen(function* () {
      let seen = ""
      const result = yield* box.exec("echo first; until [ -e go ]; do sleep 0.01; done; echo second", {
        onOutput: (text) =>
          Effect.suspend(() => ((seen += text) === "first\n" ? Effect.orDie(box.write("go", "")) : Effect.void))
      })
      assert.deepEqual([seen, result.stdout], ["first\nsecond\n", "first\nsecond\n"])
    }),

  "long output keeps its head and its tail": (box) =>
    Effect.map(box.exec("echo head; yes | head -c 5000000; echo tail"), ({ stdout, truncated }) => {
      assert.ok(truncated && stdout.length < 5_000_000)
      assert.ok(stdout.startsWith("head\n") && stdout.endsWith("tail\n"))
    }),

  "a call returns when its shell does, and leaves nothing in the background": (box) =>
    Effect.gen(function* () {
      assert.equal(yield* outputOf(box, `sleep 600 & ${heartbeat}`), "started\n")
      yield* assertHeartStopped(box)
    }),

  "a timeout is a result, and leaves no descendant": (box) =>
    Effect.gen(function* () {
      const { exitCode, limit } = yield* box.exec(`${heartbeat}; sleep 600`, { timeout: "400 millis" })
      assert.deepEqual([exitCode, limit], [null, "time"])
      yield* assertHeartStopped(box)
    }),

  "an interrupt leaves no descendant": (box) =>
    Effect.gen(function* () {
      const started = yield* Deferred.make<void>()
      const onOutput = () => Effect.asVoid(Deferred.succeed(started, undefined))
      const fiber = yield* Effect.fork(box.exec(`${heartbeat}; sleep 600`, { onOutput }))
      yield* Effect.raceFirst(Deferred.await(started), Fiber.join(fiber))
      yield* Fiber.interrupt(fiber)
      yield* assertHeartStopped(box)
    }),

  "commands that run at once keep their own output": (box) =>
    Effect.map(
      Effect.forEach(["a", "b", "c"], (word) => outputOf(box, `sleep 0.05; echo ${word}`), { concurrency: 3 }),
      (outputs) => assert.deepEqual(outputs, ["a\n", "b\n", "c\n"])
    ),

  "commands and file operations see the same files": (box) =>
    Effect.gen(function* () {
      yield* box.write("a b/c/one.txt", "one")
      assert.equal(yield* outputOf(box, "cd 'a b'; cat c/one.txt; printf two > two.txt; ln -s two.txt link"), "one")
      assert.equal(yield* textOf(box, "a b/link"), "two")
      const entries = (yield* box.list("a b")).map(({ name, kind }) => `${name} ${kind}`)
      assert.deepEqual(entries.sort(), ["c directory", "link link", "two.txt file"])
    }),

  "any bytes survive, and a range gives its part and the whole size": (box) =>
    Effect.gen(function* () {
      const bytes = Uint8Array.from({ length: 256 }, (_, index) => index)
      yield* box.write("bytes", bytes)
      assert.deepEqual([...(yield* box.read("bytes")).bytes], [...bytes])
      const slice = yield* box.read("bytes", { offset: 254, length: 10 })
      assert.deepEqual([[...slice.bytes], slice.size], [[254, 255], 256])
      assert.equal((yield* box.read("bytes", { offset: 999, length: 10 })).bytes.length, 0)
    }),

  "a write keeps the file's mode, and goes through a link inside the workspace": (box) =>
    Effect.gen(function* () {
      yield* outputOf(box, "echo old > script; chmod 755 script; ln -s script link")
      yield* box.write("link", "#!/bin/sh\necho new")
      assert.equal(yield* outputOf(box, "test -L link && ./script"), "new\n")
    }),

  "a missing path is PathNotFound, and the wrong kind of thing is InvalidPath": (box) =>
    Effect.gen(function* () {
      yield* box.write("directory/file", "")
      yield* failsWith("PathNotFound", box.read("missing"))
      yield* failsWith("PathNotFound", box.list("missing"))
      yield* failsWith("InvalidPath", box.read("directory"))
      yield* failsWith("InvalidPath", box.write("directory", ""))
      yield* failsWith("InvalidPath", box.list("directory/file"))
      yield* failsWith("InvalidPath", box.read("nul\0"))
    }),

  "no path leaves the workspace, even through a link or a dangling one": (box) =>
    Effect.gen(function* () {
      const name = `surefoot-contract-${randomUUID()}`
      yield* outputOf(box, `ln -s .. up; ln -s ../${name} dangling; ln -s loop loop`)
      for (const path of [`../${name}`, `a/../../${name}`, `up/${name}`, "dangling", "dangling/below", "loop"]) {
        yield* failsWith("InvalidPath", box.write(path, ""))
        yield* failsWith("InvalidPath", box.read(path))
      }
      yield* failsWith("InvalidPath", box.list("up"))
      yield* outputOf(box, "rm up dangling loop")
    }),

  "nothing is written into .git or .surefoot, in any letter case, at any depth or through a link": (box) =>
    Effect.gen(function* () {
      yield* outputOf(box, "ln -s .git/hooks innocent")
      for (const path of [".git/config", ".GIT/x", "a/b/.Git/x", ".surefoot/x", "a/.SureFoot", "innocent/pre-commit"]) {
        yield* failsWith("InvalidPath", box.write(path, ""))
      }
      yield* box.write(".github/.gitignore", "")
    })
}

/**
 * What every sandbox must do, as cases for any test framework. Each case builds the layer anew, and needs an empty
 * workspace, a POSIX shell with the usual programs, and the real clock.
 */
export const sandboxContract = <E>(
  layer: Layer.Layer<Sandbox, E>
): ReadonlyArray<{ readonly name: string; readonly run: Effect.Effect<void, unknown> }> =>
  Object.entries(checks).map(([name, check]) => ({
    name,
    run: Effect.gen(function* () {
      const sandbox = yield* Sandbox
      const session = randomUUID()
      const workspace = yield* sandbox.workspace(session)
      const box = yield* sandbox.acquire(session)
      yield* check(box)
      yield* box.settle("cancelled")
      assert.equal(yield* sandbox.workspace(session), workspace, "A session's workspace must not change.")
    }).pipe(Effect.scoped, Effect.provide(layer))
  }))
