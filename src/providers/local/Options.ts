import type * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as ParseResult from "effect/ParseResult"
import type * as Redacted from "effect/Redacted"
import * as Schema from "effect/Schema"
import { optional } from "effect/Schema"
import type { InvalidConfig } from "../../domain/Errors.js"
import { invalidSetting } from "../../domain/Settings.js"

const count = (least: number, most = 2 ** 31 - 1) => optional(Schema.Int.pipe(Schema.between(least, most)))
const share = optional(Schema.Number.pipe(Schema.between(0, 1)))

export const Sampling = Schema.Struct({
  /** 0, the default, always takes the likeliest token. An agent's own temperature comes first. */
  temperature: optional(Schema.Finite.pipe(Schema.nonNegative())),
  topK: count(0),
  topP: share,
  minP: share,
  seed: count(0, 2 ** 32 - 1),
  repeatPenalty: optional(Schema.Finite.pipe(Schema.positive()))
})
/** How the next token is chosen. `providerOptions.local` takes the same fields. */
export type Sampling = typeof Sampling.Type

const source = {
  /** A path, `hf:user/repo/file.gguf` (with `#revision` if you like), or `hf:user/repo:QUANTIZATION`. */
  model: Schema.NonEmptyTrimmedString,
  /** The SHA-256 of the file, or of its first part. Without it, a download is checked against the one that the hub states. */
  sha256: optional(Schema.String.pipe(Schema.pattern(/^[\da-f]{64}$/i)))
}

const Settings = Schema.Struct({
  ...source,
  /** In tokens. The default is as much of the model's own as fits in memory, up to 32,768. */
  contextWindow: count(256),
  /** The default is the best that is installed. */
  device: optional(Schema.Literal("auto", "cpu", "cuda", "vulkan", "metal")),
  /** The default is as many as fit. */
  gpuLayers: count(0),
  threads: count(1, 1024),
  /** How many requests are worked on at once, each with a window of its own in memory. The default is 1. */
  concurrency: count(1, 256),
  sampling: optional(Sampling),
  /** A smaller model with the same vocabulary, which guesses ahead for this one. */
  draft: optional(Schema.Struct({ ...source, minTokens: count(0), maxTokens: count(1), minConfidence: share }))
})

/** How much of one of a model's files has arrived. */
export interface Progress {
  readonly model: string
  /** Counted from 1, up to `parts`. Most models are one file. */
  readonly part: number
  readonly parts: number
  readonly bytes: number
  readonly totalBytes: number
}

/** How a model that is named by repository is fetched. */
export interface DownloadOptions {
  /** The default is `surefoot/models` in `XDG_CACHE_HOME` or `~/.cache`. */
  readonly directory?: string | undefined
  /** The default is `HF_ENDPOINT`, or else Hugging Face. */
  readonly hubUrl?: string | undefined
  /** The default is `HF_TOKEN`. */
  readonly token?: Redacted.Redacted | undefined
  /** How long a download may go without a byte. The default is two minutes. */
  readonly stallTimeout?: Duration.DurationInput | undefined
  readonly onProgress?: ((progress: Progress) => Effect.Effect<void>) | undefined
}

/** Which model to run, and how. */
export interface Options extends Schema.Schema.Type<typeof Settings> {
  readonly download?: DownloadOptions | undefined
}

export const checkOptions = ({ download, ...settings }: Options): Effect.Effect<void, InvalidConfig> =>
  Effect.gen(function* () {
    const {
      device,
      draft,
      gpuLayers = 0
    } = yield* Effect.mapError(Schema.decodeUnknown(Settings, { onExcessProperty: "error" })(settings), (error) => {
      const [issue] = ParseResult.ArrayFormatter.formatErrorSync(error)
      return invalidSetting(issue?.path.join(".") ?? "options", `is wrong: ${issue?.message}`)
    })
    if (device === "cpu" && gpuLayers > 0) return yield* invalidSetting("gpuLayers", "must be 0 on the cpu device")
    if ((draft?.minTokens ?? 0) > (draft?.maxTokens ?? 16)) {
      return yield* invalidSetting("draft.minTokens", "must be at most draft.maxTokens, which is 16 by default")
    }
  })
