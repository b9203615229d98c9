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

/** No model's limit is shorter than this many characters. */
const shortEnough = 256

/** Servers word their limits in many ways, so only a provider's error that is known to be something else is taken for that. */
const mayBeSize = (cause: unknown): boolean =>
  !isProviderError(cause) || cause._tag === "ContextOverflow" || cause._tag === "RequestRejected"

const cutTo = (text: string, length: number): string =>
  text.length <= length ? text : text.slice(0, length).toWellFormed()

/** Embeds any number of texts, and checks a user's own embedder like any server. What it refuses is halved. */
export const embed = (
  embedder: EmbedderService,
  texts: ReadonlyArray<string>,
  purpose: "fact" | "query"
): Effect.Effect<ReadonlyArray<Float32Array>, MemoryFailed> => {
  const wrong = (what: string) =>
    new MemoryFailed({ reason: "embedding", message: `The embedder ${embedder.id} ${what}.` })
  const inBatches = (
    all: ReadonlyArray<string>,
    size: number
  ): Effect.Effect<ReadonlyArray<Float32Array>, MemoryFailed> =>
    Effect.map(Effect.forEach(Arr.chunksOf(all, size), one), Arr.flatten)
  const one = (batch: ReadonlyArray<string>): Effect.Effect<ReadonlyArray<Float32Array>, MemoryFailed> =>
    Effect.matchEffect(embedder.embed(batch, purpose), {
      onFailure: (cause) => {
        const [text = ""] = batch
        if (mayBeSize(cause) && batch.length > 1) return inBatches(batch, Math.ceil(batch.length / 2))
        return mayBeSize(cause) && text.length > shortEnough
          ? one([cutTo(text, text.length >> 1)])
          : failed(embedder, cause)
      },
      onSuccess: (vectors) =>
        !Predicate.isObject(vectors) || vectors.length !== batch.length
          ? wrong(`did not give one vector for each of ${batch.length} texts`)
          : Either.mapLeft(Either.all(Array.from(vectors, unit)), (why) => wrong(`gave a vector that ${why}`))
    })
  return inBatches(
    texts.map((text) => cutTo(text, embedder.maxLength ?? Infinity)),
    embedder.batchSize ?? batchSize
  )
}

/** Whether the embedder is only out of reach for now. */
export const isOutage = (error: {
  readonly _tag: string
  readonly reason?: string
  readonly retryable: boolean
}): boolean => error._tag === "MemoryFailed" && error.reason === "embedder" && error.retryable
