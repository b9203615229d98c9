import * as Effect from "effect/Effect"
import { Fold, loadLatest, type State } from "../../run/hosted.js"
import { Store, type StoreService } from "../../services/Store.js"
import type { DatabaseError, DatabaseService } from "../../stores/Database.js"
import * as Drafts from "./Drafts.js"

// `Session.cancel` and `Session.remove` settle nothing, so only a draft's session says whether the draft still counts.

export const stateOf = (store: StoreService, session: string): Effect.Effect<State, DatabaseError> =>
  loadLatest(session).pipe(
    Effect.provideService(Store, store),
    Effect.catchTag("NoSuchSession", () => Effect.succeed(new Fold(session).state))
  )

/** A crashed turn that a new prompt closed is recorded as cancelled too, but its changes go on. */
const wasCancelled = (draft: Drafts.DraftRow, { cancelled }: State): boolean => cancelled.get(draft.turn ?? 0) === false

/** Whether the session with this state must start without the draft. */
export const isVoid = (draft: Drafts.DraftRow, state: State): boolean =>
  draft.nonce !== state.nonce || wasCancelled(draft, state)

/** Whether a session's draft was discarded with a cancelled turn. A removed session's draft is kept. */
export const isThrownAway = (
  db: DatabaseService,
  store: StoreService,
  id: number,
  session: string
): Effect.Effect<boolean, DatabaseError> =>
  Effect.gen(function* () {
    const draft = yield* Drafts.rowOf(db, id, session)
    if (draft === undefined) return false
    const state = yield* stateOf(store, session)
    return draft.nonce === state.nonce && wasCancelled(draft, state)
  })

/** The drafts that are neither committed nor thrown away. */
export const openDrafts = (
  db: DatabaseService,
  store: StoreService,
  id: number
): Effect.Effect<ReadonlyArray<Drafts.Draft>, DatabaseError> =>
  Effect.flatMap(Drafts.list(db, id), (all) =>
    Effect.filter(all, ({ session }) => isThrownAway(db, store, id, session), { negate: true })
  )
