import { randomUUID } from "node:crypto"
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { afterAll, beforeAll, beforeEach, describe, expect, it } from "vitest"
import { eventually } from "../stores/support/harness.js"
import { root } from "../support/bundle.js"
import { describePostgres } from "../support/postgres.js"
import { describeReleases } from "./describeReleases.js"
import { built } from "./history.js"
import { startProcess } from "./process.js"

const desk = new URL("fixtures/desk.ts", import.meta.url)

/** Process `a` creates the store and begins each session, and `b` goes on with it. */
const sharing = (folders: { a: string; b: string }, newStore: (directory: string) => string | Promise<string>) => {
  let directory, env, a, b, session

  beforeAll(async () => {
    directory = mkdtempSync(join(tmpdir(), "surefoot-"))
    env = { STORE: await newStore(directory), EFFECTS: join(directory, "effects") }
  })
  // A start takes longer than most tests, so a process serves until one kills it.
  beforeEach(async ({ onTestFailed }) => {
    const start = async (NAME) => {
      const started = startProcess(folders[NAME], desk, { ...env, NAME })
      await started.call("list")
      return started
    }
    if (!a?.isAlive()) a = await start("a")
    if (!b?.isAlive()) b = await start("b")
    onTestFailed(killBoth)
    session = randomUUID()
    writeFileSync(env.EFFECTS, "")
  })
  afterAll(async () => {
    await killBoth()
    rmSync(directory, { recursive: true })
  })

  const killBoth = async () => void (await Promise.all([a?.kill(), b?.kill()]))

  /** Who did what in this test, in order. A request to the model counts too. */
  const effects = () => readFileSync(env.EFFECTS, "utf8").split("\n").slice(0, -1)

  const failureOf = (result) =>
    result.then(
      (value) => expect.unreachable(JSON.stringify(value)),
      (error) => error
    )

  /** Prompts in `a`, and gives the one request that the turn is suspended for. */
  const suspend = async (agent, input, options = {}) => {
    const error = await failureOf(a.call("prompt", agent, input, { session, ...options }))
    expect(error).toMatchObject({ _tag: "Suspended", requests: [{}] })
    expect((await b.call("get", session)).requests).toEqual(error.requests)
    return error.requests[0]
  }

  /** Prompts in `a`, and returns when a call is held there: with its key, and the turn's report or error to come. */
  const hold = async (input, options = {}) => {
    const ended = a.call("prompt", "desk", input, { session, ...options }).catch((error) => error)
    const key = await eventually(() => /^a (?:wire|sync) (.+)/.exec(effects().at(-1))[1])
    return { ended, key }
  }

  const crash = async (input, options = {}) => {
    const { ended, key } = await hold(input, options)
    await a.kill()
    expect(await ended).toMatchObject({ signal: "SIGKILL" })
    return key
  }

  /** Both read the same session and events. Today's build may give more fields than a release did. */
  const bothRead = async (expected) => {
    const [released, today] = folders.a === root ? [b, a] : [a, b]
    const info = await released.call("get", session)
    expect(info).toMatchObject(expected)
    expect(await today.call("get", session)).toMatchObject(info)
    expect(await today.call("events", session)).toMatchObject(await released.call("events", session))
  }

  it("a completed session takes its next turns in either process", async () => {
    await a.call("prompt", "desk", "+pay", { session })
    const { cursor } = await a.call("get", session)
    expect(await b.call("prompt", "desk", "+pay", { session })).toMatchObject({ turn: 2, text: "paid", steps: 2 })
    expect((await b.call("events", session, cursor))[0]).toMatchObject({ _tag: "TurnStarted", turn: 2 })
    expect(await a.call("prompt", "desk", "+pay", { session })).toMatchObject({ turn: 3, text: "paid" })
    expect(effects()).toEqual(["a", "b", "a"].flatMap((name) => [`${name} model`, `${name} pay`, `${name} model`]))
    await bothRead({ status: "completed", messages: { length: 12 }, usage: { inputTokens: 60, outputTokens: 6 } })
  })

  it("a call that waits for approval is found and allowed in the other, and a second answer runs nothing", async () => {
    const { request, kind } = await suspend("desk", "+pay +refund")
    expect(kind).toBe("approval")
    expect((await b.call("list", { needsPerson: true })).items).toContainEqual(expect.objectContaining({ session }))
    const report = await b.call("allow", "desk", session, request)
    expect(report).toMatchObject({ text: "paid | refunded", steps: 3 })
    expect(await a.call("allow", "desk", session, request)).toMatchObject({ text: report.text, usage: report.usage })
    expect(effects()).toEqual(["a model", "a pay", "a model", "b refund", "b model"])
    await bothRead({ status: "completed", requests: [] })
  })

  it("a question is answered in the other, which keeps what call.once recorded", async () => {
    const { request, kind } = await suspend("desk", "+ask")
    expect(kind).toBe("question")
    expect((await b.call("reply", "desk", session, request, "savings")).text).toBe("invoice of a, savings")
    expect(effects()).toEqual(["a model", "a invoice", "b model"])
    await bothRead({ status: "completed" })
  })

  it("a subagent goes from one process to the other and back, and never starts again", async () => {
    const { request } = await suspend("desk", "+helper:pay,refund,ask")
    const { requests } = await failureOf(b.call("allow", "desk", session, request))
    const report = await a.call("reply", "desk", session, requests[0].request, "savings")
    expect(report).toMatchObject({ text: "paid | refunded | invoice of b, savings", usage: { inputTokens: 60 } })
    expect(effects().join()).toBe("a model,a model,a pay,a model,b refund,b model,b invoice,a model,a model")
    await bothRead({ status: "completed", children: { length: 1 } })
  })

  it("a team goes on under the member that it was handed to", async () => {
    const { request } = await suspend("team", "+transfer_to_billing +refund")
    expect((await b.call("allow", "team", session, request)).text).toMatch(/ \| refunded$/)
    expect((await a.call("prompt", "team", "+pay", { session })).text).toBe("paid")
    expect(effects()).toEqual(["a model", "a model", "b refund", "b model", "a model", "a pay", "a model"])
    await bothRead({ status: "completed", turns: [{ agent: "billing" }, { agent: "billing" }] })
  })

  it("a running turn is busy for the other, which can cancel it and prompt again", async () => {
    const { ended, key } = await hold("+wire +pay")
    expect(await failureOf(b.call("resume", "desk", session))).toMatchObject({ _tag: "SessionBusy" })
    await b.call("cancel", session)
    expect(await ended).toMatchObject({ _tag: "TurnCancelled" })
    expect((await b.call("prompt", "desk", "+pay", { session })).text).toBe("paid")
    expect(effects()).toEqual(["a model", `a wire ${key}`, "a interrupted", "b model", "b pay", "b model"])
    await bothRead({ turns: [{ status: "cancelled" }, { status: "completed" }] })
  })

  it("a suspended turn that the other cancels closes its subagent, and can no longer be allowed", async () => {
    const { request } = await suspend("desk", "+helper:refund")
    await b.call("cancel", session)
    expect(await failureOf(a.call("allow", "desk", session, request))).toMatchObject({ _tag: "InvalidInput" })
    expect((await a.call("list", { parent: session })).items).toMatchObject([{ status: "cancelled" }])
    expect(effects()).toEqual(["a model", "a model"])
    await bothRead({ status: "cancelled", requests: [] })
  })

  it("a running turn is steered from the other, and hears it once", async () => {
    const ended = a.call("prompt", "desk", "+pay +idle", { session, maxSteps: 500 })
    await eventually(() => expect(effects()).toContain("a pay"))
    await b.call("steer", session, "Hurry.")
    expect((await ended).text).toMatch(/^paid( \| idle)* \| Hurry\.( \| idle)?$/)
    expect((await b.call("prompt", "desk", "+pay", { session })).text).toBe("paid")
    const said = (await b.call("get", session)).messages.filter(({ role }) => role === "user")
    expect(said.map(({ content }) => content[0].text)).toEqual(["+pay +idle", "Hurry.", "+pay"])
    expect(effects().filter((effect) => effect !== "a model")).toEqual(["a pay", "b model", "b pay", "b model"])
    await bothRead({ status: "completed" })
  })

  it("a message for a suspended turn is heard when the other resumes it", async () => {
    const { request } = await suspend("desk", "+refund")
    await a.call("steer", session, "Hurry.")
    expect((await b.call("allow", "desk", session, request)).text).toBe("refunded | Hurry.")
    expect(effects()).toEqual(["a model", "b refund", "b model"])
    await bothRead({ status: "completed" })
  })

  it("a signal from either process is taken once by a wait in the other", async () => {
    await suspend("desk", "+wait +wait")
    await b.call("signal", session, "settled", "first")
    expect((await a.call("list", { due: true })).items).toContainEqual(expect.objectContaining({ session }))
    expect(await failureOf(a.call("resume", "desk", session))).toMatchObject({ requests: [{ kind: "signal" }] })
    expect(await failureOf(b.call("resume", "desk", session))).toMatchObject({ requests: [{ kind: "signal" }] })
    await a.call("signal", session, "settled", "second")
    expect((await b.call("resume", "desk", session)).text).toBe("invoice of a, first | invoice of a, second")
    expect(effects()).toEqual(["a model", "a invoice", "a model", "a invoice", "b model"])
    await bothRead({ status: "completed" })
  })

  it("a key names the same session and turn in both, and refuses other input", async () => {
    const options = { key: randomUUID(), owner: "ann" }
    const report = await a.call("prompt", "desk", "+pay", options)
    session = report.session
    expect(await b.call("prompt", "desk", "+pay", options)).toMatchObject({ session, turn: 1, text: "paid" })
    expect(await failureOf(b.call("prompt", "desk", "+refund", options))).toMatchObject({ reason: "key-reused" })
    expect(effects()).toEqual(["a model", "a pay", "a model"])
    await bothRead({ owner: "ann", turns: { length: 1 } })
  })

  it("a keyed prompt that is running in one gives the other its report", async () => {
    const { ended, key } = await hold("+wire", { key: "order" })
    const again = b.call("prompt", "desk", "+wire", { session, key: "order" })
    expect(await b.call("get", session)).toMatchObject({ status: "running" })
    await a.call("proceed")
    expect([await ended, await again]).toMatchObject(Array(2).fill({ turn: 1, text: "wired" }))
    expect(effects()).toEqual(["a model", `a wire ${key}`, "a model"])
  })

  it("a keyed prompt takes over from a killed process, and repeats an idempotent call under its key", async () => {
    const key = await crash("+pay +sync", { key: "order" })
    await b.call("proceed")
    expect((await b.call("prompt", "desk", "+pay +sync", { session, key: "order" })).text).toBe("paid | synced")
    expect(effects()).toEqual(["a model", "a pay", "a model", `a sync ${key}`, `b sync ${key}`, "b model"])
  })

  it("a once call that SIGKILL cut short is in doubt in the other, until it is reconciled", async () => {
    const key = await crash("+pay +wire +pay")
    expect(await b.call("get", session)).toMatchObject({ status: "crashed" })
    const blocked = await failureOf(b.call("resume", "desk", session))
    expect(blocked).toMatchObject({ _tag: "ResumeReplayBlocked", calls: [{ idempotencyKey: key }] })

    a = startProcess(folders.a, desk, { ...env, NAME: "a" })
    await bothRead({ inDoubt: blocked.calls })
    await b.call("reconcile", session, blocked.calls[0].call, { ran: true, output: "found" })
    expect((await a.call("resume", "desk", session)).text).toBe("paid | found | paid")
    expect(effects()).toEqual(["a model", "a pay", "a model", `a wire ${key}`, "a model", "a pay", "a model"])
    await bothRead({ status: "completed", inDoubt: [] })
  })
}

describeReleases("it shares a store with today's build, as in a rolling upgrade", (release) => {
  const inBothOrders = (newStore) => {
    describe("the release begins", () => sharing({ a: built(release), b: root }, newStore))
    describe("today's build begins", () => sharing({ a: root, b: built(release) }, newStore))
  }
  describe("on SQLite", () => inBothOrders((directory) => join(directory, "store.db")))
  describePostgres("on PostgreSQL", ({ server }) => inBothOrders(() => server().database()))
})
