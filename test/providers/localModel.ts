import { ConfigProvider, Effect } from "effect"
import { createRequire } from "node:module"
import { join } from "node:path"
import { pathToFileURL } from "node:url"
import * as Local from "surefoot/providers/Local"
import { onTestFinished, vi } from "vitest"
import { scopedDirectory } from "../support/directory.js"
import { type Lines, writeTinyModel } from "../support/llama.js"

const libraryPath = () => createRequire(import.meta.url).resolve("node-llama-cpp")

export const installed = Effect.runSync(Effect.isSuccess(Effect.try(libraryPath)))

export const small = { device: "cpu", threads: 1, contextWindow: 2048 } as const

export const tiny = (lines?: Lines) =>
  Effect.map(scopedDirectory, (directory) => writeTinyModel(join(directory, "tiny.gguf"), lines))

export const using =
  (options: Local.Options) =>
  <A, E, R>(effect: Effect.Effect<A, E, R>) =>
    effect.pipe(
      Effect.provide(Local.layer({ ...small, ...options })),
      Effect.withConfigProvider(ConfigProvider.fromJson({}))
    )

/** No small model runs out of memory, so the native call beneath the library fails once in its place. */
export const failNextForwardPass = Effect.promise(async () => {
  const { LlamaChat } = await import(pathToFileURL(libraryPath()).href)
  const { generateResponse } = LlamaChat.prototype
  const spy = vi.spyOn(LlamaChat.prototype, "generateResponse").mockImplementationOnce(function (...given) {
    const native = this.sequence.context._ctx
    const decodeBatch = () => (delete native.decodeBatch, Promise.reject(new Error("Eval has failed")))
    Object.defineProperty(native, "decodeBatch", { value: decodeBatch, configurable: true })
    return generateResponse.apply(this, given)
  })
  onTestFinished(() => spy.mockRestore())
})
