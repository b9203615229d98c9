import * as Arr from "effect/Array"
import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import * as Predicate from "effect/Predicate"
import { isProviderError, isSurefootError, MemoryFailed } from "../../domain/Errors.js"
import { excerpt, messageOf } from "../../domain/Text.js"
import type { EmbedderService } from "../Embedder.js"

/** The most that pgvector holds. */
const maxWidth = 16_000

export const batchSize = 64

/** The vector at length 1, or what is wrong with it. One that has that length already keeps its bits. */
export const unit = (given: ArrayLike<number> | undefined): Either.Either<Float32Array, string> => {
  const width = given?.length ?? 0
  if (given === undefined || !(width >= 1 && width <= maxWidth)) {
    return Either.left(`has ${width} numbers, and must have 1 to ${maxWidth}`)
  }
  let squares = 0
  for (let index = 0; index < width; index++) {
    const value = given[index]
    squares += typeof value === "number" ? value * value : NaN
  }
  if (!Number.isFinite(squares)) return Either.left("holds something that is not a finite number")
  if (squares === 0) return Either.left("is all zeros")
  const length = Math.abs(squares - 1) < 1e-6 ? 1 : Math.sqrt(squares)
  const vector = new Float32Array(width)
  for (let index = 0; index < width; index++) vector[index] = (given[index] ?? 0) / length
  return Either.right(vector)
}

export const bytesOf = (vector: Float32Array): Buffer =>
  Buffer.from(vector.buffer, vector.byteOffset, vector.byteLength)

/** It copies, since the bytes may not be aligned. */
export const floatsOf = (bytes: Uint8Array): Float32Array => new Float32Array(new Uint8Array(bytes).buffer)

const failed = ({ id }: EmbedderService, cause: unknown) =>
  new MemoryFailed({
    reason: isProviderError(cause) && cause._tag === "ContextOverflow" ? "too-large" : "embedder",
    message: `The embedder ${id} failed: ${excerpt(messageOf(cause))}`,
    ...(isSurefootError(cause) && { retryable: cause.retryable }),
    cause
  })

/** Embeds any number of texts, and checks a user's own embedder like any server. */
export const embed = (
  embedder: EmbedderService,
  texts: ReadonlyArray<string>,
  purpose: "fact" | "query"
): Effect.Effect<ReadonlyArray<Float32Array>, MemoryFailed> => {
  const wrong = (what: string) =>
    new MemoryFailed({ reason: "embedding", message: `The embedder ${embedder.id} ${what}.` })
  return Effect.forEach(Arr.chunksOf(texts, batchSize), (batch) =>
    Effect.gen(function* () {
      const vectors = yield* Effect.mapError(embedder.embed(batch, purpose), (cause) => failed(embedder, cause))
      if (!Predicate.isObject(vectors) || vectors.length !== batch.length) {
        return yield* wrong(`did not give one vector for each of ${batch.length} texts`)
      }
      return yield* Either.mapLeft(Either.all(Array.from(vectors, unit)), (why) => wrong(`gave a vector that ${why}`))
    })
  ).pipe(Effect.map(Arr.flatten))
}
