import * as Effect from "effect/Effect"
import type { StoreCorrupt, StoreUnavailable } from "../domain/Errors.js"
import type { CallInDoubt } from "../domain/Request.js"
import type { Store } from "../services/Store.js"
import { abandonDoubts, turnEnded } from "./closing.js"
import { loadLatest } from "./fold.js"
import { childPrefix, isWithin } from "./ids.js"
import { callsInDoubt, type CallState, isClosed, openCalls, reportOf, type State } from "./State.js"
import { hold, type Writer } from "./Writer.js"

/** The child sessions that these calls have started. */
export const childrenOf = (calls: ReadonlyArray<CallState>): Array<string> =>
  calls.flatMap((call) => Array.from(call.memo?.children.values() ?? []))

/** The child sessions of a call, and of the calls that it made. */
export const childrenWithin = (state: State, call: CallState): Array<string> =>
  childrenOf(Array.from(state.calls.values()).filter(({ id }) => isWithin(id, call.id)))

/** A child's state, if it is stored. One that is no deeper than its parent is left out, so that a walk down always ends. */
export const loadChild = (
  parent: State,
  session: string
): Effect.Effect<State | undefined, StoreUnavailable | StoreCorrupt, Store> =>
  loadLatest(session).pipe(
    Effect.map((child) => (child.depth > parent.depth ? child : undefined)),
    Effect.catchTag("NoSuchSession", () => Effect.succeed(undefined))
  )

/** A session's state, and the families of the children that its open calls have. */
export interface Family {
  readonly state: State
  readonly children: ReadonlyArray<Family & { readonly call: string }>
}

export const loadFamily = Effect.fnUntraced(function* (
  state: State
): Effect.fn.Return<Family, StoreUnavailable | StoreCorrupt, Store> {
  const children: Array<Family["children"][number]> = []
  for (const call of openCalls(state)) {
    for (const session of childrenOf([call])) {
      const child = yield* loadChild(state, session)
      if (child !== undefined) children.push({ ...(yield* loadFamily(child)), call: call.id })
    }
  }
  return { state, children }
})

/** The calls in doubt in the children of a session that is not running, at any depth, under the parent's ids. */
export const doubtsIn = ({ children }: Family): Array<CallInDoubt> =>
  children.flatMap((child) =>
    [...callsInDoubt(child.state), ...doubtsIn(child)].map((doubt) => ({
      ...doubt,
      call: childPrefix(child.call, child.state.session) + doubt.call
    }))
  )

/** A session's state, and those of its children whose turns are open, at any depth. */
export const openIn = ({ state, children }: Family): Array<State> => [
  state,
  ...children.filter((child) => !isClosed(child.state)).flatMap(openIn)
]

export const doubtsBelow = (state: State): Effect.Effect<Array<CallInDoubt>, StoreUnavailable | StoreCorrupt, Store> =>
  Effect.map(loadFamily(state), doubtsIn)

/**
 * Fails the children that a parent's failure has cut short, which would otherwise look crashed. A resume of the parent
 * goes on with them. With `why`, their calls in doubt get an unknown outcome, as the parent's do.
 */
export const failChildren = (
  parent: Writer,
  children: ReadonlyArray<string>,
  error: unknown,
  why?: string
): Effect.Effect<void, never, Store> =>
  Effect.forEach(
    children,
    (session) =>
      Effect.gen(function* () {
        const child = yield* hold(session)
        if (child.state.turn.status !== "running") return
        yield* failChildren(child, childrenOf(openCalls(child.state)), error, why)
        yield* child.commit([...(why ? abandonDoubts(child.state, why) : []), turnEnded("failed", error)])
        const { usage, cost } = reportOf(child.state)
        parent.stage([{ _tag: "ChildSpent", session, usage, cost }])
      }).pipe(
        Effect.scoped,
        Effect.catchAll((error) => Effect.logWarning(`The child session ${session} could not be closed.`, error))
      ),
    { discard: true }
  )
