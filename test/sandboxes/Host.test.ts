import { execFileSync } from "node:child_process"
import { Deferred, Effect, Fiber, Layer, Redacted, TestClock, TestContext } from "effect"
import { chmodSync, linkSync, readdirSync, statSync, symlinkSync } from "node:fs"
import { join } from "node:path"
import * as Host from "surefoot/sandboxes/Host"
import { sandboxContract } from "surefoot/testing"
import { describe, expect, it } from "vitest"
import { scopedDirectory } from "../support/directory.js"
import { describeWith } from "../support/needs.js"
import {
  failureOf,
  inProcess,
  isRunning,
  killInMidCommand,
  open,
  setEnv,
  text,
  uniqueSeconds,
  until,
  workspace
} from "./support.js"

describe("the host sandbox", () => {
  const layer = Layer.unwrapScoped(Effect.map(scopedDirectory, (directory) => Host.layer({ directory })))
  for (const { name, run } of sandboxContract(layer)) it.concurrent(name, () => Effect.runPromise(run))

  it("passes its check, and binds a session to the directory's real path", async () => {
    const directory = workspace()
    const link = join(workspace(), "link")
    symlinkSync(directory, link)
    const id = Effect.flatMap(Host.make({ directory: link }), (sandbox) => sandbox.workspace("a"))
    expect(await Effect.runPromise(Effect.zipRight(Host.check, id))).toBe(directory)
  })

  it("commands see no credential, whatever it is called, unless it is passed on", async () => {
    setEnv({
      OPENAI_API_KEY: "canary",
      MY_DB: "canary",
      HTTPS_PROXY: "http://me:canary@proxy.invalid",
      JAVA_HOME: "/jdk",
      WANTED: "passed"
    })
    const { sh } = await open(
      Host.make({ directory: workspace(), passEnv: ["WANTED"], env: { GIVEN: Redacted.make("given") } })
    )
    expect((await sh("env")).stdout).not.toContain("canary")
    expect((await sh("echo $JAVA_HOME $WANTED $GIVEN")).stdout).toBe("/jdk passed given\n")
  })

  it("a command that prints 1 GB raises the process's memory by under 50 MB", async () => {
    const result = await inProcess(
      "Host",
      { directory: workspace() },
      "echo head; dd if=/dev/zero bs=1000000 count=1000; echo tail"
    )
    expect(result.stdout).toMatch(/^head\n\0+\n\[… 999967242 bytes left out …\]\n\0+tail\n$/)
    expect(result.rise).toBeLessThan(50e6)
  })

  it("a command does not outlive SIGKILL of the process that started it", () =>
    killInMidCommand("Host", { directory: workspace() }))

  it("a background job ends with its command, with no help from this process", async () => {
    const directory = workspace()
    const { box } = await open(Host.make({ directory }))
    let state
    // This blocks the event loop, as if the process had been killed just as the command ended.
    const look = `touch go; for _ in $(seq 400); do ps -o stat= -p "$0" | grep -qv Z || exit 0; sleep 0.05; done; echo alive`
    const onOutput = (pid) =>
      Effect.sync(() => (state = execFileSync("sh", ["-c", look, pid.trim()], { cwd: directory })))
    const command = "sleep 600 & echo $!; until [ -e go ]; do sleep 0.02; done; exit 3"
    expect(await Effect.runPromise(box.exec(command, { onOutput }))).toMatchObject({ exitCode: 3 })
    expect(String(state)).toBe("")
  })

  it("the sandbox's own time limit caps a command's, follows the clock, and keeps the output so far", async () => {
    const { box } = await open(Host.make({ directory: workspace(), maxTime: "1 hour" }))
    const result = await Effect.gen(function* () {
      const begun = yield* Deferred.make()
      const fiber = yield* Effect.fork(
        box.exec("trap '' TERM; echo begun; sleep 600", {
          timeout: "2 hours",
          onOutput: () => Deferred.succeed(begun, 0)
        })
      )
      yield* Deferred.await(begun)
      yield* TestClock.adjust("1 hour")
      return yield* Fiber.join(fiber)
    }).pipe(Effect.provide(TestContext.TestContext), Effect.runPromise)
    expect(result).toMatchObject({ limit: "time", exitCode: null, stdout: "begun\n" })
  })

  it("commands and files leak no descriptors, even when interrupted at once", async () => {
    const { box } = await open(Host.make({ directory: workspace() }))
    const before = readdirSync("/dev/fd").length
    for (let round = 0; round < 40; round++) {
      const work = Effect.all([box.exec("cat", { stdin: "a" }), box.write("a/b", ""), box.list(".")], {
        concurrency: 3
      })
      await Effect.runPromise(Effect.timeoutOption(work, round / 4))
    }
    // A batch of spare pipes may have been made.
    expect(readdirSync("/dev/fd").length).toBeLessThanOrEqual(before + 32)
  })

  it("a write is whole to any reader, keeps the mode, and leaves another name of the file alone", async () => {
    const directory = workspace({ file: "a".repeat(1e6) })
    const outside = workspace()
    chmodSync(join(directory, "file"), 0o640)
    linkSync(join(directory, "file"), join(outside, "other"))
    const { box } = await open(Host.make({ directory }))
    const writing = Effect.runFork(Effect.forEach("bcdef", (letter) => box.write("file", letter.repeat(1e6))))
    while (!writing.unsafePoll()) {
      const seen = text(directory, "file")
      expect(seen === seen[0].repeat(1e6)).toBe(true)
      await new Promise(setImmediate)
    }
    expect([text(directory, "file")[0], text(outside, "other")[0]]).toEqual(["f", "a"])
    expect([statSync(join(directory, "file")).mode & 0o777, readdirSync(directory)]).toEqual([0o640, ["file"]])
  })

  it("a write is refused where .surefoot leads, under a name that looks like .git, and past the size limit", async () => {
    const directory = workspace({ "settings/hooks.json": "" })
    symlinkSync("settings", join(directory, ".surefoot"))
    const { box } = await open(Host.make({ directory }))
    for (const path of ["settings/hooks.json", ".g\u200cit/config"])
      expect((await failureOf(box.write(path, "")))._tag).toBe("InvalidPath")
    expect(await failureOf(box.write("big/file", new Uint8Array(2 ** 26 + 1)))).toMatchObject({
      _tag: "LimitExceeded",
      limit: 2 ** 26
    })
    expect(readdirSync(directory)).toEqual([".surefoot", "settings"])
  })

  it.for([
    [{ directory: "/no/such/place" }, "directory"],
    [{ directory: process.execPath }, "directory"],
    [{ maxTime: 0 }, "maxTime"],
    [{ maxOutput: Infinity }, "maxOutput"],
    [{ keptOutput: 0 }, "keptOutput"],
    [{ env: { "A=B": "" } }, "env.A=B"],
    [{ network: false }, "network"]
  ] as const)("%j is refused when the layer is built", async ([options, field]) => {
    expect(await failureOf(Layer.build(Host.layer({ directory: workspace(), ...options })))).toMatchObject({
      _tag: "InvalidConfig",
      field
    })
  })
})

describeWith("Linux", process.platform === "linux", "the host sandbox on Linux", () => {
  it("a command can open its streams by name", async () => {
    const { sh } = await open(Host.make({ directory: workspace() }))
    expect(await sh("cat /dev/stdin | tee /dev/stderr > /dev/stdout", { stdin: "a" })).toMatchObject({
      stdout: "a",
      stderr: "a"
    })
  })

  it("a descendant in a process group of its own dies too, on an interrupt and with its owner", async () => {
    const directory = workspace()
    const seconds = uniqueSeconds()
    const { box } = await open(Host.make({ directory }))
    const fiber = Effect.runFork(box.exec(`timeout 600 sleep ${seconds} | cat`))
    await until(() => isRunning(seconds))
    await Effect.runPromise(Fiber.interrupt(fiber))
    await until(() => !isRunning(seconds))
    await killInMidCommand("Host", { directory }, (sleep) => `timeout 600 ${sleep}`)
  })

  it("a directory that keeps turning into a link out never lets a read through", async () => {
    const outside = workspace({ file: "canary" })
    const { box } = await open(Host.make({ directory: workspace({ "real/file": "inside" }) }))
    const swapper = Effect.runFork(
      box.exec(`ln -s ${outside} link; perl -e 'while (1) { for ("real", "link") { rename $_, "x"; rename "x", $_ } }'`)
    )
    const seen = new Set()
    for (let round = 0; round < 2000 || !seen.has("InvalidPath"); round++) {
      const outcome = await Effect.runPromise(Effect.either(box.read("x/file")))
      seen.add(outcome._tag === "Left" ? outcome.left._tag : Buffer.from(outcome.right.bytes).toString())
    }
    await Effect.runPromise(Fiber.interrupt(swapper))
    expect(seen).not.toContain("canary")
  })
})
