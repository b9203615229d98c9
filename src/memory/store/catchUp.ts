import * as Effect from "effect/Effect"
import { InvalidConfig, MemoryFailed } from "../../domain/Errors.js"
import type { DatabaseError, DatabaseService } from "../../stores/Database.js"
import type { EmbedderService } from "../Embedder.js"
import { change, type ScopeRow, type FactRow } from "./LockedScope.js"
import { batchSize, embed } from "./vectors.js"

type Waiting = FactRow & { readonly name: string }

const embedBatch = (
  database: DatabaseService,
  embedder: EmbedderService,
  facts: ReadonlyArray<Waiting>
): Effect.Effect<void, MemoryFailed | DatabaseError> =>
  Effect.gen(function* () {
    const vectors = yield* embed(
      embedder,
      facts.map(({ text }) => text),
      "fact"
    )
    for (const name of new Set(facts.map(({ name }) => name))) {
      const own = vectors.flatMap((vector, index) => {
        const fact = facts[index]
        return fact?.name === name ? [[fact.number, vector] as const] : []
      })
      yield* change(database, name, (locked) => locked.embed(embedder.id, new Map(own)))
    }
  }).pipe(
    // One fact may be to blame, and its owner needs to know which.
    Effect.catchTag("MemoryFailed", (error) => {
      const [only] = facts
      if (error.retryable || only === undefined) return error
      if (facts.length > 1) return Effect.forEach(facts, (fact) => embedBatch(database, embedder, [fact]))
      const { reason, retryable, cause } = error
      const message = `The fact ${only.id} of ${only.name} was not embedded. ${error.message}`
      return new MemoryFailed({ reason, retryable, message, cause })
    })
  )

/** Gives every fact a vector from this embedder. Each batch commits, so after a crash it goes on where it stopped. */
export const catchUp = (
  database: DatabaseService,
  embedder: EmbedderService,
  reembed: boolean
): Effect.Effect<void, InvalidConfig | MemoryFailed | DatabaseError> =>
  Effect.gen(function* () {
    const foreign = yield* database.query<ScopeRow>("SELECT * FROM surefoot_memory_scopes WHERE embedder <> ?", [
      embedder.id
    ])
    if (foreign[0] !== undefined && !reembed) {
      return yield* new InvalidConfig({
        reason: "invalid",
        field: "embedder",
        message: `The memory was embedded by ${foreign[0].embedder}, whose vectors cannot be compared with those of ${embedder.id}.`,
        remedy: "Use that embedder, or give Memory.layer `reembed: true` to embed every fact again."
      })
    }
    // A wrong key or model must not cost the vectors that there are.
    if (foreign.length > 0) yield* embed(embedder, ["test"], "fact")
    for (const { name } of foreign) {
      yield* change(database, name, (locked) =>
        locked.head.embedder === embedder.id ? Effect.void : locked.dropVectors
      )
    }
    while (true) {
      const facts = yield* database.query<Waiting>(
        `SELECT facts.number, id, text, name FROM surefoot_memory_facts AS facts
         JOIN surefoot_memory_scopes AS scopes ON scopes.number = scope
         WHERE embedded = 0 ORDER BY facts.number LIMIT ${batchSize}`
      )
      if (facts.length === 0) return
      yield* embedBatch(database, embedder, facts)
    }
  })
