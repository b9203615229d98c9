import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import type * as Scope from "effect/Scope"
import { mkdir, open, readFile } from "node:fs/promises"
import { dirname } from "node:path"
import { decode, encode, InvalidConfig, isProviderError, type ProviderError } from "../../domain/Errors.js"
import { CallPiece, type ModelInfo, ModelReply } from "../../domain/Model.js"
import { JsonText } from "../../domain/Json.js"
import { decodeShape } from "../../domain/Shape.js"
import { issuesOf, messageOf } from "../../domain/Text.js"
import { Fingerprint } from "../cache/Fingerprint.js"

/** An error's JSON form, less the two fields that quote what other programs said. */
const Failure = Schema.transform(
  Schema.Unknown,
  Schema.declare((value): value is ProviderError => isProviderError(value), { identifier: "a provider's error" }),
  { strict: false, decode, encode: (error) => ({ ...encode(error), body: undefined, cause: undefined }) }
)

const Delta = Schema.Union(
  Schema.TaggedStruct("TextDelta", { text: Schema.String, call: Schema.optional(CallPiece) }),
  Schema.TaggedStruct("ReasoningDelta", { text: Schema.String }),
  Schema.TaggedStruct("Restart", { error: Failure, delayMs: Schema.optional(Schema.Number) }),
  Schema.TaggedStruct("Notice", { message: Schema.String })
)

const rate = Schema.optional(Schema.NonNegative)

const Header = Schema.Struct({
  surefoot: Schema.Literal("recording"),
  version: Schema.Literal(1).pipe(Schema.annotations({ message: () => "is from another release of Surefoot" })),
  // Without the sunset: a recording goes on working after its model is retired.
  model: Schema.Struct({
    provider: Schema.String,
    id: Schema.String,
    contextWindow: Schema.optional(Schema.Positive),
    price: Schema.optional(
      Schema.Struct({ input: Schema.NonNegative, output: Schema.NonNegative, cached: rate, cacheWrite: rate })
    ),
    nativeOutput: Schema.optional(Schema.Literal("always", "without-tools"))
  })
})

const Exchange = Schema.Struct({
  request: Fingerprint,
  chunks: Schema.Array(Schema.Array(Delta)),
  outcome: Schema.Union(
    Schema.TaggedStruct("Reply", { reply: ModelReply }),
    Schema.TaggedStruct("Failure", { error: Failure })
  )
})
/** One request's digest, what was emitted for it, and how it ended. */
export type Exchange = typeof Exchange.Type

const badFile = (message: string, cause?: unknown): InvalidConfig =>
  new InvalidConfig({ reason: "invalid", field: "file", message, cause })

const onFile = <A>(file: string, work: () => Promise<A>): Effect.Effect<A, InvalidConfig> =>
  Effect.tryPromise({
    try: work,
    catch: (cause) => badFile(`The recording ${file} cannot be used: ${messageOf(cause)}`, cause)
  })

export const readRecording = (
  file: string
): Effect.Effect<{ readonly model: ModelInfo; readonly exchanges: ReadonlyArray<Exchange> }, InvalidConfig> =>
  Effect.gen(function* () {
    const lines = (yield* onFile(file, () => readFile(file, "utf8")))
      .split("\n")
      .map((text, index) => ({ text: text.trim(), number: index + 1 }))
    const [head = { text: "", number: 1 }, ...rest] = lines.filter(({ text }) => text !== "")
    const parse = <A, I>(schema: Schema.Schema<A, I>, line: typeof head) =>
      Effect.mapError(Effect.flatMap(decodeShape(JsonText)(line.text), decodeShape(schema)), (cause) =>
        badFile(`${file}:${line.number} is not part of a recording: ${issuesOf(cause)[0]}`, cause)
      )
    const { model } = yield* parse(Header, head)
    return { model, exchanges: yield* Effect.forEach(rest, (line) => parse(Exchange, line)) }
  })

/** Starts a recording in place of an earlier one, but of no other file. Gives the function that adds to it. */
export const startRecording = (
  file: string,
  model: ModelInfo
): Effect.Effect<(exchange: Exchange) => Effect.Effect<void, InvalidConfig>, InvalidConfig, Scope.Scope> =>
  Effect.gen(function* () {
    yield* onFile(file, () => mkdir(dirname(file), { recursive: true }))
    const handle = yield* Effect.acquireRelease(
      onFile(file, () => open(file, "a+")),
      (handle) => Effect.ignoreLogged(onFile(file, () => handle.close()))
    )
    const { buffer, bytesRead } = yield* onFile(file, () => handle.read(Buffer.alloc(256), 0, 256, 0))
    if (!/^\s*(\{\s*"surefoot":\s*"recording"|$)/.test(buffer.toString("utf8", 0, bytesRead))) {
      return yield* badFile(`${file} exists and is not a recording, so it was left as it is.`)
    }
    const writing = yield* Effect.makeSemaphore(1)
    const write = <A, I>(schema: Schema.Schema<A, I>, value: A) =>
      Schema.encode(Schema.parseJson(schema))(value).pipe(
        Effect.mapError((cause) => badFile(`${file} cannot hold this: ${issuesOf(cause)[0]}`, cause)),
        Effect.flatMap((line) => writing.withPermits(1)(onFile(file, () => handle.appendFile(`${line}\n`)))),
        Effect.uninterruptible
      )
    yield* onFile(file, () => handle.truncate())
    yield* write(Header, { surefoot: "recording", version: 1, model })
    return (exchange: Exchange) => write(Exchange, exchange)
  })
