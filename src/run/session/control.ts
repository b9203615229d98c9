import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import {
  type EmptyPrompt,
  InvalidInput,
  InvalidState,
  NoSuchSession,
  type SessionBusy,
  type StoreUnavailable
} from "../../domain/Errors.js"
import type { Control } from "../../domain/Fact.js"
import { type Json, toJson } from "../../domain/Json.js"
import { Store } from "../../services/Store.js"
import { checked, type Input, maxContent, Name, toContent, tooLarge } from "../../agent/input.js"
import { cancelChildren, cancel as cancelIn } from "../../journal/cancel.js"
import { prefixOf } from "../../journal/children.js"
import { childrenOf, endCall, familyOf } from "../../journal/closing.js"
import { hold } from "../../journal/Ledger.js"
import { doubtsOf, isClosed } from "../../journal/State.js"
import { load, type ReadError } from "./inspect.js"

export const checkName: (what: string, name: string) => Effect.Effect<string, InvalidInput> = (what, name) =>
  checked(Name, what, "options")(name)

const storable = (what: string, value: unknown): Effect.Effect<Json, InvalidInput> =>
  Effect.mapError(toJson(value), (why) => new InvalidInput({ reason: "content", message: `In ${what}, ${why}.` })).pipe(
    Effect.filterOrFail(
      (json) => JSON.stringify(json).length <= maxContent,
      () => tooLarge(`The size of ${what}`)
    )
  )

/**
 * Closes the open turn, from any process, and returns when the session is free for a new prompt. The model is told
 * which outcomes are unknown. Cancelling a closed turn changes nothing.
 */
export const cancel = (session: string): Effect.Effect<void, ReadError, Store> =>
  Effect.flatMap(Store, (store) => cancelIn(store, session))

/** Adds a message to the open turn at its next step. It is dropped if that turn is cancelled first. */
export const steer = (
  session: string,
  input: Input
): Effect.Effect<void, ReadError | EmptyPrompt | InvalidInput | InvalidState, Store> =>
  Effect.gen(function* () {
    const content = yield* toContent(input)
    const state = yield* load(session)
    if (isClosed(state)) {
      return yield* new InvalidState({ reason: "nothing-to-resume", message: `Session ${session} has no open turn.` })
    }
    yield* (yield* Store).post(session, { _tag: "Steer", input: content, turn: state.turns.length } satisfies Control)
  })

/** Sends a value to `call.waitFor`. It is kept until a call takes it, and makes a suspended session due. */
export const signal = (
  session: string,
  name: string,
  payload: Json = null
): Effect.Effect<void, NoSuchSession | StoreUnavailable | InvalidInput, Store> =>
  Effect.gen(function* () {
    yield* checkName("The signal's name", name)
    yield* (yield* Store).post(session, {
      _tag: "Signal",
      name,
      payload: yield* storable("the payload", payload)
    } satisfies Control)
  })

const Outcome = Schema.Union(
  Schema.Struct({ ran: Schema.Literal(true), output: Schema.Unknown }),
  Schema.Struct({ ran: Schema.Literal(false) })
)

/** What became of a call in doubt: it ran, and the model is shown `output`; or it did not, and a resume runs it. */
export type Outcome = { readonly ran: true; readonly output: Json } | { readonly ran: false }

const checkOutcome = checked(Outcome, "The outcome", "options")

/**
 * Says what became of a call in doubt. Once none is left, the turn can be resumed. An id that ends in `@name` stands
 * for that `call.once` alone: `output` is then its value, and the tool goes on from there.
 */
export const reconcile = (
  session: string,
  call: string,
  outcome: Outcome
): Effect.Effect<void, ReadError | SessionBusy | InvalidInput, Store> =>
  Effect.gen(function* () {
    yield* checkOutcome(outcome)
    const store = yield* Store
    const ledger = yield* hold(store, session)
    const { state } = ledger
    if (state.seq === 0) return yield* new NoSuchSession({ session, message: `There is no session ${session}.` })

    const [own = ""] = call.split(/[/@]/)
    const found = state.calls.get(own)
    const child = Array.from(found?.memo?.children.values() ?? []).find((id) => call.startsWith(prefixOf(own, id)))
    const reconciled = { _tag: "Reconciled", call } as const
    if (child !== undefined) {
      yield* reconcile(child, call.slice(prefixOf(own, child).length), outcome)
      return yield* ledger.record([reconciled])
    }
    const doubt = found && doubtsOf(found).find(({ id }) => id === call)
    if (doubt === undefined) {
      return yield* new InvalidInput({
        reason: "unknown-answer",
        message: `Session ${session} has no call ${call} in doubt.`,
        remedy: "Reconcile a call that ResumeReplayBlocked or Session.get lists."
      })
    }
    const { name } = doubt
    if (!outcome.ran) return yield* ledger.record([reconciled, { _tag: "CallReleased", call: own, name }])
    const output = yield* storable("the output", outcome.output)
    if (name !== undefined)
      return yield* ledger.record([reconciled, { _tag: "OnceEnded", call: own, name, value: output }])
    const children = childrenOf(familyOf(state, doubt.call))
    yield* ledger.record([reconciled, ...endCall(state, doubt.call, { output, isError: false })])
    yield* cancelChildren(store, children)
  }).pipe(Effect.scoped)

/** Deletes a session, and the child sessions that it started. */
export const remove = (session: string): Effect.Effect<void, NoSuchSession | SessionBusy | StoreUnavailable, Store> =>
  Effect.gen(function* () {
    const store = yield* Store
    yield* store.remove(session)
    while (true) {
      const { items } = yield* store.list({ parent: session }, { limit: 200 })
      if (items.length === 0) return
      for (const child of items) yield* Effect.catchTag(remove(child.session), "NoSuchSession", () => Effect.void)
    }
  })
