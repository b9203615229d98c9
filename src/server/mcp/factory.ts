import {
  type CallToolResult,
  type InputRequiredResult,
  ProtocolError,
  ProtocolErrorCode,
  Server,
  type ServerContext
} from "@modelcontextprotocol/server"
import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import * as Exit from "effect/Exit"
import * as FiberId from "effect/FiberId"
import * as FiberSet from "effect/FiberSet"
import type * as Scope from "effect/Scope"
import * as Stream from "effect/Stream"
import { randomUUID } from "node:crypto"
import { encode, type InvalidAgent, type InvalidConfig, InvalidInput, Suspended } from "../../domain/Errors.js"
import type { RunEvent } from "../../domain/Event.js"
import { isJsonObject, type JsonObject, toJson } from "../../domain/Json.js"
import { needsPerson } from "../../domain/Request.js"
import { type CallResult, errorResult } from "../../domain/Result.js"
import { invalidSetting } from "../../domain/Settings.js"
import { excerpt } from "../../domain/Text.js"
import { unknownOutcome } from "../../journal/closing.js"
import * as Run from "../../run/Run.js"
import * as Session from "../../run/Session.js"
import type { Hooks } from "../../services/Hooks.js"
import { Provider } from "../../services/Provider.js"
import type { Sandbox } from "../../services/Sandbox.js"
import type { Store } from "../../services/Store.js"
import type { Options } from "../McpServer.js"
import { answersIn, ask } from "./asking.js"
import { ofAgent, type Offer, ofTool, toMcpResult } from "./offers.js"

type Request = ServerContext["mcpReq"]
type Reply = CallToolResult | InputRequiredResult

/** A client reaches only the sessions that were made here, and whose ids it was told. */
const ownSession = /^mcp-[\da-f-]{36}$/

const invalid = (message: string) => new InvalidInput({ reason: "options", message })

const progressOf = (event: RunEvent): string | undefined => {
  if (event._tag === "ToolProgress") return excerpt(JSON.stringify(event.progress))
  if (event._tag === "Notice") return event.message
  return event._tag === "ToolCalled"
    ? `Calling ${event.name}`
    : event._tag === "StepStarted"
      ? `Step ${event.step}`
      : undefined
}

const eventsOf = <R>(
  { agent: current, caller, listed }: Offer<R>,
  session: string,
  input: JsonObject,
  request: Request
) =>
  Effect.gen(function* () {
    const agent = yield* current
    if (!ownSession.test(session)) return yield* invalid("The session is not one that this server gave out.")
    if (request.requestState() !== undefined) {
      const stored = yield* Session.get(session)
      if (stored.agent !== agent.name) return yield* invalid("The session is another tool's.")
      return Run.streamResume(agent, session, { answers: answersIn(request.inputResponses, stored.requests) })
    }
    const prompt = caller ? `Call ${listed.name}.` : input.prompt
    if (typeof prompt !== "string") return yield* invalid("prompt must be text.")
    return Run.stream(agent, prompt, { session })
  })

const work = <R>(
  offer: Offer<R>,
  input: JsonObject,
  request: Request
): Effect.Effect<Reply, never, R | Store | Sandbox | Hooks> =>
  Effect.gen(function* () {
    const { caller } = offer
    const named = request.requestState<string>() ?? (caller ? undefined : input.session)
    const session = typeof named === "string" && named !== "" ? named : `mcp-${randomUUID()}`
    const progressToken = request._meta?.progressToken
    let progress = 0
    let result: CallResult = errorResult("The call has no result.")
    const follow = (event: RunEvent) => {
      if (caller && event._tag === "ToolEnded") result = event
      if (!caller && event._tag === "TurnEnded") result = { output: event.report?.output ?? "", isError: false }
      const message = progressOf(event)
      if (progressToken === undefined || message === undefined) return Effect.void
      const params = { progressToken, progress: ++progress, message }
      return Effect.ignore(Effect.tryPromise(() => request.notify({ method: "notifications/progress", params })))
    }
    const turn = Stream.runForEach(Stream.unwrap(eventsOf(offer, session, input, request)), follow)
    // Where an agent is served, `Provider` is among the services in `R`.
    const provided = (caller ? Effect.provideService(turn, Provider, caller(input)) : turn) as Effect.Effect<
      void,
      unknown,
      R | Store | Sandbox | Hooks
    >
    const exit = yield* provided.pipe(
      Effect.onInterrupt(() => Effect.ignore(Session.cancel(session))),
      Effect.exit
    )
    const failure = Exit.isFailure(exit) ? Cause.squash(exit.cause) : undefined
    if (failure instanceof Suspended && failure.requests.some(needsPerson)) {
      return ask(session, failure.requests.filter(needsPerson))
    }
    if (failure !== undefined) {
      const { _tag, tag = _tag, message } = encode(failure)
      result = errorResult(`${String(tag)}: ${message}`)
    }
    const reply = toMcpResult(result)
    if (caller || !ownSession.test(session)) return reply
    return {
      ...reply,
      content: [...reply.content, { type: "text", text: `[session: ${session}]` }],
      _meta: { "surefoot/session": session }
    }
  })

/** Checks what is to be served, and gives what makes a server for each connection or request. */
export const make = <R>(
  options: Options<R, R>
): Effect.Effect<() => Server, InvalidAgent | InvalidConfig, R | Store | Sandbox | Hooks | Scope.Scope> =>
  Effect.gen(function* () {
    const { name = "surefoot", version = "0.0.0", tools = [], agents = [] } = options
    const all = [
      ...(yield* Effect.forEach(tools, ofTool)).flat(),
      ...(yield* Effect.forEach(agents, (agent) => ofAgent<R>("tools" in agent ? Effect.succeed(agent) : agent)))
    ]
    const offers = new Map(all.map((offer) => [offer.listed.name, offer]))
    if (all.length === 0) return yield* invalidSetting("tools", "or agents must name something to serve")
    const twice = all.find((offer) => offers.get(offer.listed.name) !== offer)
    if (twice !== undefined)
      return yield* invalidSetting("tools", `and agents have the name ${twice.listed.name} twice`)
    const fork = yield* FiberSet.makeRuntime<R | Store | Sandbox | Hooks, Reply, never>()

    const call = (tool: string, given: unknown, request: Request): Promise<Reply> => {
      const offer = offers.get(tool)
      if (offer === undefined) {
        return Promise.reject(
          new ProtocolError(ProtocolErrorCode.InvalidParams, `There is no tool ${excerpt(tool, 100)}.`)
        )
      }
      const input = Either.getOrNull(toJson(given ?? {}))
      if (!isJsonObject(input)) return Promise.resolve(toMcpResult(errorResult("The arguments are nested too deeply.")))
      const fiber = fork(work(offer, input, request))
      const cancel = () => fiber.unsafeInterruptAsFork(FiberId.none)
      request.signal.addEventListener("abort", cancel)
      return new Promise((resolve) =>
        fiber.addObserver((exit) => {
          request.signal.removeEventListener("abort", cancel)
          resolve(Exit.getOrElse(exit, () => toMcpResult(unknownOutcome("The call was stopped."))))
        })
      )
    }

    return () => {
      // An agent asks once for each step that needs approval.
      const server = new Server({ name, version }, { capabilities: { tools: {} }, inputRequired: { maxRounds: 1000 } })
      server.setRequestHandler("tools/list", () => ({ tools: all.map(({ listed }) => listed) }))
      server.setRequestHandler("tools/call", ({ params }, { mcpReq }) => call(params.name, params.arguments, mcpReq))
      return server
    }
  })
