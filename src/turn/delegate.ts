import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import { isTurnError, type RunError, ToolFailure } from "../domain/Errors.js"
import type { RunEvent } from "../domain/Event.js"
import { canonicalJson } from "../domain/Json.js"
import type { Report } from "../domain/Report.js"
import type { Answer, InputRequest } from "../domain/Request.js"
import { Approver } from "../services/Approver.js"
import { Sandbox, type SandboxService } from "../services/Sandbox.js"
import type { Agent } from "../agent/Agent.js"
import { type Input, toContent } from "../agent/input.js"
import { prefixOf } from "../journal/children.js"
import { idempotencyKeyOf, memoOf, turnOf } from "../journal/State.js"
import type { Attempt, Halt } from "./Attempt.js"
import { blockedBy } from "./doubt.js"
import { outsideOnce } from "./pauses.js"
import type { Turn } from "./Turn.js"

/** How many levels of children a session may have below it. */
export const maxDepth = 8

/** How many children one turn may start. */
export const maxChildren = 1000

/** A child works in its parent's box, which the parent settles. */
const shared = (turn: Turn): SandboxService => ({
  workspace: () => turn.sandbox.workspace(turn.state.session),
  acquire: () => Effect.map(turn.box.acquire, (box) => ({ ...box, settle: () => Effect.void }))
})

/** Only the root asks the approver, so that each request is asked once, under the id that a resume would use. */
const forChild = (turn: Turn) => (context: Context.Context<never>) => {
  const services = new Map(context.unsafeMap)
  services.delete(Approver.key)
  if (services.get(Sandbox.key) === turn.sandbox) services.set(Sandbox.key, shared(turn))
  return Context.unsafeMake<never>(services)
}

const answersUnder = ({ state }: Turn, prefix: string): Record<string, Answer> =>
  Object.fromEntries(
    Array.from(state.answers).flatMap(([id, { answer }]) =>
      id.startsWith(prefix) ? [[id.slice(prefix.length), answer]] : []
    )
  )

/** The child's requests become the parent's, under ids that say where they lead. */
const mirror = ({ turn, call, withdrawn }: Attempt, prefix: string, requests: ReadonlyArray<InputRequest>): Halt => {
  const mirrored = requests.map((one) => ({ ...one, request: prefix + one.request, call: prefix + one.call }))
  const open = Array.from(turn.state.requests.keys()).filter((id) => id.startsWith(prefix))
  withdrawn.push(...open.filter((id) => !mirrored.some(({ request }) => request === id)))
  return {
    requests: mirrored.filter(({ request }) => !open.includes(request)).map((request) => ({ request, holder: call.id }))
  }
}

export const delegate = <Output, E, R>(
  attempt: Attempt,
  agent: Agent<Output, E, R>,
  input: Input
): Effect.Effect<Report<Output>, E | RunError | ToolFailure, R> => {
  const { call, turn } = attempt
  const { state, ledger } = turn

  const follow = (session: string) => (events: ReadonlyArray<RunEvent>) =>
    Effect.suspend(() => {
      const end = events.findLast((event) => event._tag === "TurnEnded")?.report
      if (end !== undefined) ledger.stage([{ _tag: "ChildSpent", session, usage: end.usage, cost: end.cost }])
      const told = events.map(
        (event) => ({ _tag: "ToolProgress", call: call.id, name: call.name, progress: { session, event } }) as const
      )
      return ledger.tell?.(told) ?? Effect.void
    })

  const run = Effect.gen(function* () {
    yield* outsideOnce
    const content = yield* Effect.mapError(toContent(input), ({ message }) => new ToolFailure({ message }))
    const key = attempt.key("delegate", canonicalJson([agent.name, content]))
    const { children } = memoOf(call)
    const session = children.get(key) ?? `${idempotencyKeyOf(state, call.id)}-${children.size + 1}`
    if (!children.has(key)) {
      if (state.depth >= maxDepth || (turnOf(state).childSpending?.size ?? 0) >= maxChildren) {
        const message = `No more subagents: the limits are ${maxDepth} levels, and ${maxChildren} children in a turn.`
        return yield* new ToolFailure({ message })
      }
      if (!(yield* attempt.write([{ _tag: "Delegated", call: call.id, key, session }]))) return yield* attempt.halt()
    }

    const prefix = prefixOf(call.id, session)
    const start = {
      session,
      prompt: { input: content, key: "delegate", owner: state.owner },
      answers: answersUnder(turn, prefix),
      parent: { session: state.session, depth: state.depth + 1 },
      // A child that stopped inside a "once" call would leave that call in doubt.
      relay: call.once || call.parent !== undefined ? undefined : turn.relay
    }
    const child = Effect.mapInputContext(turn.launch(agent, start, follow(session)), forChild(turn))
    const result = yield* attempt.guarded(Effect.either(child))
    const error = Either.isLeft(result) && isTurnError(result.left) ? result.left : undefined
    if (error?._tag === "Suspended") return yield* attempt.halt(mirror(attempt, prefix, error.requests))
    if (error?._tag === "ResumeReplayBlocked") {
      const calls = error.calls.map((one) => ({ ...one, call: prefix + one.call }))
      return yield* attempt.halt({ error: blockedBy(state.session, calls) })
    }
    if (Either.isRight(result) || error?._tag === "TurnCancelled") mirror(attempt, prefix, [])
    return yield* error?._tag === "TurnCancelled"
      ? new ToolFailure({ message: `The agent ${agent.name} was cancelled.` })
      : result
  })
  // The turn machine is untyped inside: the agent's own types are those of its output, its tools and their services.
  return run as Effect.Effect<Report<Output>, E | RunError | ToolFailure, R>
}
