import { expect, it } from "@effect/vitest"
import { Effect, Option, Schema, Stream } from "effect"
import { Answer, Workflow } from "surefoot"
import * as Client from "surefoot/client"
import * as Server from "surefoot/server"
import { serve, tokens } from "../server/serving.js"
import { serveTo } from "../server/staff.js"
import { agentWith } from "../support/agents.js"
import { overStreams } from "../support/mcp.js"
import { claimOf } from "./claim.js"
import { fails, only, services, waits } from "./support.js"

// The command line and ACP are in test/cli/workflows.test.ts, and the cluster in test/cluster.

const test = (name, body) => it.scopedLive(name, () => Effect.provide(Effect.gen(body), services))

const allowing = ([{ request }]) => ({ answers: { [request]: Answer.allow() } })

/** Follows a session until its turn is closed, and gives its last event. */
const endOf = (client, session) =>
  client.session.events(session).pipe(
    Stream.filter(({ _tag, status }) => _tag === "TurnEnded" && status !== "suspended"),
    Stream.runHead,
    Effect.map(Option.getOrThrow)
  )

test("the server and its clients start, follow and resume a workflow", function* () {
  const claim = claimOf()
  const { client, call, url } = yield* serve([claim, agentWith()])
  expect((yield* client.agents)[0]).toMatchObject({ name: "claim", workflow: { input: { required: ["amount"] } } })
  const requests = yield* waits(client.run(claim, { amount: 250 }, { session: "s" }))
  expect((yield* client.resume(claim, "s", allowing(requests))).output).toEqual({ receipt: "paid 250" })
  expect((yield* client.run("claim", { amount: 250 }, { session: "s" })).output).toEqual({ receipt: "paid 250" })
  const events = Array.from(yield* Stream.runCollect(client.session.events("s", { follow: false })))
  expect(events.filter(({ _tag }) => _tag === "ToolEnded").map(({ name }) => name)).toEqual(["hold", "pay", "claim"])

  const plain = Client.promises({ url, token: tokens.ann })
  expect((yield* Effect.promise(() => plain.run(claim, { amount: 1 }))).output).toEqual({ receipt: "paid 1" })
  const post = (body) => Effect.map(call("POST", "/v1/turns", body), ({ status }) => status)
  const bodies = [{ amount: 2 }, { amount: "2" }].map((input) => ({ agent: "claim", input }))
  expect(yield* Effect.forEach([...bodies, { agent: "test", input: {} }], post)).toEqual([202, 400, 400])
})

test("the server runs what is enqueued and compensates what is cancelled, by its policy and for one tenant", function* () {
  const log = []
  const claim = claimOf(log)
  const seen = []
  const policy = Server.Policy.byRole({ enqueue: ["clerk"] }, (attempt) => Boolean(seen.push(attempt)))
  const { as } = yield* serveTo([claim], policy)
  const clerk = as("clerk")
  yield* fails(as("other").enqueue(claim, { amount: 1 }), { _tag: "ActorForbidden" })
  yield* fails(clerk.enqueue(claim, { amount: 1 }, { at: new Date("soon") }), { _tag: "InvalidInput" })
  expect(yield* clerk.enqueue(claim, { amount: 5 }, { session: "later", at: 7 })).toBe("later")
  expect(seen.at(-1)).toMatchObject({ action: "enqueue", at: 7, session: { id: "later", tenant: "acme" } })
  yield* fails(as("globex/clerk").session.get("later"), { _tag: "NoSuchSession" })

  const requests = yield* waits(clerk.run(claim, { amount: 250 }, { session: "large" }))
  yield* fails(clerk.resume(claim, "large", allowing(requests)), { _tag: "ActorForbidden" })
  yield* clerk.session.cancel("large")
  expect((yield* endOf(clerk, "large")).error._tag).toBe("TurnCancelled")
  expect((yield* endOf(clerk, "later")).report.output).toEqual({ receipt: "paid 5" })
  expect(log.sort()).toEqual(["hold 250", "hold 5", "paid 5", "release 250"])
})

test("a policy sees what an approval carries, and never the workflow's input", function* () {
  const pay = Workflow.make({
    name: "pay",
    input: Schema.Struct({ amount: Schema.Number, carries: Schema.Boolean }),
    run: ({ amount, carries }, flow) => flow.approve("Pay?", carries ? { input: { amount: 100 * amount } } : {})
  })
  const limit = ({ action, input }) => action !== "approve" || Number(input.amount) <= 500
  const { as } = yield* serveTo([pay], Server.Policy.byRole({ approve: ["manager"] }, limit))
  const approve = (session, input) =>
    Effect.flatMap(waits(as("clerk").run(pay, input, { session })), (requests) =>
      as("manager").resume(pay, session, allowing(requests))
    )
  yield* fails(approve("large", { amount: 400, carries: true }), { _tag: "ActorForbidden" })
  yield* fails(approve("bare", { amount: 400, carries: false }), { _tag: "ActorForbidden" })
  yield* approve("small", { amount: 4, carries: true })
})

test("an MCP client calls a workflow with its own input, and is asked for its approval", function* () {
  const asked = []
  const agents = [claimOf(), only(() => Effect.succeed("no input"))]
  const client = yield* overStreams("legacy")(
    { agents },
    ({ message }) => (asked.push(message), { action: "accept", content: {} })
  )
  const { tools } = yield* Effect.promise(() => client.listTools())
  expect(tools[0]).toMatchObject({ name: "claim", inputSchema: { required: ["amount"] } })
  const call = (name, input) => Effect.promise(() => client.callTool({ name, arguments: input }))
  expect((yield* call("claim", { amount: 250 })).structuredContent).toEqual({ receipt: "paid 250" })
  expect(asked).toEqual([expect.stringContaining("Pay 250?")])
  expect((yield* call("claim", { amount: "much" })).isError).toBe(true)
  expect((yield* call("flow", {})).content[0].text).toBe("no input")
})
