import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import { readFile } from "node:fs/promises"
import { InvalidConfig, ToolFailure } from "../domain/Errors.js"
import { parseJson } from "../domain/Json.js"
import { invalidSetting } from "../domain/Settings.js"
import { headAndTail, messageOf } from "../domain/Text.js"
import { type AnySchema, codecOf, type Issues } from "../schema/Codec.js"
import type * as Tool from "../agent/Tool.js"
import type { Engine, Module } from "./wasm/Engine.js"
import * as Guest from "./wasm/Guest.js"
import { type Bounds, boundsOf, type Limits, stoppedAt } from "./wasm/Limits.js"
import { meter } from "./wasm/meter.js"
import { wasi } from "./wasm/wasi.js"

declare const WebAssembly: Engine

/** `fuel` is 2,000 million by default. */
export interface Options extends Limits {
  readonly name: string
  readonly description: string
  /** A WASI preview 1 command: its bytes, or the path or `file:` URL of them. */
  readonly module: Uint8Array | string | URL
  /** The module reads the input as JSON from its standard input. */
  readonly input: AnySchema
  /** With it, the module's standard output must be JSON that fits. Without it, that is the result, as text. */
  readonly output?: AnySchema | undefined
  readonly approval?: boolean | undefined
}

const attempt = <A>(what: string, work: () => Promise<A>) =>
  Effect.tryPromise({
    try: work,
    catch: (cause) =>
      new InvalidConfig({ reason: "invalid", field: "module", message: `module ${what}: ${messageOf(cause)}`, cause })
  })

const load = (source: Options["module"], bounds: Bounds): Effect.Effect<Module, InvalidConfig> =>
  Effect.gen(function* () {
    const bytes = source instanceof Uint8Array ? source : yield* attempt("cannot be read", () => readFile(source))
    const module = yield* attempt("does not compile", () => WebAssembly.compile(bytes))
    for (const { module: from, name, kind } of WebAssembly.Module.imports(module)) {
      if (from === "wasi_snapshot_preview1" && kind === "function") continue
      return yield* invalidSetting(
        "module",
        `may import only WASI preview 1 functions, not the ${kind} ${from}.${name}`
      )
    }
    const exported = WebAssembly.Module.exports(module).map(({ kind, name }) => `${kind} ${name}`)
    const lacking = ["function _start", "memory memory"].find((needed) => !exported.includes(needed))
    if (lacking) return yield* invalidSetting("module", `must be a WASI command, and exports no ${lacking}`)
    const metered = yield* Either.mapLeft(meter(bytes, bounds), (why) => invalidSetting("module", why))
    return yield* attempt("cannot be given limits", () => WebAssembly.compile(metered))
  })

const codecFor = (field: string, schema: AnySchema) =>
  Effect.mapError(codecOf(schema), (why) => invalidSetting(field, `cannot be used: ${why}`))

const misfit = (what: string) => (issues: Issues) =>
  new ToolFailure({ message: `The module's ${what} does not fit its schema: ${issues.join("; ")}.` })

/**
 * A tool from your own WebAssembly module. Each call runs a new instance, in a worker, with no files, variables or
 * network. A trap, an exit code other than zero and a limit are error results.
 */
export const make = (options: Options): Effect.Effect<Tool.Tool, InvalidConfig> =>
  Effect.gen(function* () {
    const { name, description, input, output, approval } = options
    const bounds = yield* boundsOf(options, 2_000_000_000)
    const inputCodec = yield* codecFor("input", input)
    const outputCodec = output && (yield* codecFor("output", output))
    const module = yield* load(options.module, bounds)

    const run = (given: unknown) =>
      Effect.gen(function* () {
        const json = yield* Effect.mapError(inputCodec.encode(given), misfit("input"))
        const guest = yield* Guest.start(wasi, { module, input: JSON.stringify(json), bounds }, bounds.millis)
        const stop = yield* guest.resume([])
        if (stop._tag !== "Done") {
          const why =
            stop._tag === "Limit" ? stoppedAt(stop.limit, bounds) : `The module failed: ${"text" in stop && stop.text}`
          return yield* new ToolFailure({ message: `${why}\n${headAndTail(guest.log(), 8000)}`.trimEnd() })
        }
        if (outputCodec === undefined) return stop.text
        const parsed = Either.mapLeft(parseJson(stop.text), (why) => [why])
        return yield* Effect.mapError(Effect.flatMap(parsed, outputCodec.decode), misfit("output"))
      }).pipe(Effect.scoped)

    return Object.freeze({ name, description, input, output, approval, sideEffect: "none", run })
  })
