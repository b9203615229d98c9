import * as Effect from "effect/Effect"
import type { InvalidInput } from "../domain/Errors.js"
import { readAiSdk } from "./history/aiSdk.js"
import { convert, type Converted } from "./history/Draft.js"
import { readOpenAi } from "./history/openAi.js"

export type { Converted }

/** Converts the messages of OpenAI's Chat Completions, or the items of its Responses API. */
export const fromOpenAi = (messages: ReadonlyArray<unknown>): Effect.Effect<Converted, InvalidInput> =>
  Effect.suspend(() => convert(messages, readOpenAi))

/** Converts the `ModelMessage`s or the `UIMessage`s of AI SDK 5 or later. */
export const fromAiSdk = (messages: ReadonlyArray<unknown>): Effect.Effect<Converted, InvalidInput> =>
  Effect.suspend(() => convert(messages, readAiSdk))
