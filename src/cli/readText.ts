import * as Effect from "effect/Effect"
import { readAtMost } from "../domain/BoundedBuffer.js"
import { InvalidInput } from "../domain/Errors.js"
import { messageOf } from "../domain/Text.js"

/** All of a file or a pipe as text. It stops reading at the limit, so an endless input is refused quickly. */
export const readText = (
  name: string,
  maxMiB: number,
  open: () => AsyncIterable<Uint8Array>
): Effect.Effect<string, InvalidInput> =>
  Effect.gen(function* () {
    const unreadable = (cause: unknown) =>
      new InvalidInput({ reason: "content", message: `${name} cannot be read: ${messageOf(cause)}.`, cause })
    const bytes = yield* Effect.tryPromise({ try: () => readAtMost(open(), maxMiB * 2 ** 20), catch: unreadable })
    if (bytes === undefined) {
      return yield* new InvalidInput({ reason: "too-large", message: `${name} is larger than ${maxMiB} MiB.` })
    }
    return yield* Effect.try({ try: () => new TextDecoder("utf-8", { fatal: true }).decode(bytes), catch: unreadable })
  })
