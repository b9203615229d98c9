import * as Context from "effect/Context"
import type * as Effect from "effect/Effect"
import type { ProviderError } from "../domain/Errors.js"
import type { Message } from "../domain/Message.js"
import type { Cost, Usage } from "../domain/Usage.js"

/** What stands in for the start of a conversation, and what it cost to write. */
export interface Compaction {
  readonly text: string
  /** The model that wrote it, for reports of spending. */
  readonly model?: string | undefined
  readonly usage?: Usage | undefined
  readonly cost?: Cost | undefined
}

/** Summarises messages in about `target` tokens. */
export interface CompactorService {
  /** Summarises `messages` in about `target` tokens. */
  readonly compact: (messages: ReadonlyArray<Message>, target: number) => Effect.Effect<Compaction, ProviderError>
}

/** Writes the summary when a conversation outgrows its window. Optional: without one, the run's own model does. */
export class Compactor extends Context.Tag("surefoot/Compactor")<Compactor, CompactorService>() {}
