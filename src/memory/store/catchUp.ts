import * as Effect from "effect/Effect"
import { InvalidConfig, type MemoryFailed } from "../../domain/Errors.js"
import type { DatabaseError, DatabaseService } from "../../stores/Database.js"
import type { EmbedderService } from "../Embedder.js"
import type { Range } from "./dialects.js"
import { change, type ScopeRow, type FactRow } from "./LockedScope.js"
import { batchSize, embed, isOutage } from "./vectors.js"

type Waiting = FactRow & { readonly name: string }

/** Gives vectors to facts that have none, such as those that were stored during an outage. */
export interface Backlog {
  /** Embeds one batch of a range's facts, and says whether it had any. It fails only in an outage, or to store. */
  readonly embedSome: (range: Range) => Effect.Effect<boolean, MemoryFailed | DatabaseError>
}

export const backlogOf = (database: DatabaseService, embedder: EmbedderService): Backlog => {
  /** One fact that cannot be embedded must neither stop the others nor be paid for again and again. */
  const refused = new Set<number>()

  const embedBatch = (facts: ReadonlyArray<Waiting>): Effect.Effect<void, MemoryFailed | DatabaseError> =>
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
      Effect.catchTag("MemoryFailed", (error) => {
        const [only] = facts
        if (isOutage(error) || only === undefined) return error
        // An embedder that takes no text at all has a wrong key or model, and no fact is to blame.
        const blamed: Effect.Effect<unknown, MemoryFailed | DatabaseError> =
          facts.length > 1
            ? Effect.forEach(facts, (fact) => embedBatch([fact]))
            : Effect.suspend(() => {
                refused.add(only.number)
                return Effect.logWarning(`The fact ${only.id} of ${only.name} was not embedded. ${error.message}`)
              })
        return Effect.asVoid(
          error.reason === "embedder" ? Effect.zipRight(embed(embedder, ["test"], "fact"), blamed) : blamed
        )
      })
    )

  return {
    embedSome: (range) =>
      Effect.gen(function* () {
        const facts = yield* database.query<Waiting>(
          `SELECT facts.number, id, text, name FROM surefoot_memory_facts AS facts
           JOIN surefoot_memory_scopes AS scopes ON scopes.number = scope
           WHERE embedded = 0 AND facts.number BETWEEN ? AND ? ORDER BY facts.number LIMIT ?`,
          [...range, batchSize + refused.size]
        )
        const batch = facts.filter(({ number }) => !refused.has(number)).slice(0, batchSize)
        if (batch.length > 0) yield* embedBatch(batch)
        return batch.length > 0
      })
  }
}

/** Gives every fact a vector from this embedder. Each batch commits, so after a crash it goes on where it stopped. */
export const catchUp = (
  database: DatabaseService,
  embedder: EmbedderService,
  backlog: Backlog,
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
    yield* Effect.repeat(backlog.embedSome([0, Number.MAX_SAFE_INTEGER]), { while: (more) => more }).pipe(
      Effect.catchTag("MemoryFailed", ({ message }) =>
        Effect.logWarning(`Some facts are found by their words alone for now. ${message}`)
      )
    )
  })
