import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import type { Readable, Writable } from "node:stream"
import type { InvalidAgent, InvalidConfig } from "../domain/Errors.js"
import type { Agent, ProviderOf } from "../agent/Agent.js"
import type { Tool } from "../agent/Tool.js"
import type { Hooks } from "../services/Hooks.js"
import type { Sandbox } from "../services/Sandbox.js"
import type { Store } from "../services/Store.js"
import { markedInput, markedRequest } from "./mcp/digits.js"
import { claimStdout } from "./mcp/stdout.js"

/** What to serve. Each call is a turn in a session of its own, with hooks, approval and a journal. */
export interface Options<ToolServices = never, AgentServices = never> {
  /** `surefoot` by default. */
  readonly name?: string | undefined
  readonly version?: string | undefined
  /** Each is served under its own name. They need no `Provider`. */
  readonly tools?: ReadonlyArray<Tool<unknown, ToolServices>> | undefined
  /** Each is served as one tool, which takes a `prompt`, and a `session` to continue. A workflow takes its own input. An Effect is read for each call. */
  readonly agents?:
    | ReadonlyArray<Agent<unknown, unknown, AgentServices> | Effect.Effect<Agent<unknown, unknown, AgentServices>>>
    | undefined
}

type Any = Options<unknown, unknown>
type Item<List> = List extends ReadonlyArray<infer One> ? (One extends Effect.Effect<infer A> ? A : One) : never
type OfTool<T> = T extends Tool<unknown, infer R> ? R : never
type OfAgent<A> = A extends Agent<unknown, unknown, infer R> ? R | ProviderOf<A> : never

/** The services that serving these needs. */
export type Services<O extends Any> = Store | Sandbox | Hooks | OfTool<Item<O["tools"]>> | OfAgent<Item<O["agents"]>>

const factoryOf = <O extends Any>(options: O) =>
  Effect.flatMap(
    Effect.promise(() => import("./mcp/factory.js")),
    // `Services` is what the tools and agents in these very options need.
    ({ make }) => make(options as Options<Services<O>, Services<O>>)
  )

/** Serves one client on standard input and output, or on the given streams, until it hangs up. */
export const stdio = <const O extends Any>(
  options: O,
  streams?: { readonly input: Readable; readonly output: Writable }
): Effect.Effect<void, InvalidAgent | InvalidConfig, Services<O>> =>
  Effect.gen(function* () {
    const factory = yield* factoryOf(options)
    const { serveStdio, StdioServerTransport } = yield* Effect.promise(
      () => import("@modelcontextprotocol/server/stdio")
    )
    const { input, output: given } = streams ?? { input: process.stdin, output: process.stdout }
    const output = given === process.stdout ? yield* claimStdout : given
    const { stream } = yield* Effect.acquireRelease(
      Effect.sync(() => markedInput(input)),
      ({ detach }) => Effect.sync(detach)
    )
    const transport = new StdioServerTransport(stream, output)
    yield* Effect.async<void>((resume) => {
      const handle = serveStdio(factory, { transport })
      const { onclose } = transport
      transport.onclose = () => (onclose?.(), resume(Effect.void))
      return Effect.promise(() => handle.close())
    })
  }).pipe(Effect.scoped)

/**
 * A Streamable HTTP endpoint, as a web handler to mount in a server of your own. It checks no token, `Host` or
 * `Origin`, and whoever reaches it can answer its approvals: put your checks in front of it.
 */
export const handler = <const O extends Any>(
  options: O
): Effect.Effect<(request: Request) => Promise<Response>, InvalidAgent | InvalidConfig, Services<O> | Scope.Scope> =>
  Effect.gen(function* () {
    const factory = yield* factoryOf(options)
    const { createMcpHandler } = yield* Effect.promise(() => import("@modelcontextprotocol/server"))
    const made = yield* Effect.acquireRelease(
      Effect.sync(() => createMcpHandler(factory)),
      ({ close }) => Effect.promise(close)
    )
    return (request) => made.fetch(markedRequest(request))
  })
