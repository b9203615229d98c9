import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import { randomUUID } from "node:crypto"
import type * as Agent from "../../agent/Agent.js"
import { checked, type HistoryMessage, Name, toHistory } from "../../agent/input.js"
import type { InvalidInput, InvalidState, SessionBusy, StoreCorrupt, StoreUnavailable } from "../../domain/Errors.js"
import { type Fact, versionOf } from "../../domain/Fact.js"
import * as Writer from "../../journal/Writer.js"
import type { Store } from "../../services/Store.js"

/** The conversation that a new session begins with, its id, and whose it is. */
export interface CreateOptions {
  readonly history: ReadonlyArray<HistoryMessage>
  /** By default, a random one. */
  readonly session?: string | undefined
  readonly owner?: string | undefined
  readonly tenant?: string | undefined
}

const check = checked(
  Schema.Struct({
    agent: Name,
    history: Schema.Array(Schema.Object),
    session: Schema.optional(Name),
    owner: Schema.optional(Name),
    tenant: Schema.optional(Name)
  }),
  "An option",
  "options"
)

/** Stores an earlier conversation as a session of this agent, and gives its id. No model is asked. */
export const create = (
  agent: Agent.Any,
  options: CreateOptions
): Effect.Effect<string, InvalidInput | InvalidState | SessionBusy | StoreUnavailable | StoreCorrupt, Store> =>
  Effect.gen(function* () {
    const { session = randomUUID(), owner, tenant } = yield* check({ ...options, agent: agent.name })
    const history = yield* toHistory(options.history)
    const fact: Fact = { _tag: "SessionStarted", nonce: randomUUID(), agent: agent.name, owner, tenant, history }
    yield* Writer.create(session, [{ seq: 1, v: versionOf(fact), at: yield* Clock.currentTimeMillis, fact }])
    return session
  })
