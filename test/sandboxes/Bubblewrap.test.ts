import * as Effect from "effect/Effect"
import { chownSync, existsSync, mkdirSync, readdirSync, rmSync, writeFileSync } from "node:fs"
import { join } from "node:path"
import * as Auto from "surefoot/sandboxes/Auto"
import * as Bubblewrap from "surefoot/sandboxes/Bubblewrap"
import { describe, expect, it } from "vitest"
import { describeWith, program } from "../support/needs.js"
import { isolationSuite } from "./isolation.js"
import {
  acquireFailure,
  failureOf,
  git,
  inProcess,
  isRunning,
  killInMidCommand,
  open,
  repository,
  setEnv,
  text,
  tree,
  uniqueSeconds,
  until,
  workspace
} from "./support.js"

const isRoot = process.getuid?.() === 0
const works = await Effect.runPromise(Effect.isSuccess(Bubblewrap.check))

describeWith("a working bubblewrap", works && program("git"), "the bubblewrap sandbox", () => {
  isolationSuite(Bubblewrap.make, { tcp: (port) => `cat < /dev/tcp/127.0.0.1/${port}`, perl: () => "perl" })

  it("git commits as the user, and neither the commit nor the workspace holds litter", async () => {
    const home = workspace({
      ".gitconfig": '[user]\nname = "A \\"T\\" Ester"\nemail = a@example.com\n[canary]\ntoken = x\n'
    })
    const directory = workspace({ "a.txt": "a" })
    git(directory, "init", "-q")
    setEnv({ HOME: home })
    const { sh, close } = await open(Bubblewrap.make({ directory }))
    const result = await sh(
      "git add -A && git commit -qm First && git switch -qc next && git status --short && git gc -q"
    )
    expect(result).toMatchObject({ exitCode: 0, stdout: "", stderr: "" })
    expect((await sh("git config canary.token || git config core.fsmonitor x")).exitCode).not.toBe(0)
    expect(git(directory, "log", "--name-only", "--format=%an")).toBe('A "T" Ester\n\na.txt\n')
    await close()
    expect(readdirSync(directory)).toEqual([".git", "a.txt"])
    expect(existsSync(join(directory, ".git/commondir"))).toBe(false)
  })

  it("a submodule's and a linked worktree's hooks and configuration are protected too, and both can commit", async () => {
    const library = repository()
    git(library, "commit", "--allow-empty", "-m", "First")
    const main = repository()
    git(main, "-c", "protocol.file.allow=always", "submodule", "add", library, "a/b/c/d/lib")
    git(main, "commit", "-m", "First")
    const linked = join(workspace(), "linked")
    git(main, "worktree", "add", linked)
    const commit = "git commit -q --allow-empty -m Next && echo committed"
    const change = (files: Array<string>) => `for f in ${files.join(" ")}; do echo x >> $f && echo $f; done`

    const inMain = await open(Bubblewrap.make({ directory: main }))
    const module = ".git/modules/a/b/c/d/lib"
    const files = ["a/b/c/d/lib/.git", `${module}/config`, `${module}/hooks/x`, ".git/worktrees/linked/commondir"]
    expect((await inMain.sh(`${change(files)}; cd a/b/c/d/lib; ${commit}`)).stdout).toBe("committed\n")

    const inLinked = await open(Bubblewrap.make({ directory: linked, writable: [join(main, ".git")] }))
    const shared = [".git", `${main}/.git/config`, `${main}/.git/hooks/x`]
    expect((await inLinked.sh(`${change(shared)}; ${commit}`)).stdout).toBe("committed\n")
  })

  it("a process left in the background is dead before protection is lifted", async () => {
    const directory = workspace()
    const { sh } = await open(Bubblewrap.make({ directory }))
    const eager = "(exec >/dev/null 2>&1; while :; do echo x > .mcp.json; done) &"
    for (let round = 0; round < 10; round++) await sh(eager.repeat(3))
    await sh(`${eager} wait`, { timeout: 100 })
    expect(existsSync(join(directory, ".mcp.json"))).toBe(false)
  })

  it("a command cannot raise its limits, and one interrupted while bwrap sets up does not run on", async () => {
    const { box, sh } = await open(Bubblewrap.make({ directory: workspace(), maxMemory: 2 ** 30 }))
    expect((await sh("ulimit -d unlimited; ulimit -d; echo $#")).stdout).toBe("1048576\n0\n")
    const seconds = uniqueSeconds()
    for (let millis = 0; millis < 15; millis++)
      await Effect.runPromise(Effect.timeoutOption(box.exec(`sleep ${seconds}`), millis))
    await until(() => !isRunning(seconds))
  })

  it("granting .git lets a command make a repository, and a readable path in the workspace is read-only", async () => {
    const directory = workspace({ "fixed/a": "a" })
    const { box, sh } = await open(Bubblewrap.make({ directory, writable: [".git"], readable: ["fixed"] }))
    expect((await sh("git init -q && ! echo b > fixed/a && ! unshare -U true")).exitCode).toBe(0)
    expect((await failureOf(box.write("fixed/a", "b")))._tag).toBe("InvalidPath")
    expect([text(directory, "fixed/a"), existsSync(join(directory, ".git/HEAD"))]).toEqual(["a", true])
  })

  it("a command dies with the process that started it, and the next sandbox clears what it left", async () => {
    const directory = repository()
    const before = tree(directory)
    await killInMidCommand("Bubblewrap", { directory }, (sleep) => `setsid ${sleep}`)
    expect(git(directory, "status", "--short")).toBe("")
    expect(tree(directory)).not.toEqual(before)
    await Effect.runPromise(Bubblewrap.make({ directory }))
    expect(tree(directory)).toEqual(before)
  })

  it("the limit on processes holds for an ordinary user, and is refused for root", async () => {
    const options = { directory: workspace(), maxProcesses: 16 }
    const nobody = isRoot ? 65534 : undefined
    if (nobody) chownSync(options.directory, nobody, nobody)
    const result = await inProcess("Bubblewrap", options, "sh -c 'for i in $(seq 50); do sleep 60 & done'", nobody)
    expect(result.limit).toBe("processes")
    if (isRoot) expect(await failureOf(Bubblewrap.make(options))).toMatchObject({ field: "maxProcesses" })
  })

  it("a failure of bubblewrap itself is SandboxFailed in its own words, not a command's exit code", async () => {
    const granted = workspace()
    const { box } = await open(Bubblewrap.make({ directory: workspace(), readable: [granted] }))
    rmSync(granted, { recursive: true })
    expect(await failureOf(box.exec("true"))).toMatchObject({
      _tag: "SandboxFailed",
      reason: "exec",
      message: expect.stringMatching(/bwrap: .*No such file/)
    })
  })

  it("auto chooses it, and cannot be talked into an option that it would ignore", async () => {
    const directory = workspace()
    const container = { socket: join(directory, "absent.sock") }
    expect((await Effect.runPromise(Auto.choose({ directory, container }))).name).toBe("bubblewrap")
    expect(await failureOf(Auto.choose({ directory, container, cpus: 1 }))).toMatchObject({
      reason: "none",
      message: expect.stringContaining("cpus is not an option that the bubblewrap sandbox can enforce")
    })
    expect(await failureOf(Auto.choose({ directory, container, maxTime: 0 }))).toMatchObject({ field: "maxTime" })
  })
})

describe.runIf(process.platform === "linux")("without a working bubblewrap", () => {
  it("the check and acquire say to install it, and auto never falls back to the host", async () => {
    const directory = workspace()
    setEnv({ PATH: directory })
    const missing = {
      _tag: "SandboxUnavailable",
      reason: "engine",
      remedy: expect.stringContaining("Install bubblewrap")
    }
    expect(await failureOf(Bubblewrap.check)).toMatchObject(missing)
    expect(await acquireFailure(Bubblewrap.make({ directory }))).toMatchObject(missing)
    const options = { directory, container: { socket: join(directory, "absent.sock") } }
    const why = {
      message: expect.stringMatching(/bwrap is not on PATH.*absent.sock/),
      remedy: expect.stringMatching(/Install.*Start Docker/)
    }
    expect(await failureOf(Auto.choose(options))).toMatchObject({ _tag: "SandboxUnavailable", reason: "none", ...why })
    expect(await failureOf(Auto.make(options))).toMatchObject({
      _tag: "InvalidConfig",
      reason: "not-installed",
      ...why
    })
  })

  it.for([
    ["bwrap: Unknown option --disable-userns", "0.8 or later"],
    ["bwrap: setting up uid map: Permission denied", "user namespaces"]
  ])("one that says %s gets its own remedy", async ([words, remedy]) => {
    const bin = join(workspace(), "bin")
    mkdirSync(bin)
    writeFileSync(join(bin, "bwrap"), `#!/bin/sh\necho '${words}' >&2; exit 1`, { mode: 0o755 })
    setEnv({ PATH: bin })
    expect(await failureOf(Bubblewrap.check)).toMatchObject({
      message: expect.stringContaining(words),
      remedy: expect.stringContaining(remedy)
    })
  })
})
