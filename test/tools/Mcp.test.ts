import { it } from "@effect/vitest"
import { Effect, Fiber, Logger, Redacted, Stream } from "effect"
import { spawn } from "node:child_process"
import { once } from "node:events"
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { inspect } from "node:util"
import { Agent, Answer, Approver, Run, Session, Store } from "surefoot"
import { Scripted } from "surefoot/testing"
import * as Mcp from "surefoot/tools/Mcp"
import { afterAll, beforeAll, beforeEach, describe, expect, onTestFinished, vi } from "vitest"
import { collect, given, hooksOf, resultsIn } from "../support/agents.js"
import { bundle } from "../support/bundle.js"
import { testDirectory } from "../support/directory.js"
import { everything, isRunning, linesOf, plain, startHttp } from "./mcp/servers.js"

const until = (check) => Effect.promise(() => vi.waitFor(check, { timeout: 60_000, interval: 10 }))
const agentOf = (connection) => Effect.map(connection.tools, (tools) => Agent.make({ name: "test", tools }))
const connected = (server) => Effect.flatMap(Mcp.connect(server), agentOf)
const names = (tools) => tools.map(({ name }) => name)
const script = (name, input = {}) => [Scripted.call(`mcp__s__${name}`, input), "Done."]

/** One turn that calls one tool. */
const turn = (agent, name, input = {}, onEvent = (_) => Effect.void) =>
  given(script(name, input), function* (model) {
    const { events, error } = yield* collect(Stream.tap(Run.stream(agent, "go"), onEvent))
    expect(error).toBeUndefined()
    const { output } = events.find(({ _tag }) => _tag === "ToolEnded")
    return { events, output, ...resultsIn(model.requests[1])[0] }
  })

const atProgress = (act) => (event) => (event._tag === "ToolProgress" ? Effect.promise(async () => act()) : Effect.void)

const suspendedOn = (run) =>
  Effect.map(Effect.flip(run), (error) => {
    expect(error).toMatchObject({ _tag: "Suspended" })
    return error.requests[0]
  })

const resumeWith = (agent, { request }, answer) => Run.resume(agent, "one", { answers: { [request]: answer } })

describe("server-everything on stdio", () => {
  const start = () => {
    const file = join(testDirectory(), "pid")
    const command = ["sh", "-c", 'echo $$ > "$0"; exec "$@"', file, process.execPath, everything, "stdio"]
    return { server: { name: "s", approval: false, command }, pid: () => Number(readFileSync(file, "utf8")) }
  }

  it.scopedLive("gives text, images, structured results, links, errors, progress and a task's result to a turn", () =>
    Effect.gen(function* () {
      const agent = yield* connected(start().server)
      expect((yield* turn(agent, "echo", { message: "hi" })).text).toBe("Echo: hi")
      const image = yield* turn(agent, "get-tiny-image")
      expect(image.output.content.at(-1)).toMatchObject({ type: "image", mediaType: "image/png" })
      const weather = yield* turn(agent, "get-structured-content", { location: "Chicago" })
      expect(weather.output).toMatchObject({ temperature: expect.any(Number) })
      expect((yield* turn(agent, "get-resource-links", { count: 1 })).text).toContain("demo://")
      expect(yield* turn(agent, "get-sum", { a: "x" })).toMatchObject({ isError: true })
      const { events } = yield* turn(agent, "trigger-long-running-operation", { duration: 0.1, steps: 2 })
      expect(events.find(({ _tag }) => _tag === "ToolProgress").progress).toEqual({ progress: 1, total: 2 })
      expect((yield* turn(agent, "simulate-research-query", { topic: "owls" })).text).toContain("Research Report: owls")
    })
  )

  it.live("killed in mid-call gives an honest result, starts again for the next call, and leaves no process", () =>
    Effect.gen(function* () {
      const { server, pid } = start()
      yield* Effect.scoped(
        Effect.gen(function* () {
          const agent = yield* connected(server)
          const first = pid()
          const kill = atProgress(() => isRunning(first) && process.kill(first, "SIGKILL"))
          const cut = yield* turn(agent, "trigger-long-running-operation", { duration: 600, steps: 6000 }, kill)
          expect(cut).toMatchObject({ isError: true, text: expect.stringMatching(/status 137.*outcome is unknown/s) })
          expect((yield* turn(agent, "echo", { message: "back" })).text).toBe("Echo: back")
          expect(pid()).not.toBe(first)
        })
      )
      yield* until(() => expect(isRunning(pid())).toBe(false))
    })
  )

  it.scopedLive("has its question put to a person who is there", () =>
    Effect.gen(function* () {
      const agent = yield* connected(start().server)
      const ask = () => Effect.succeedSome(Answer.reply({ name: "Ada" }))
      const { text } = yield* Effect.provideService(turn(agent, "trigger-elicitation-request"), Approver, { ask })
      expect(text).toContain("Name: Ada")
    })
  )
})

describe("an HTTP server on the official SDK", () => {
  let directory, log, http
  beforeAll(async () => {
    directory = mkdtempSync(join(tmpdir(), "surefoot-"))
    http = await startHttp((log = join(directory, "log")))
  })
  beforeEach(() => writeFileSync(log, ""))
  afterAll(async () => (await http.kill(), rmSync(directory, { recursive: true })))
  const at = (path, more = {}) => ({ name: "s", approval: false, url: `${http.url}/${path}`, ...more })
  const calls = () => linesOf(log).filter((line) => line !== "session")

  describe.each([
    ["2025", "2025-11-25"],
    ["2026", "2026-07-28"]
  ])("on the %s revision", (path, revision) => {
    it.scopedLive("works through a turn, and when killed in mid-call gives an honest result and is reached again", () =>
      Effect.gen(function* () {
        const connection = yield* Mcp.connect(at(path))
        expect(connection.revision).toBe(revision)
        const agent = yield* agentOf(connection)
        expect((yield* turn(agent, "add", { a: 2, b: 3 })).text).toBe("5")
        const cut = yield* turn(agent, "hang", {}, atProgress(http.kill))
        expect(cut).toMatchObject({ isError: true, text: expect.stringContaining("outcome is unknown") })
        http = yield* Effect.promise(() => startHttp(log, http.port))
        expect((yield* turn(agent, "add", { a: 1, b: 1 })).text).toBe("2")
        expect(calls()).toEqual(["call add", "call hang", "call add"])
      })
    )

    it.scopedLive("is told when the turn is cancelled", () =>
      given(script("hang"), function* () {
        const fiber = yield* Effect.fork(Effect.flip(Run.prompt(yield* connected(at(path)), "go", { session: "one" })))
        yield* until(() => expect(calls()).toEqual(["call hang"]))
        yield* Session.cancel("one")
        expect(yield* Fiber.join(fiber)).toMatchObject({ _tag: "TurnCancelled" })
        yield* until(() => expect(calls()).toEqual(["call hang", "cancelled"]))
      })
    )

    it.scopedLive("suspends the turn for its question, refuses a misfit, and is called once", () =>
      given(script("book"), function* (model) {
        const agent = yield* connected(at(path))
        const first = yield* suspendedOn(Run.prompt(agent, "go", { session: "one" }))
        expect(first).toMatchObject({
          kind: "question",
          message: "The MCP server s asks: Which seat?",
          schema: { required: ["seat"] }
        })
        const refused = yield* Effect.flip(resumeWith(agent, first, Answer.reply({ seat: 4 })))
        expect(refused).toMatchObject({ _tag: "InvalidInput", message: expect.stringContaining("seat") })
        yield* resumeWith(agent, first, Answer.reply({ seat: "4A" }))
        expect(resultsIn(model.requests[1])).toEqual([{ text: "booked 4A on hold-1", isError: false }])
        expect(calls()).toEqual(["call book", "answered book"])
      })
    )

    it.scopedLive("hears a denial as a decline", () =>
      given(script("book"), function* (model) {
        const agent = yield* connected(at(path))
        yield* resumeWith(agent, yield* suspendedOn(Run.prompt(agent, "go", { session: "one" })), Answer.deny())
        expect(resultsIn(model.requests[1])[0].text).toBe("declined")
      })
    )
  })

  /** Each run has a connection of its own, as it would in a new process. */
  const apart = (path, run) => Effect.scoped(Effect.flatMap(connected(at(path)), run))

  it.live("takes a 2026 server's answer on a new connection, without starting the call again", () =>
    given(script("book"), function* (model) {
      const question = yield* suspendedOn(apart("2026", (agent) => Run.prompt(agent, "go", { session: "one" })))
      yield* apart("2026", (agent) => resumeWith(agent, question, Answer.reply({ seat: "4A" })))
      expect(resultsIn(model.requests[1])[0].text).toBe("booked 4A on hold-1")
      expect(calls()).toEqual(["call book", "answered book"])
    })
  )

  it.live.each([
    [Answer.allow(), "booked 4A", 2],
    [Answer.deny(), "part of it may have taken effect. It was not sent again.", 1]
  ])("starts a 2025 server's call again on a new connection only if a person approves: %j", ([answer, result, sent]) =>
    given(script("book"), function* (model) {
      const starts = () => calls().filter((line) => line === "call book").length
      const question = yield* suspendedOn(apart("2025", (agent) => Run.prompt(agent, "go", { session: "one" })))
      const approval = yield* suspendedOn(
        apart("2025", (agent) => resumeWith(agent, question, Answer.reply({ seat: "4A" })))
      )
      expect([approval.kind, starts()]).toEqual(["approval", 1])
      yield* apart("2025", (agent) => resumeWith(agent, approval, answer))
      expect(resultsIn(model.requests[1])[0].text).toContain(result)
      expect(starts()).toBe(sent)
    })
  )

  it.scopedLive("never shows a 2025 server's question to a session that it may not be for", () =>
    Effect.gen(function* () {
      const agent = yield* connected(at("2025"))
      const other = yield* Effect.fork(turn(agent, "hang"))
      yield* until(() => expect(calls()).toEqual(["call hang"]))
      expect(yield* turn(agent, "book")).toMatchObject({
        isError: true,
        text: expect.stringContaining("exactly one call")
      })
      yield* Fiber.interrupt(other)
    })
  )

  it.scopedLive("gets a new session after a 404, and is not sent a call again that may have run", () =>
    Effect.gen(function* () {
      const agent = yield* connected(at("2025"))
      yield* Effect.promise(() => fetch(`${http.url}/forget`))
      expect((yield* turn(agent, "add", { a: 1, b: 2 })).text).toBe("3")
      expect((yield* turn(agent, "lost")).text).toMatch(/404.*outcome is unknown/s)
      expect((yield* turn(agent, "add", { a: 1, b: 3 })).text).toBe("4")
      expect(linesOf(log)).toEqual(["session", "session", "call add", "call lost", "session", "call add"])
    })
  )

  it.scopedLive("works on the older SSE transport, and its death in mid-call gives an honest result there too", () =>
    Effect.gen(function* () {
      const agent = yield* connected(at("sse", { sse: true }))
      expect((yield* turn(agent, "add", { a: 1, b: 2 })).text).toBe("3")
      expect((yield* turn(agent, "hang", {}, atProgress(http.kill))).text).toContain("outcome is unknown")
      http = yield* Effect.promise(() => startHttp(log, http.port))
      expect((yield* turn(agent, "add", { a: 1, b: 3 })).text).toBe("4")
    })
  )

  it.scopedLive("that refuses us is McpFailed, without the credentials that it echoes", () =>
    Effect.gen(function* () {
      const headers = { Authorization: "Bearer header-secret" }
      const error = yield* Effect.flip(Mcp.connect(at("locked?key=query-secret", { headers })))
      expect(error).toMatchObject({
        _tag: "McpFailed",
        reason: "connect",
        server: "s",
        message: expect.stringContaining("401")
      })
      expect(inspect(error, { depth: 10 })).not.toMatch(/(header|query)-secret/)
    })
  )
})

describe("a server on stdio", () => {
  it.scopedLive("has all its pages read, and one that repeats a cursor is stopped with a clear error", () =>
    Effect.gen(function* () {
      expect((yield* connected(plain("pages").server)).tools).toHaveLength(5)
      const looping = plain("loop")
      const error = yield* Effect.flip(Mcp.connect(looping.server))
      expect(error).toMatchObject({
        _tag: "McpFailed",
        reason: "protocol",
        message: expect.stringContaining("same cursor")
      })
      expect(looping.pids().filter(isRunning)).toEqual([])
    })
  )

  it.scopedLive("works though it logs to stdout and floods stderr", () =>
    Effect.gen(function* () {
      const { server, lines } = plain("noisy")
      expect((yield* turn(yield* connected(server), "look")).text).toBe("ran look")
      yield* until(() => expect(lines()).toContain("flooded"))
    })
  )

  it.scopedLive("works though it exits at a request that it does not know", () =>
    Effect.gen(function* () {
      expect((yield* turn(yield* connected(plain("strict").server), "look")).text).toBe("ran look")
    })
  )

  it.scopedLive("gets valid, distinct and stable names for its tools", () =>
    Effect.gen(function* () {
      const agent = yield* connected(plain("names").server)
      expect(names(agent.tools)).toEqual(["a.b", "a_b", "x".repeat(90)].map((name) => Mcp.toolName("s", name)))
      expect(names(agent.tools).slice(0, 2)).toEqual(["mcp__s__a_b_05b86806", "mcp__s__a_b"])
      expect((yield* Agent.check(agent)).tools).toHaveLength(3)
      expect((yield* turn(agent, agent.tools[0].name.slice(8))).text).toBe("ran a.b")
      expect(Mcp.toolName("a__b", "c")).not.toBe(Mcp.toolName("a", "b__c"))
    })
  )

  it.scopedLive("keeps a tool whose schema is a union, and loses only one that is not valid", () =>
    Effect.gen(function* () {
      const agent = yield* Effect.provide(connected(plain("union").server), Logger.remove(Logger.defaultLogger))
      expect(names(agent.tools)).toEqual(["mcp__s__look", "mcp__s__find"])
      expect((yield* turn(agent, "find", { id: "7" })).text).toBe("ran find")
    })
  )

  it.scopedLive("shows a changed list of tools in the next turn", () =>
    Effect.gen(function* () {
      const connection = yield* Mcp.connect(plain("usual").server)
      yield* turn(yield* agentOf(connection), "grow")
      expect((yield* turn(yield* agentOf(connection), "grown")).text).toBe("ran grown")
    })
  )

  it.scopedLive("is believed about its tools only when the user says so", () =>
    Effect.gen(function* () {
      const traits = function* (trustHints) {
        const { tools } = yield* Agent.check(
          yield* connected(plain("usual", { trustHints, approval: undefined }).server)
        )
        return tools.slice(0, 3).map(({ sideEffect, approval }) => `${sideEffect} ${approval}`)
      }
      expect(yield* traits(false)).toEqual(["once always", "once always", "once always"])
      expect(yield* traits(true)).toEqual(["none never", "idempotent always", "once always"])
    })
  )

  it.scopedLive("leaves a call that a crash cut short in doubt, and is sent it again only once it is reconciled", () =>
    given(script("hang"), function* () {
      const { server, lines } = plain("usual")
      const agent = yield* connected(server)
      const sent = (count) => until(() => expect(lines().filter((line) => line === "call hang")).toHaveLength(count))
      yield* Effect.raceFirst(Run.prompt(agent, "go", { session: "one" }), sent(1))
      const blocked = yield* Effect.flip(Run.resume(agent, "one"))
      expect(blocked).toMatchObject({ _tag: "ResumeReplayBlocked", calls: [{ name: "mcp__s__hang" }] })
      yield* sent(1)
      yield* Session.reconcile("one", blocked.calls[0].call, { ran: false })
      yield* Effect.raceFirst(Run.resume(agent, "one"), sent(2))
    })
  )

  it.scopedLive("has its result reach the journal only as afterTool leaves it", () =>
    given(script("look"), function* () {
      const hooks = hooksOf({ afterTool: () => Effect.succeed({ output: "hidden" }) })
      yield* Effect.provide(Run.prompt(yield* connected(plain("usual").server), "go", { session: "one" }), hooks)
      const journal = JSON.stringify(yield* Effect.flatMap(Store, (store) => store.read("one")))
      expect([journal.includes("hidden"), journal.includes("ran look")]).toEqual([true, false])
    })
  )

  it.scopedLive("has a call cancelled when it stays silent for too long", () =>
    Effect.gen(function* () {
      const { server, lines } = plain("usual", { timeout: 50 })
      expect((yield* turn(yield* connected(server), "hang")).text).toMatch(
        /sent nothing for 50 ms.*outcome is unknown/s
      )
      yield* until(() => expect(lines()).toContain("notifications/cancelled"))
    })
  )

  it.scopedLive("has a 2026 task awaited, through a pause for its question", () =>
    given(script("put"), function* (model) {
      const { server, lines } = plain("tasks")
      const agent = yield* connected(server)
      const question = yield* suspendedOn(Run.prompt(agent, "go", { session: "one" }))
      yield* resumeWith(agent, question, Answer.reply({ pick: "blue" }))
      expect(resultsIn(model.requests[1])[0].text).toBe("picked blue")
      expect(lines().slice(1)).toEqual(["call put"])
    })
  )

  it.scopedLive("sees only the variables that its entry names", () =>
    Effect.gen(function* () {
      vi.stubEnv("OPENAI_API_KEY", "sk-planted")
      onTestFinished(() => void vi.unstubAllEnvs())
      const { text } = yield* turn(
        yield* connected(plain("usual", { env: { MINE: Redacted.make("given") } }).server),
        "env"
      )
      expect([JSON.parse(text).MINE, text.includes("sk-planted")]).toEqual(["given", false])
    })
  )

  it.scopedLive("that will not start is McpFailed, which says why and keeps its token out", () =>
    Effect.gen(function* () {
      const broken = yield* Effect.flip(Mcp.connect(plain("broken", { env: { API_TOKEN: "very-secret" } }).server))
      expect(broken).toMatchObject({
        reason: "connect",
        message: expect.stringMatching(/status 3.*bad token <redacted>/)
      })
      const deep =
        "Error.stackTraceLimit = 99; (function down(n) { if (n) down(n - 1); else throw Error('no' + ' disk') })(90)"
      const crashed = yield* Effect.flip(Mcp.connect({ name: "s", command: [process.execPath, "-e", deep] }))
      expect(crashed.message).toContain("Error: no disk")
      const missing = yield* Effect.flip(Mcp.connect({ name: "s", command: ["/no-such-program"] }))
      expect(missing.message).toMatch(/no-such-program.*not found/)
      const homeless = yield* Effect.flip(Mcp.connect({ name: "s", command: ["true"], cwd: "/no/such/place" }))
      expect(homeless.message).toContain("could not start in /no/such/place")
      const mute = plain("mute", { startupTimeout: 200 })
      expect(yield* Effect.flip(Mcp.connect(mute.server))).toMatchObject({ _tag: "McpFailed", reason: "timeout" })
      expect(mute.pids().filter(isRunning)).toEqual([])
      expect(yield* Effect.flip(Mcp.connect({ name: "s", url: "ws://127.0.0.1" }))).toMatchObject({
        _tag: "InvalidConfig"
      })
    })
  )

  it.live("ends with its children when the scope closes, and when our own process is killed", () =>
    Effect.gen(function* () {
      const [closed, orphaned] = [plain("stubborn"), plain("stubborn")]
      yield* Effect.scoped(Mcp.connect(closed.server))
      const holder = spawn(process.execPath, [
        bundle(new URL("mcp/holder.ts", import.meta.url)),
        JSON.stringify(orphaned.server)
      ])
      onTestFinished(() => void holder.kill("SIGKILL"))
      yield* Effect.promise(() => once(holder.stdout, "data"))
      expect(orphaned.pids().filter(isRunning)).toHaveLength(2)
      holder.kill("SIGKILL")
      yield* until(() => expect([...closed.pids(), ...orphaned.pids()].filter(isRunning)).toEqual([]))
    })
  )
})
