import { Effect, Redacted, Schema } from "effect"
import { Run } from "surefoot"
import * as Client from "surefoot/client"
import * as Postgres from "surefoot/stores/Postgres"
import * as Bus from "surefoot/team/Bus"
import * as Mcp from "surefoot/tools/Mcp"
import { barrier } from "../durable/support/scene.js"
import { replaying, wires } from "../providers/ask.js"
import { serve } from "../server/serving.js"
import { agentWith, tool } from "../support/agents.js"
import { plain as mcpServer } from "../tools/mcp/servers.js"
import { repository } from "../workspace/repository.js"
import * as P from "./provoke.js"
import { cites, fails } from "./Row.js"

const { hi, plain } = P

/** The reasons that no other runtime's error leads to. */
export const others = [
  fails("MalformedResponse too-large", () =>
    Effect.provide(
      hi(),
      replaying(wires.chat, () => ["data: ", ...Array(33).fill("x".repeat(2 ** 20))])
    )
  ),
  cites(
    { error: "SessionBusy lease-lost" },
    "stores/shared.test.ts",
    "a frozen holder loses its lease, and on waking cannot write even to a session made anew"
  ),
  fails("StoreUnavailable connect", function* () {
    yield* P.built(Postgres.layer({ url: Redacted.make(`postgres://nobody@${(yield* P.stopped).host}/none`) }))
  }),
  fails("InvalidInput too-large", () => Run.prompt(plain, "x".repeat(2 ** 26 + 1))),
  fails("BudgetExhausted tool-calls", () =>
    P.underPool({ toolCalls: 1 }, Run.prompt(agentWith(tool("t", P.ok)), "+t +t"))
  ),
  fails("BudgetExhausted deadline", () => P.calling(() => Effect.never, {}, { deadline: 5 })),
  fails("InvalidWorkspace untrusted", function* () {
    const hooks = { schema: 1, hooks: [{ name: "guard", command: ["true"] }] }
    yield* (yield* repository({ ".surefoot/hooks.json": hooks }).survey()).warnings[0]
  }),
  fails("McpFailed timeout", () => Mcp.connect(mcpServer("mute", { startupTimeout: 20 }).server)),
  fails("McpFailed protocol", () => Mcp.connect(mcpServer("loop").server)),
  fails("BusFailed timeout", () =>
    P.onBus((bus) => bus.request(Bus.endpoint("nobody", Schema.String, Schema.String), "a", { timeout: 5 }))
  ),
  cites(
    { error: "ServerUnavailable joining" },
    "cluster/Cluster.test.ts",
    "is not ready before it has shards, and clears away the nodes that died"
  ),
  fails("ServerUnavailable protocol", function* () {
    const fetch = async () => new Response("<html>")
    yield* Client.make({ url: "http://127.0.0.1", token: Redacted.make("token"), fetch }).agents
  }),
  fails("ServerUnavailable busy", function* () {
    const point = barrier()
    const agent = agentWith(tool("t", () => point.wait))
    const { client } = yield* serve([agent], { maxTurns: 1 })
    yield* point.start(client.prompt(agent, "+t"))
    yield* Effect.ensuring(client.prompt(agent, "Hi"), point.open)
  }),
  cites(
    { error: "ServerUnavailable draining" },
    "server/Server.test.ts",
    "ends during a drain, in which no new one starts"
  )
]
