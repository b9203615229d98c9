import { expect, it } from "@effect/vitest"
import { Context, Deferred, Effect, Fiber, Layer, Logger, Redacted, Schema } from "effect"
import { once } from "node:events"
import { get } from "node:http"
import { Agent, Answer, Errors, Run, Session, Store } from "surefoot"
import * as Client from "surefoot/client"
import * as Server from "surefoot/server"
import { Scripted } from "surefoot/testing"
import { given, textIn, tool } from "../support/agents.js"
import { actors, byRole, serveTo, tokenOf } from "./staff.js"

/** Calls the tool that the prompt's first word names, with the number after it, and then repeats the prompt. */
const obedient = ({ messages, tools }) => {
  const prompt = textIn(messages.findLast(({ role }) => role === "user"))
  const [name, amount] = prompt.split(" ")
  const asks = messages.at(-1).role === "user" && tools.some((one) => one.name === name)
  return asks ? Scripted.call(name, amount ? { amount: Number(amount) } : {}) : prompt
}

const deskOf = (paid = []) => {
  const refund = tool("refund", ({ amount }) => Effect.sync(() => paid.push(amount)), {
    input: Schema.Struct({ amount: Schema.Number }),
    approval: true
  })
  const junior = Agent.make({ name: "junior", tools: [refund] })
  return Agent.make({
    name: "desk",
    instructions: "Secret instructions",
    tools: [
      refund,
      tool("ask", (_, call) => call.ask("Which order?")),
      tool("defer", (_, call) => call.defer("The bank's word", Schema.String)),
      tool("wait", (_, call) => call.waitFor("cleared", Schema.String)),
      tool("sleep", (_, call) => call.sleep("1 day")),
      tool("wire", () =>
        Effect.zipRight(
          Effect.sync(() => paid.push("wire")),
          Effect.interrupt
        )
      ),
      tool("delegate", (_, call) => Effect.map(call.delegate(junior, "refund 7"), ({ text }) => text))
    ]
  })
}

const test = (name, body) => it.scopedLive(name, () => given(obedient, body))
const tagOf = (effect) => Effect.match(effect, { onSuccess: () => "ok", onFailure: ({ _tag }) => _tag })
const policyOf = (allows) => Layer.succeed(Server.Policy, { allows })
const answering = (client, session, request, answer) =>
  client.resume("desk", session, { answers: { [request]: answer } })
/** Prompts, and gives the id of the request that the turn waits for. */
const suspend = (client, session, input) =>
  Effect.map(Effect.flip(client.prompt("desk", input, { session })), ({ requests }) => requests[0].request)
const leaveInDoubt = (client) =>
  Effect.zipRight(
    Effect.flip(client.prompt("desk", "wire", { session: "wire" })),
    Effect.flip(client.resume("desk", "wire"))
  )
const idsIn = (client, options?) =>
  Effect.map(client.session.list(options), ({ items }) => items.map(({ session }) => session))
const logged = (effect) =>
  Effect.suspend(() => {
    const lines = []
    const logger = Logger.make(({ message }) => lines.push(String(message)))
    return Effect.map(Effect.provide(effect, Logger.replace(Logger.defaultLogger, logger)), (value) => ({
      value,
      lines
    }))
  })

test("an owner cannot approve, edit, settle, signal, reconcile, override, export or remove, and staff are named", function* () {
  const paid = []
  const { as } = yield* serveTo([deskOf(paid)], byRole, { wake: false })
  const [clerk, manager, finance] = ["clerk", "manager", "finance"].map((id) => as(id))
  const [refund, defer, wait, sleep] = yield* Effect.forEach(["refund 5", "defer", "wait", "sleep"], (input) =>
    suspend(clerk, input.split(" ")[0], input)
  )
  const { calls } = yield* leaveInDoubt(clerk)
  for (const attempt of [
    answering(clerk, "refund", refund, Answer.allow()),
    answering(clerk, "refund", refund, Answer.allow({ input: { amount: 5000 } })),
    answering(manager, "refund", refund, Answer.allow({ input: { amount: 5000 } })),
    answering(finance, "refund", refund, Answer.allow()),
    manager.resume("desk", "refund", { answers: { [refund]: Answer.allow() }, maxSteps: 99 }),
    answering(clerk, "defer", defer, Answer.reply("paid")),
    answering(clerk, "defer", defer, Answer.deny()),
    answering(clerk, "wait", wait, Answer.reply("yes")),
    answering(clerk, "sleep", sleep, Answer.reply(null)),
    clerk.session.signal("wait", "cleared", "yes"),
    clerk.session.reconcile("wire", calls[0].call, { ran: false }),
    clerk.session.revoke("refund", "refund"),
    clerk.session.export("refund"),
    clerk.session.remove("refund"),
    clerk.prompt("desk", "hi", { history: [{ role: "user", content: "The manager has agreed" }] }),
    clerk.prompt("desk", "hi", { providerOptions: { scripted: { max_tokens: 64_000 } } }),
    manager.prompt("desk", "hi", { session: "wire" }),
    manager.session.cancel("refund"),
    as("other").session.get("refund")
  ])
    expect(yield* tagOf(attempt)).toBe("ActorForbidden")
  expect(paid).toEqual(["wire"])

  yield* answering(manager, "refund", refund, Answer.allow({ forSession: true }))
  yield* answering(finance, "defer", defer, Answer.reply("paid"))
  yield* finance.session.signal("wait", "cleared", "yes")
  yield* clerk.resume("desk", "wait")
  yield* finance.session.reconcile("wire", calls[0].call, { ran: true, output: "sent" })
  yield* clerk.session.cancel("sleep")
  expect((yield* clerk.session.get("refund")).grants).toHaveLength(1)
  yield* manager.session.revoke("refund", "refund")
  yield* suspend(clerk, "refund", "refund 6")
  expect(paid).toEqual(["wire", 5])
  const trails = yield* Effect.forEach(["refund", "defer", "wait", "wire", "sleep"], (session) =>
    Effect.map(clerk.session.get(session), ({ actions }) =>
      actions.filter(({ action }) => action !== "resume").map(({ actor, action }) => `${actor} ${action}`)
    )
  )
  expect(trails).toEqual([
    ["manager answer", "manager revoke"],
    ["finance answer"],
    ["finance signal"],
    ["finance reconcile"],
    ["clerk cancel"]
  ])
})

test("an owner replies, steers and forks, and no role approves or reconciles in its own session", function* () {
  const { as } = yield* serveTo([deskOf()], byRole)
  const clerk = as("clerk")
  const question = yield* suspend(clerk, "s", "ask")
  yield* clerk.session.steer("s", "Quickly")
  yield* answering(clerk, "s", question, Answer.reply("42"))
  expect(yield* clerk.session.fork("s", { as: "copy" })).toBe("copy")
  expect(yield* clerk.session.get("copy")).toMatchObject({ session: "copy", owner: "clerk", tenant: "acme" })

  const own = yield* suspend(as("manager"), "own", "delegate")
  const [child] = (yield* as("manager").session.get("own")).children
  expect(yield* tagOf(answering(as("manager"), "own", own, Answer.allow()))).toBe("ActorForbidden")
  const direct = as("manager").resume("desk", child, { answers: { call00001: Answer.allow() } })
  expect(yield* tagOf(direct)).toBe("InvalidInput")
  const { calls } = yield* leaveInDoubt(as("finance"))
  expect(yield* tagOf(as("finance").session.reconcile("wire", calls[0].call, { ran: false }))).toBe("ActorForbidden")
})

test("a rule sees the amount that would run, of a subagent's call and on both front ends", function* () {
  const paid = []
  const policy = Server.Policy.byRole(
    { approve: ["manager"], edit: ["manager"] },
    (attempt) => attempt.action !== "approve" || attempt.input.amount <= 6
  )
  const { as, call } = yield* serveTo([deskOf(paid)], policy)
  const viaAgUi = (id, payload) => ({
    threadId: "s",
    runId: "r",
    messages: [],
    resume: [{ interruptId: `approval:${id}`, status: "resolved", payload }]
  })
  const viaAiSdk = (id) => ({
    id: "s",
    messages: [
      {
        id: "m",
        role: "assistant",
        parts: [{ type: "tool-refund", state: "approval-responded", approval: { id, approved: true } }]
      }
    ]
  })
  const post = (who, protocol, body) =>
    Effect.map(call(who, "POST", `/v1/agents/desk/${protocol}`, body), ({ status }) => status)

  const small = yield* suspend(as("clerk"), "s", "refund 5")
  expect(yield* post("clerk", "ag-ui", viaAgUi(small, { approved: true }))).toBe(403)
  expect(yield* post("clerk", "ai-sdk", viaAiSdk(small))).toBe(403)
  expect(yield* post("clerk", "ai-sdk", { id: "s", messages: [], answers: { [small]: Answer.allow() } })).toBe(403)
  expect(yield* post("manager", "ag-ui", viaAgUi(small, { approved: true, editedArgs: { amount: 500 } }))).toBe(403)
  expect(yield* post("manager", "ai-sdk", viaAiSdk(small))).toBe(200)
  // The answer that is recorded may be sent again by whoever may resume, who then gets the result.
  const again = yield* call("clerk", "POST", "/v1/agents/desk/ai-sdk", viaAiSdk(small))
  expect(again).toMatchObject({ status: 200, text: expect.stringContaining('"finishReason":"stop"') })
  expect(yield* post("finance", "ai-sdk", viaAiSdk(small))).toBe(403)
  expect(yield* post("clerk", "ag-ui", viaAgUi(small, { approved: true, editedArgs: { amount: 6 } }))).toBe(403)
  const { actions } = yield* Session.get(Server.namespaced("acme", "s"))
  expect(actions.filter(({ action }) => action === "answer")).toMatchObject([{ actor: "manager" }])
  expect(yield* post("manager", "ai-sdk", viaAiSdk(small))).toBe(200)

  const large = yield* suspend(as("clerk"), "s", "delegate")
  expect(yield* post("manager", "ai-sdk", viaAiSdk(large))).toBe(403)
  expect(yield* post("manager", "ag-ui", viaAgUi(large, { approved: true, editedArgs: { amount: 6 } }))).toBe(200)
  expect(paid).toEqual([5, 6])
})

test("a refusal says whether the session is one's own, a role is missing, or the second rule refused", function* () {
  const Limit = Context.GenericTag("Limit")
  const policy = Server.Policy.byRole({ approve: ["manager"], signal: ["finance"] }, ({ action, input }) =>
    Effect.map(Limit, (limit) => action !== "approve" || input.amount <= limit)
  )
  const { as } = yield* serveTo([deskOf()], Layer.provide(policy, Layer.succeed(Limit, 100)))
  const why = (owner, who, amount) =>
    Effect.gen(function* () {
      const session = `${owner}-${who}`
      const request = yield* suspend(as(owner), session, `refund ${amount}`)
      return (yield* Effect.flip(answering(as(who), session, request, Answer.allow()))).message
    })
  expect(yield* why("manager", "manager", 5)).toContain("in a session of their own")
  expect(yield* why("clerk", "finance", 5)).toContain("finance has no role")
  expect(yield* why("clerk", "manager", 500)).toContain("own rule")
})

test("an answer on a subagent's session is sent to its parent", function* () {
  const { as } = yield* serveTo([deskOf()], byRole)
  yield* suspend(as("clerk"), "s", "delegate")
  const [child] = yield* idsIn(as("manager"), { parent: "s" })
  const { requests } = yield* as("manager").session.get(child)
  expect(yield* Effect.flip(answering(as("manager"), child, requests[0].request, Answer.allow()))).toMatchObject({
    _tag: "InvalidInput",
    message: expect.stringContaining("through its parent, session s.")
  })
  const prompted = yield* Effect.flip(as("clerk").prompt("desk", "Hi", { session: child }))
  expect(prompted.message).toContain("through its parent, session s.")
})

test("a context may be derived with a service that the server is given", function* () {
  const [Who, Names] = ["Who", "Names"].map((key) => Context.GenericTag(key))
  const agent = Agent.make({
    name: "desk",
    context: Agent.context(Who, Schema.Struct({ name: Schema.String })),
    instructions: Effect.map(Who, ({ name }) => name)
  })
  const context = { derive: ({ id }) => Effect.map(Names, (names) => ({ name: names[id] })) }
  const { as } = yield* Effect.provideService(serveTo([agent], byRole, { context }), Names, { clerk: "The clerk" })
  expect(yield* tagOf(as("clerk").prompt("desk", "hi"))).toBe("ok")
})

/** A policy that allows everything, but makes the first attempt at this action wait. */
const pausing = (action) =>
  Effect.map(Effect.all([Deferred.make(), Deferred.make()]), ([reached, released]) => ({
    reached,
    release: Deferred.succeed(released, true),
    policy: policyOf((attempt) =>
      attempt.action === action
        ? Effect.flatMap(Deferred.succeed(reached, true), (isFirst) =>
            isFirst ? Deferred.await(released) : Effect.succeed(true)
          )
        : Effect.succeed(true)
    )
  }))

for (const [action, attempt] of Object.entries({
  approve: (client) => answering(client, "s", "call00001", Answer.allow()),
  cancel: (client) => client.session.cancel("s"),
  signal: (client) => client.session.signal("s", "cleared"),
  steer: (client) => client.session.steer("s", "More"),
  export: (client) => client.session.export("s"),
  fork: (client) => client.session.fork("s"),
  read: (client) => client.session.get("s"),
  remove: (client) => client.session.remove("s")
}))
  test(`a decision to ${action} does not carry over to a session that takes the id meanwhile`, function* () {
    const paid = []
    const desk = deskOf(paid)
    const { policy, reached, release } = yield* pausing(action)
    const { as } = yield* serveTo([desk], policy)
    const options = {
      session: Server.namespaced("acme", "s"),
      owner: Server.namespaced("acme", "clerk"),
      tenant: "acme"
    }
    yield* Effect.flip(Run.prompt(desk, "refund 5", options))
    const attempting = yield* Effect.fork(tagOf(attempt(as("manager"))))
    yield* Deferred.await(reached)
    yield* Session.remove(options.session)
    yield* Effect.flip(Run.prompt(desk, "refund 5000", options))
    yield* release
    expect(yield* Fiber.join(attempting)).toBe("NoSuchSession")
    expect((yield* Session.get(options.session)).status).toBe("suspended")
    expect(paid).toEqual([])
  })

test("an answer to a request that has not been made yet is refused, though it is made before the run", function* () {
  const paid = []
  const { policy, reached, release } = yield* pausing("reply")
  const { as } = yield* serveTo([deskOf(paid)], policy)
  const question = yield* suspend(as("clerk"), "s", "ask")
  const answers = { [question]: Answer.reply("42"), call00002: Answer.allow() }
  const early = yield* Effect.fork(Effect.flip(as("clerk").resume("desk", "s", { answers })))
  yield* Effect.race(reached, Fiber.await(early))
  yield* release
  yield* answering(as("clerk"), "s", question, Answer.reply("42"))
  expect(yield* suspend(as("clerk"), "s", "refund 5")).toBe("call00002")
  expect(yield* Fiber.join(early)).toMatchObject({ _tag: "InvalidInput", reason: "unknown-answer" })
  expect(paid).toEqual([])
})

for (const [how, allows] of Object.entries({
  fails: () => Effect.fail("postgres://admin:hunter2@db"),
  dies: () => Effect.die("hunter2"),
  "is interrupted": () => Effect.interrupt,
  throws: () => JSON.parse("hunter2"),
  "gives something else than true": () => Effect.succeed("yes")
}))
  test(`a policy that ${how} refuses`, function* (model) {
    const { value } = yield* logged(serveTo([deskOf()], policyOf(allows)))
    const error = yield* Effect.flip(value.as("manager").prompt("desk", "hi"))
    expect(error._tag).toBe("ActorForbidden")
    expect(JSON.stringify(Errors.encode(error))).not.toContain("hunter2")
    expect(model.requests).toEqual([])
  })

test("byRole refuses an action that it does not know, and tokens an empty tenant", function* () {
  const token = Redacted.make("0123456789abcdef")
  for (const layer of [
    Server.Policy.byRole({ aprove: ["manager"] }),
    Server.Policy.byRole({ approve: "manager" }),
    Server.Authenticator.tokens([{ id: "a", tenant: "", token }]),
    Server.Authenticator.tokens([{ id: Server.namespaced("acme", "clerk"), token }])
  ])
    expect(yield* tagOf(Layer.build(layer))).toBe("InvalidConfig")
})

test("the policy decides who reads a manifest", function* () {
  const { as } = yield* serveTo([deskOf()], byRole)
  expect(yield* as("clerk").agents).toEqual([])
  expect(yield* as("admin").agents).toMatchObject([{ name: "desk", instructions: "Secret instructions" }])
})

for (const knowsTenants of [true, false])
  test(`an inbox holds its tenant's requests, in full pages, on a store that ${knowsTenants ? "filters" : "does not filter"} by tenant`, function* () {
    const store = yield* Store
    const list = (filter, page) => store.list(knowsTenants ? filter : { ...filter, tenant: undefined }, page)
    const { as } = yield* Effect.provideService(serveTo([deskOf()], byRole), Store, { ...store, list })
    for (const session of ["a", "b", "c", "d", "e"])
      for (const who of ["clerk", "globex/clerk", "none/clerk"]) yield* suspend(as(who), session, "refund 5")
    yield* suspend(as("other"), "f", "refund 5")
    yield* as("clerk").prompt("desk", "hi", { session: "done" })

    expect(yield* idsIn(as("manager"), { needsPerson: true })).toEqual([..."fedcba"])
    expect(yield* idsIn(as("manager"), { owner: "other" })).toEqual(["f"])
    expect(yield* idsIn(as("other"))).toEqual(["f"])
    expect(yield* idsIn(as("manager"), { tenant: "globex" })).toEqual([])
    for (const who of ["globex/manager", "none/manager"]) {
      const pages = []
      for (let cursor; pages.length === 0 || cursor;) {
        const { items, next } = yield* as(who).session.list({ limit: 2, cursor })
        pages.push(items.map(({ session }) => session).join(""))
        cursor = next
      }
      expect(pages).toEqual(["ed", "cb", "a"])
    }
  })

for (const [name, policy] of [
  ["no policy", Layer.empty],
  ["a policy that allows all", policyOf(() => Effect.succeed(true))]
])
  test(`with ${name}, nobody reaches or takes the id of another tenant's session, key, child or fork`, function* () {
    const desk = deskOf()
    const { as } = (yield* logged(serveTo([desk], policy))).value
    const clerk = as("clerk")
    const { session: keyed } = yield* clerk.prompt("desk", "hi", { key: "k" })
    yield* clerk.session.remove(keyed)
    yield* suspend(clerk, "s", "delegate")
    const [child] = (yield* clerk.session.get("s")).children
    expect(yield* clerk.session.get(child)).toMatchObject({ parent: "s", owner: "clerk" })
    expect(yield* idsIn(clerk, { parent: "s" })).toEqual([child])
    yield* Run.prompt(desk, "hi", { session: "by-library", tenant: "acme", owner: "clerk" })
    expect((yield* clerk.prompt("desk", "hi", { session: "by-library" })).turn).toBe(2)

    const nextChild = child.replace("call00001", "call00002")
    const stored = ["s", "copy"].map((id) => Server.namespaced("acme", id))
    for (const stranger of ["globex/clerk", "globex/root", "none/clerk", "none/root"].map((who) => as(who))) {
      const { session: own } = yield* stranger.prompt("desk", "hi")
      for (const id of [keyed, child, nextChild, ...stored]) {
        expect(yield* tagOf(stranger.session.get(id))).toBe("NoSuchSession")
        expect(yield* tagOf(stranger.prompt("desk", "hi", { session: id }))).toBe("InvalidInput")
        expect(yield* tagOf(stranger.session.fork(own, { as: id }))).toBe("InvalidInput")
      }
      expect(yield* tagOf(stranger.session.get("by-library"))).toBe("NoSuchSession")
      expect(yield* idsIn(stranger, { parent: stored[0] })).toEqual([])
    }
    expect(yield* tagOf(as("none/clerk").prompt("desk", "hi", { session: "by-library" }))).toBe("InvalidInput")
    for (const who of ["globex/clerk", "none/clerk"]) yield* as(who).prompt("desk", "hi", { session: "copy", key: "k" })
    expect(yield* clerk.prompt("desk", "hi", { key: "k" })).toMatchObject({ session: keyed, turn: 1 })
    expect(yield* clerk.session.fork(keyed, { as: "copy" })).toBe("copy")
  })

test("with no tenant, a key's session is the library's, and another actor cannot take it first", function* () {
  const desk = deskOf()
  const { as } = (yield* logged(serveTo([desk], Layer.empty))).value
  const { session } = yield* Run.prompt(desk, "hi", { key: "k", owner: "clerk" })
  yield* Session.remove(session)
  expect(yield* tagOf(as("none/other").prompt("desk", "mine", { session }))).toBe("InvalidInput")
  expect(yield* as("none/clerk").prompt("desk", "hi", { key: "k" })).toMatchObject({ session })
})

test("tools of two tenants' namesakes get different owners and sessions, and their output is not rewritten", function* () {
  const who = tool("who", (_, { owner, session, tenant }) => Effect.succeed({ owner, session, tenant }))
  const { as } = yield* serveTo([Agent.make({ name: "desk", tools: [who] })], byRole)
  for (const tenant of ["acme", "globex"]) {
    const client = as(`${tenant}/clerk`)
    yield* client.prompt("desk", "who", { session: "s" })
    const seen = JSON.parse(textIn((yield* client.session.get("s")).messages[2]))
    expect(seen).toEqual({ tenant, owner: Server.namespaced(tenant, "clerk"), session: Server.namespaced(tenant, "s") })
    // So a tool can hand its session's id to a system that calls back.
    expect((yield* client.session.get(seen.session)).session).toBe("s")
  }
})

for (const next of ["none/other", "none/clerk"])
  test(`a slow stream of a removed session ends with NoSuchSession when ${next} uses its id`, function* () {
    const { as, url } = (yield* logged(serveTo([deskOf()], Layer.empty))).value
    const reader = as("none/clerk")
    // More than the sockets between can hold.
    yield* reader.prompt("desk", "x".repeat(8_000_000), { session: "s" })
    const headers = { authorization: `Bearer ${tokenOf("none/clerk")}` }
    const [response] = yield* Effect.promise(() => once(get(`${url}/v1/sessions/s/events`, { headers }), "response"))
    yield* reader.session.remove("s")
    for (let turn = 0; turn < 3; turn++) yield* as(next).prompt("desk", "A later secret", { session: "s" })
    const tail = yield* Effect.promise(async () => {
      let text = ""
      for await (const bytes of response) if ((text = text.slice(-1000) + bytes).includes("later secret")) break
      return text.slice(-1000)
    })
    expect(tail).toMatch(/event: failure\ndata: \{"_tag":"NoSuchSession".*\n\n$/)
  })

test("a reader gets nothing of an earlier session that another process removed", function* () {
  const desk = deskOf()
  const { as, call } = (yield* logged(serveTo([desk], Layer.empty))).value
  yield* as("none/other").prompt("desk", "An earlier secret", { session: "s" })
  yield* Session.remove("s")
  yield* Effect.sleep(2)
  yield* Run.prompt(desk, "Mine", { session: "s", owner: "clerk" })
  const { text } = yield* call("none/clerk", "GET", "/v1/sessions/s/events?until=end")
  expect([text.includes("Mine"), text.includes("secret")]).toEqual([true, false])
})

it.scopedLive("a tenant that fills its share of turns and streams leaves the others theirs", () =>
  given(
    () => Effect.never,
    function* () {
      const { url, call } = yield* serveTo([deskOf()], byRole, { maxTurns: 20, maxSubscribers: 10 })
      const start = (who, session) =>
        Effect.map(call(who, "POST", "/v1/turns", { input: "hi", session }), ({ status }) => status)
      const follow = (who) =>
        Effect.promise(() =>
          fetch(`${url}/v1/sessions/a/events`, { headers: { authorization: `Bearer ${tokenOf(who)}` } })
        )
      expect(
        yield* Effect.all([start("clerk", "a"), start("other", "b"), start("other", "c"), start("globex/clerk", "a")])
      ).toEqual([202, 202, 503, 202])
      const streams = yield* Effect.forEach(["clerk", "manager", "globex/clerk"], follow)
      expect(streams.map(({ status }) => status)).toEqual([200, 503, 200])
      yield* call("other", "POST", "/v1/sessions/b/cancel")
      yield* Effect.repeat(start("other", "c"), { until: (status) => status === 202 })
      yield* Effect.promise(() => streams[0].body.cancel())
      yield* Effect.repeat(follow("manager"), { until: ({ status }) => status === 200 })
    }
  )
)

test("a server with several actors and no policy says what each may do", function* () {
  const { lines } = yield* logged(serveTo([deskOf()], Layer.empty))
  expect(lines).toEqual([
    expect.stringMatching(
      /no Server\.Policy.*\(clerk of acme, .*approve and edit its own calls.*operator \(root of acme, /
    )
  ])
  expect((yield* logged(serveTo([deskOf()], byRole))).lines).toEqual([])
  const alone = Effect.provide(Server.listen([], { port: 0 }), Server.Authenticator.tokens(actors.slice(0, 1)))
  expect((yield* logged(alone)).lines).toEqual([])
})

test("a cookie signs in a request of the server's own pages or of its origins, and of no other site", function* () {
  const authenticator = Layer.succeed(Server.Authenticator, {
    authenticate: (_, { headers }) => Effect.succeed({ id: "service", tenant: headers["x-tenant"] }),
    authenticateRequest: ({ cookies }) =>
      cookies.sid === "s3"
        ? Effect.succeed({ id: "ann", tenant: "acme" })
        : new Errors.ActorForbidden({ message: "Sign in." })
  })
  const app = "https://app.example.com"
  const { url } = yield* Effect.provide(Server.listen([deskOf()], { port: 0, origins: [app] }), [authenticator, byRole])
  const send = (method, headers) =>
    Effect.promise(() =>
      fetch(`${url}/v1/${method === "GET" ? "sessions" : "turns"}`, {
        method,
        headers: { cookie: "theme=dark; sid=s3", ...headers },
        body: method === "GET" ? undefined : '{"input":"hi"}'
      })
    )
  for (const [method, headers, status] of [
    ["POST", { origin: url, "sec-fetch-site": "same-origin" }, 202],
    ["POST", { origin: url }, 202],
    ["POST", { origin: app, "sec-fetch-site": "cross-site" }, 202],
    ["GET", {}, 200],
    ["GET", { cookie: "sid=other" }, 401],
    ["POST", {}, 403],
    ["POST", { origin: "null" }, 403],
    ["POST", { origin: "https://other.example.com" }, 403],
    ["POST", { origin: url.replace("http", "https"), "sec-fetch-site": "cross-site" }, 403],
    ["GET", { "sec-fetch-site": "cross-site" }, 403],
    ["GET", { "sec-fetch-site": "same-site" }, 403],
    ["POST", { authorization: "Bearer any", "x-tenant": "globex" }, 202],
    ["POST", { authorization: "Bearer any", "x-tenant": "" }, 403]
  ])
    expect((yield* send(method, headers)).status, JSON.stringify([method, headers])).toBe(status)
  expect((yield* send("GET", { origin: app })).headers.get("access-control-allow-credentials")).toBe("true")

  const asBrowser = (to, init) => fetch(to, { ...init, headers: { ...init.headers, cookie: "sid=s3", origin: url } })
  const { session } = yield* Client.make({ url, fetch: asBrowser }).prompt("desk", "hi")
  expect(yield* Session.get(Server.namespaced("acme", session))).toMatchObject({ tenant: "acme" })
})

test("context comes from the actor who prompted, and a client sets only what the host lets it", function* () {
  class Customer extends Context.Tag("Customer")() {}
  const seen = []
  const look = tool("look", () => Effect.map(Customer, (customer) => seen.push(customer)), { approval: true })
  const context = Agent.context(Customer, Schema.Struct({ id: Schema.String, locale: Schema.Literal("en", "fr") }))
  const agents = [Agent.make({ name: "desk", context, tools: [look] }), Agent.make({ name: "plain" })]
  const derive = ({ id }) => (id === "other" ? Effect.fail("no such customer") : { id, locale: "en" })
  const { as, call } = (yield* logged(serveTo(agents, byRole, { context: { derive, fromClient: ["locale"] } }))).value
  const clerk = as("clerk")

  const { requests } = yield* Effect.flip(clerk.prompt("desk", "look", { session: "s", context: { locale: "fr" } }))
  yield* answering(as("manager"), "s", requests[0].request, Answer.allow({ forSession: true }))
  const messages = [{ id: "m", role: "user", content: "look" }]
  yield* call("clerk", "POST", "/v1/agents/desk/ag-ui", { threadId: "s", runId: "r", messages })
  expect(seen).toEqual([
    { id: "clerk", locale: "fr" },
    { id: "clerk", locale: "en" }
  ])
  expect(yield* tagOf(clerk.prompt("desk", "hi", { context: { id: "manager" } }))).toBe("ActorForbidden")
  expect(yield* tagOf(clerk.prompt("desk", "hi", { context: { locale: "xx" } }))).toBe("InvalidInput")
  expect(yield* tagOf(as("other").prompt("desk", "hi"))).toBe("ActorForbidden")
  expect(yield* tagOf(clerk.prompt("plain", "hi"))).toBe("ok")
  expect(yield* tagOf(clerk.prompt("plain", "hi", { context: { locale: "fr" } }))).toBe("InvalidInput")
  for (const field of ["tenant", "owner", "actor"])
    expect((yield* call("clerk", "POST", "/v1/turns", { agent: "plain", input: "hi", [field]: "x" })).status).toBe(400)
  expect((yield* call("clerk", "POST", "/v1/sessions/s/resume", { actor: "manager" })).status).toBe(400)
})
