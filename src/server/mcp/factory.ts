import {
  type CallToolResult,
  CLIENT_CAPABILITIES_META_KEY,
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
import * as FiberSet from "effect/FiberSet"
import type * as Scope from "effect/Scope"
import { randomUUID } from "node:crypto"
import { type Citation, distinctSources } from "../../domain/Citation.js"
import { encode, type InvalidAgent, type InvalidConfig, InvalidInput, Suspended } from "../../domain/Errors.js"
import type { RunEvent } from "../../domain/Event.js"
import { isJsonObject, type JsonObject, toJson } from "../../domain/Json.js"
import { needsPerson } from "../../domain/Request.js"
import { type CallResult, errorResult } from "../../domain/Result.js"
import { invalidSetting } from "../../domain/Settings.js"
import { excerpt } from "../../domain/Text.js"
import { unknownOutcome } from "../../domain/Result.js"
import { type Reader, runTurn } from "../../host/runTurn.js"
import { agentOf } from "../../host/sessions.js"
import * as Session from "../../run/Session.js"
import { cancelled } from "../../run/hosted.js"
import { current } from "../../run/session/inspect.js"
import type { Hooks } from "../../services/Hooks.js"
import { Provider } from "../../services/Provider.js"
import { Router } from "../../services/Router.js"
import type { Sandbox } from "../../services/Sandbox.js"
import type { Store } from "../../services/Store.js"
import type { Options } from "../McpServer.js"
import { answersIn, ask, type Refusals, takesForms } from "./asking.js"
import { roundingMarkedIn } from "./digits.js"
import { ofAgent, type ServedTool, ofTool, toMcpResult } from "./served.js"
import { throughSleeps } from "./sleeps.js"

type Request = ServerContext["mcpReq"] & { readonly canAsk: boolean }
type Reply = CallToolResult | InputRequiredResult

/** A client reaches only the sessions that were made here, and whose ids it was told. */
const ownSession = /^mcp-[\da-f-]{36}$/

const invalid = (message: string) => new InvalidInput({ reason: "options", message })

/** What is wrong with the arguments for an agent. Those for a tool are checked by its turn. */
const misfitOf = ({ prompt, session, ...rest }: JsonObject): string | undefined => {
  const [extra] = Object.keys(rest)
  if (extra !== undefined)
    return `${JSON.stringify(excerpt(extra, 100))} is not an argument. Give prompt and session only`
  if (typeof prompt !== "string") return "prompt must be text"
  return typeof (session ?? "") === "string" ? undefined : "session must be text"
}

const progressOf = (event: RunEvent): string | undefined => {
  if (event._tag === "ToolProgress") return excerpt(JSON.stringify(event.progress))
  if (event._tag === "Notice") return event.message
  return event._tag === "ToolCalled"
    ? `Calling ${event.name}`
    : event._tag === "StepStarted"
      ? `Step ${event.step}`
      : undefined
}

const remedyFor = (session: string, { requests }: Suspended): string =>
  requests.some(needsPerson)
    ? "It needs a person, and this client cannot be asked, since it does not declare elicitation. " +
      `Answer with \`surefoot resume ${session}\` or Run.resume, or give the server an Approver (--approve).`
    : `Session ${session} goes on under Run.wake, or with \`surefoot resume\`.`

const aborted = (signal: AbortSignal): Effect.Effect<void> =>
  Effect.async((resume) => {
    if (signal.aborted) resume(Effect.void)
    else signal.addEventListener("abort", () => resume(Effect.void), { once: true })
  })

/** A served tool's call is made by a provider of our own, which no router may replace with a model. */
const unrouted = Effect.provideService(Router, { route: () => Effect.succeed(undefined) })

const callTool = <R>(
  { agent: latest, provider, inputOf, listed }: ServedTool<R>,
  input: JsonObject,
  request: Request
): Effect.Effect<Reply, never, R | Store | Sandbox | Hooks> =>
  Effect.gen(function* () {
    const named = request.requestState<string>() ?? (provider || inputOf ? undefined : input.session)
    const session = typeof named === "string" && named !== "" ? named : `mcp-${randomUUID()}`
    const progressToken = request._meta?.progressToken
    let progress = 0
    let citations: ReadonlyArray<Citation> = []
    let refused: Refusals | undefined
    let result: CallResult = errorResult("The call has no result.")
    const show = (event: RunEvent) => {
      if (provider && event._tag === "ToolEnded") result = event
      if (!provider && event._tag === "TurnEnded") result = { output: event.report?.output ?? "", isError: false }
      if (event._tag === "TurnEnded") citations = event.report?.citations ?? []
      const message = progressOf(event)
      if (progressToken === undefined || message === undefined) return Effect.void
      const params = { progressToken, progress: ++progress, message }
      return Effect.ignore(Effect.tryPromise(() => request.notify({ method: "notifications/progress", params })))
    }
    const reader: Reader = {
      show: (events) => Effect.forEach(events, show, { discard: true }),
      cancelled: aborted(request.signal)
    }
    const first = Effect.gen(function* () {
      const agent = yield* latest
      if (!ownSession.test(session)) return yield* invalid("The session is not one that this server gave out.")
      if (request.requestState() !== undefined) {
        const stored = yield* current(session)
        const { answers, refusals } = answersIn(request.inputResponses, stored.requests)
        refused = refusals
        return yield* runTurn(yield* agentOf([agent], stored), session, { answers }, reader)
      }
      const prompt = provider ? `Call ${listed.name}.` : inputOf ? JSON.stringify(inputOf(input)) : String(input.prompt)
      yield* runTurn(agent, session, { input: prompt }, reader)
    })
    const resume = Effect.flatMap(Effect.zip(latest, current(session)), ([agent, stored]) =>
      Effect.flatMap(agentOf([agent], stored), (member) => runTurn(member, session, {}, reader))
    )
    const cancel = Effect.zipRight(Effect.ignore(Session.cancel(session)), cancelled(session))
    const turn = throughSleeps(first, resume, Effect.zipRight(reader.cancelled, cancel))
    // Where an agent is served, `Provider` is among the services in `R`.
    const provided = (
      provider ? Effect.provideService(unrouted(turn), Provider, provider(input)) : turn
    ) as Effect.Effect<void, unknown, R | Store | Sandbox | Hooks>
    // The server is stopping, and no client will come back for the turn.
    const exit = yield* Effect.exit(Effect.onInterrupt(provided, () => Effect.ignore(Session.cancel(session))))
    const failure = Exit.isFailure(exit) ? Cause.squash(exit.cause) : undefined
    if (failure instanceof Suspended && failure.requests.some(needsPerson) && request.canAsk) {
      return ask(session, failure.requests.filter(needsPerson), refused)
    }
    if (failure !== undefined) {
      const { _tag, tag = _tag, message } = encode(failure)
      const remedy = failure instanceof Suspended ? ` ${remedyFor(session, failure)}` : ""
      result = errorResult(`${String(tag)}: ${message}${remedy}`)
    }
    const reply = toMcpResult(result)
    if (provider || !ownSession.test(session)) return reply
    const sources = distinctSources(citations).map(({ url, title, quote }) =>
      url
        ? ({ type: "resource_link", uri: url, name: title ?? url } as const)
        : ({ type: "text", text: `Source: ${title ?? quote}` } as const)
    )
    return {
      ...reply,
      content: [...reply.content, ...sources, { type: "text", text: `[session: ${session}]` }],
      _meta: { "surefoot/session": session }
    }
  })

/** Checks what is to be served, and gives a function that makes the server of one connection or request. */
export const make = <R>(
  options: Options<R, R>
): Effect.Effect<() => Server, InvalidAgent | InvalidConfig, R | Store | Sandbox | Hooks | Scope.Scope> =>
  Effect.gen(function* () {
    const { name = "surefoot", version = "0.0.0", tools = [], agents = [] } = options
    const all = [
      ...(yield* Effect.forEach(tools, ofTool)).flat(),
      ...(yield* Effect.forEach(agents, (agent) => ofAgent<R>("tools" in agent ? Effect.succeed(agent) : agent)))
    ]
    const byName = new Map(all.map((served) => [served.listed.name, served]))
    if (all.length === 0) return yield* invalidSetting("tools", "or agents must name something to serve")
    const twice = all.find((served) => byName.get(served.listed.name) !== served)
    if (twice !== undefined)
      return yield* invalidSetting("tools", `and agents have the name ${twice.listed.name} twice`)
    const fork = yield* FiberSet.makeRuntime<R | Store | Sandbox | Hooks, Reply, never>()

    const call = (tool: string, given: unknown, request: Request): Promise<Reply> => {
      const served = byName.get(tool)
      if (served === undefined) {
        return Promise.reject(
          new ProtocolError(ProtocolErrorCode.InvalidParams, `There is no tool ${excerpt(tool, 100)}.`)
        )
      }
      const input = Either.getOrNull(toJson(given ?? {}))
      if (!isJsonObject(input)) return Promise.resolve(toMcpResult(errorResult("The arguments are nested too deeply.")))
      const rounding = roundingMarkedIn(input)
      if (rounding) return Promise.resolve(toMcpResult(errorResult(`The call did not run: ${rounding}.`)))
      const misfit = served.provider || served.inputOf ? undefined : misfitOf(input)
      if (misfit) return Promise.resolve(toMcpResult(errorResult(`InvalidInput: ${misfit}.`)))
      return new Promise((resolve) =>
        fork(callTool(served, input, request)).addObserver((exit) =>
          resolve(Exit.getOrElse(exit, () => toMcpResult(unknownOutcome("The call was stopped."))))
        )
      )
    }

    return () => {
      // An agent asks once for each step that needs approval.
      const server = new Server({ name, version }, { capabilities: { tools: {} }, inputRequired: { maxRounds: 1000 } })
      server.setRequestHandler("tools/list", () => ({ tools: all.map(({ listed }) => listed) }))
      server.setRequestHandler("tools/call", ({ params }, { mcpReq }) => {
        const declared: unknown = Object.entries(mcpReq.envelope ?? {}).find(
          ([key]) => key === CLIENT_CAPABILITIES_META_KEY
        )?.[1]
        return call(params.name, params.arguments, {
          ...mcpReq,
          canAsk: takesForms(declared ?? server.getClientCapabilities())
        })
      })
      return server
    }
  })
