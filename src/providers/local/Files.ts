import * as Effect from "effect/Effect"
import { createHash } from "node:crypto"
import { createReadStream, existsSync } from "node:fs"
import { mkdir, readdir, rename, rm, stat } from "node:fs/promises"
import { homedir } from "node:os"
import { join, resolve } from "node:path"
import { pipeline } from "node:stream/promises"
import { type InvalidConfig, ModelUnavailable, type ProviderError } from "../../domain/Errors.js"
import { invalidSetting } from "../../domain/Settings.js"
import { messageOf } from "../../domain/Text.js"
import { type Hub, hubFor, linkOf, partName, partsOf, type Remote, remoteIn, variable } from "./Hub.js"
import type { DownloadOptions } from "./Options.js"
import { transfer } from "./Transfer.js"

export const notLoaded = (model: string, why: string, cause?: unknown): ModelUnavailable =>
  new ModelUnavailable({ reason: "load", message: `${model} could not be loaded: ${why}`, cause })

const onDisk = <A>(model: string, work: (signal: AbortSignal) => Promise<A>): Effect.Effect<A, ModelUnavailable> =>
  Effect.tryPromise({ try: work, catch: (cause) => notLoaded(model, messageOf(cause), cause) })

const verify = (model: string, path: string, expected: string): Effect.Effect<void, ModelUnavailable> =>
  Effect.gen(function* () {
    const hash = createHash("sha256").setEncoding("hex")
    yield* onDisk(model, (signal) => pipeline(createReadStream(path), hash, { signal }))
    const found = String(hash.read())
    if (found !== expected.toLowerCase()) return yield* notLoaded(model, `its SHA-256 is ${found}, not ${expected}.`)
  })

/** Two layers that want the same model must not write the same partial file. */
const oneAtATime = Effect.unsafeMakeSemaphore(1).withPermits(1)

interface ModelSource {
  readonly model: string
  readonly sha256?: string | undefined
}

/** A folder takes its final name only when all of it is verified, so one that exists is used without the network. */
const download = (hub: Hub, remote: Remote, source: ModelSource, folder: string, options: DownloadOptions) =>
  Effect.gen(function* () {
    if (existsSync(folder)) return
    const { model } = source
    const parts = yield* partsOf(hub, remote)
    const partial = `${folder}.partial`
    yield* onDisk(model, () => mkdir(partial, { recursive: true }))
    for (const [index, url] of parts.entries()) {
      const link = yield* linkOf(hub, url)
      const sha256 = (index === 0 ? source.sha256 : undefined) ?? link.sha256
      if (sha256 === undefined) return yield* notLoaded(model, "the hub states no checksum for it, so give its sha256.")
      const path = join(partial, parts.length > 1 ? partName("model", index, parts.length) : "model.gguf")
      yield* transfer(
        hub,
        link,
        path,
        (work) => onDisk(model, work),
        (bytes, totalBytes) => options.onProgress?.({ model, part: index + 1, parts: parts.length, bytes, totalBytes })
      )
      yield* Effect.tapError(verify(model, path, sha256), () => onDisk(model, () => rm(path, { force: true })))
    }
    yield* onDisk(model, () => rename(partial, folder))
  })

/** Checks how a model is named, and gives what makes it a verified file on this machine. */
export const locate = (
  prefix: string,
  source: ModelSource,
  options: DownloadOptions = {}
): Effect.Effect<Effect.Effect<string, ProviderError>, InvalidConfig> =>
  Effect.gen(function* () {
    const { model, sha256 } = source
    const remote = remoteIn(model)
    if (remote === undefined) {
      const path = resolve(model)
      const found = yield* Effect.orElseSucceed(
        onDisk(model, () => stat(path)),
        () => undefined
      )
      if (found ? !found.isFile() : /^[a-z]{2,}:/i.test(model)) {
        return yield* invalidSetting(
          `${prefix}model`,
          "must be a GGUF file's path, hf:user/repo/file.gguf or hf:user/repo:TAG"
        )
      }
      return Effect.as(sha256 ? verify(model, path, sha256) : Effect.void, path)
    }
    const hub = yield* hubFor(model, options)
    const cache = (yield* variable("XDG_CACHE_HOME")) ?? join(homedir(), ".cache")
    const directory = options.directory ?? join(cache, "surefoot", "models")
    yield* Effect.tryPromise({
      try: () => mkdir(directory, { recursive: true }),
      catch: (cause) => invalidSetting("download.directory", `cannot be made: ${messageOf(cause)}`)
    })
    const key = createHash("sha256").update([hub.url, model, sha256?.toLowerCase()].join()).digest("hex")
    const folder = resolve(directory, `${remote.repository.replace("/", "--")}-${key.slice(0, 16)}`)
    return oneAtATime(download(hub, remote, source, folder, options)).pipe(
      Effect.zipRight(onDisk(model, () => readdir(folder))),
      Effect.map((names) =>
        join(folder, names.find((name) => /^model(-00001-of-\d+)?\.gguf$/.test(name)) ?? "model.gguf")
      )
    )
  })
