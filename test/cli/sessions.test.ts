import { existsSync, readFileSync, readdirSync, writeFileSync } from "node:fs"
import { join } from "node:path"
import { describe, expect, it } from "vitest"
import { bash, commandAfter, until, user } from "./cli.js"

describe("a pause", () => {
  it("suspends without a terminal, and the printed command goes on from anywhere, whatever the names", async () => {
    const { surefoot, model, paste, workspace } = await user([bash("echo once >> log"), "Done."])
    const paused = await surefoot(["run", "hi", ...model, "--session=-it's $HOME", "--store", "../my store.db"])
    expect(paused.status).toBe(4)
    expect(paused.stderr).toContain("│ command: echo once >> log")
    expect(existsSync(join(workspace, "log"))).toBe(false)

    const allow = commandAfter("To allow it", paused.stderr)
    expect(await paste(allow)).toMatchObject({ status: 0, stdout: "Done.\n" })
    expect((await paste(allow)).status).toBe(0)
    expect((await paste(commandAfter("To deny it", paused.stderr))).status).toBe(2)
    expect(readFileSync(join(workspace, "log"), "utf8")).toBe("once\n")
  })

  it("takes an answer for each call, and refuses one that is unknown or contradicts another", async () => {
    const calls = [...bash("touch a").calls, ...bash("touch b").calls]
    const { surefoot, model, workspace } = await user([{ calls }, "Done."])
    const flags = [...model, "--json"]
    const { events } = await surefoot(["run", "hi", "--session", "s", ...flags])
    expect(events.at(-1)).toMatchObject({ status: "suspended", error: { _tag: "Suspended" } })
    const [a, b] = events.at(-1).error.requests.map(({ call }: { call: string }) => call)

    expect((await surefoot(["resume", "s", ...flags, "--allow", "nope"])).status).toBe(2)
    expect((await surefoot(["resume", "s", ...flags, "--allow", a, "--deny", a])).status).toBe(2)
    expect((await surefoot(["run", "new", "--session", "s", ...model])).stderr).toContain(`--allow ${a} --allow ${b}`)
    expect((await surefoot(["resume", "s", ...flags, "--deny", a, "--allow", b])).status).toBe(0)
    expect(["a", "b"].map((name) => existsSync(join(workspace, name)))).toEqual([false, true])
  })

  it("gives each of three answers to its own call, though they come last first from three processes", async () => {
    const calls = ["a", "b", "c"].flatMap((name) => bash(`echo ${name} >> log`).calls)
    const { surefoot, model, workspace } = await user([{ calls }, "Done."])
    const waiting = async (...args: Array<string>) =>
      (await surefoot([...args, ...model, "--json"])).events.at(-1).error?.requests.map(({ call }) => call)
    const [a, b, c] = await waiting("run", "hi", "--session", "s")
    expect(await waiting("resume", "s", "--allow", c)).toEqual([a, b])
    expect(await waiting("resume", "s", "--deny", b)).toEqual([a])
    expect(await waiting("resume", "s", "--allow", a)).toBeUndefined()
    expect(readFileSync(join(workspace, "log"), "utf8").split("\n").sort()).toEqual(["", "a", "c"])
  })

  it("keeps credentials out of the command that it prints", async () => {
    const { surefoot, model, paste, server } = await user([bash("true"), "Done."])
    const url = `${server.url}?key=hunter22`
    const { stderr } = await surefoot(["run", "hi", ...model, "--base-url", url], {
      env: { SUREFOOT_API_KEY: "hunter33" }
    })
    expect(stderr).not.toContain("hunter")
    expect(stderr).toContain("First set SUREFOOT_BASE_URL")
    expect((await paste(commandAfter("To allow it", stderr), { SUREFOOT_BASE_URL: url })).stdout).toBe("Done.\n")
  })
})

describe("a call in doubt", () => {
  it.each([
    ["If it took effect", "paid\n"],
    ["If it did not", "paid\npaid\n"]
  ])("blocks a resume until it is reconciled with the command under '%s'", async (title, paid) => {
    const pay = bash("test -e log; again=$?; echo paid >> log; [ $again = 0 ] || sleep 600")
    const { start, surefoot, model, paste, workspace } = await user([pay, "Done."])
    const flags = [...model, "--approve", "always"]
    const log = () => existsSync(join(workspace, "log")) && readFileSync(join(workspace, "log"), "utf8")
    const { child, ended } = start(["run", "Pay", "--session", "s", ...flags])
    await until(log)
    child.kill("SIGKILL")
    await ended

    const { status, events, stderr } = await surefoot(["resume", "s", ...flags, "--json"])
    expect([status, events.at(-1).error]).toMatchObject([4, { _tag: "ResumeReplayBlocked", calls: [{ name: "bash" }] }])
    expect((await paste(commandAfter(title, stderr))).stdout).toContain("The turn can be resumed.")
    expect((await paste(commandAfter("Then:", stderr))).status).toBe(0)
    expect(log()).toBe(paid)
  })
})

describe("stored sessions", () => {
  it("are listed, shown, forked and moved to another store", async () => {
    const { surefoot, model, workspace } = await user(["One.", "Two."])
    await surefoot(["run", "First", "--session", "s", ...model])
    await surefoot(["run", "Second", "--session", "s", ...model])
    expect((await surefoot(["fork", "s", "--turn", "1", "--as", "copy"])).stdout).toBe("copy\n")
    expect((await surefoot(["sessions"])).stdout).toMatch(/^SESSION .*\ncopy +completed .* coder +First\ns +completed/)
    expect(await surefoot(["sessions", "--limit", "1", "--json"])).toMatchObject({
      events: [{ session: "copy" }],
      stderr: expect.stringContaining("raise --limit")
    })
    expect((await surefoot(["show", "copy"])).stdout).toMatch(/\n\n› First\nOne.\n$/)

    const other = ["--store", "other.db"]
    expect((await surefoot(["export", "s", "s.archive"])).status).toBe(0)
    expect(await surefoot(["export", "copy", "s.archive"])).toMatchObject({ status: 1 })
    expect((await surefoot(["import", "s.archive", ...other])).stdout).toBe("s\n")
    const { stdout: archive } = await surefoot(["export", "s"])
    expect((await surefoot(["import", "-", "--as", "piped", ...other], { stdin: archive })).stdout).toBe("piped\n")
    const [{ turns }] = (await surefoot(["show", "piped", "--json", ...other])).events
    expect(turns).toMatchObject([{ report: { text: "One." } }, { report: { text: "Two." } }])

    writeFileSync(join(workspace, "flipped"), archive.replace("Two.", "Twp."))
    expect(await surefoot(["import", "flipped", "--as", "bad", "--json", ...other])).toMatchObject({
      status: 1,
      events: [{ error: { _tag: "StoreCorrupt" } }]
    })
  })

  it("are not created by a command that needs them to be there", async () => {
    const { home, model, surefoot, workspace } = await user()
    const commands = [["sessions"], ["export", "--all", "all"], ["workspace", "list"], ["resume", "s", ...model]]
    for (const { status, stderr } of await Promise.all(
      commands.map((args) => surefoot([...args, "--store", "typo/s.db"]))
    )) {
      expect([status, stderr]).toEqual([2, expect.stringContaining(`There is no store at ${workspace}/typo/s.db.`)])
    }
    expect(await surefoot(["sessions"])).toMatchObject({ status: 0, stderr: "There are no sessions to list.\n" })
    expect(readdirSync(home, { recursive: true })).toEqual(["it's a project"])
  })

  it("can be cancelled from another process", async () => {
    const { start, surefoot, model, server } = await user([{ fault: "stall" }])
    const { ended } = start(["run", "hi", "--session", "s", ...model])
    await server.request(0)
    expect((await surefoot(["cancel", "s"])).stdout).toBe("Session s is cancelled.\n")
    expect((await ended).status).toBe(130)
  })

  it("refuse a command that is incomplete, or that names no session", async () => {
    const { surefoot } = await user()
    const cases: Array<[Array<string>, number, string]> = [
      [["reconcile", "s", "c"], 2, "either --done TEXT or --not-run"],
      [["show"], 2, "show needs ID"],
      [["shwo"], 2, "There is no command shwo"],
      [["show", "s"], 1, "NoSuchSession: There is no session s."]
    ]
    for (const [args, status, message] of cases) {
      expect(await surefoot(args)).toMatchObject({ status, stdout: "", stderr: expect.stringContaining(message) })
    }
  })
})

it("--waiting lists a session that crashed in a call, before any resume, and none that crashed elsewhere", async () => {
  const { start, surefoot, model, server, workspace } = await user([bash("touch began; sleep 600"), { fault: "stall" }])
  const crash = async (session: string, reached: () => unknown) => {
    const { child, ended } = start(["run", "hi", ...model, "--approve", "always", "--session", session])
    await until(reached)
    child.kill("SIGKILL")
    await ended
  }
  await crash("in-call", () => existsSync(join(workspace, "began")))
  await crash("in-reply", () => server.requests[1])
  expect((await surefoot(["sessions", "--waiting", "--json", "--limit", "1"])).events).toMatchObject([
    { session: "in-call", status: "crashed", needsPerson: true }
  ])
})
