import { describe, expect, it } from "@effect/vitest"
import { Effect, Logger, Redacted, Schema } from "effect"
import { readFileSync, writeFileSync } from "node:fs"
import { join } from "node:path"
import { Agent, Errors, Run, Surefoot, Tool } from "surefoot"
import * as Model from "surefoot/providers/Model"
import * as Recording from "surefoot/providers/Recording"
import * as InMemory from "surefoot/stores/InMemory"
import { scopedDirectory } from "../support/directory.js"
import { scopedModelServer } from "../support/ModelServer.js"
import { ask, providerOf, says } from "./asking.js"

const scopedFile = Effect.map(scopedDirectory, (directory) => join(directory, "tapes", "a.jsonl"))
const counter = () => {
  let count = 0
  return providerOf(() => Effect.sync(() => says(String(++count))))
}
const texts = (...prompts: Array<string>) =>
  Effect.forEach(prompts, (prompt) => Effect.map(ask(prompt), ({ text }) => text))

describe("Recording", () => {
  it.scopedLive("a tool loop replays offline in a new session, and the file holds no key and no request", () =>
    Effect.gen(function* () {
      const file = yield* scopedFile
      const server = yield* scopedModelServer([
        { status: 503, body: { error: { message: "Busy for planted-key and planted-header" } } },
        { reasoning: "Look.", calls: [{ name: "look" }] },
        { text: ["Do", "ne."] }
      ])
      const look = Tool.make({
        name: "look",
        description: "Looks",
        input: Schema.Struct({}),
        run: () => Effect.succeed("planted-result")
      })
      const agent = Agent.make({ name: "agent", instructions: "planted-instructions", tools: [look] })
      const services = Surefoot.layer({ model: "ollama/unused", store: InMemory.layer })
      const live = Model.layer("compatible/test", {
        baseUrl: server.url,
        apiKey: Redacted.make("planted-key"),
        headers: { "x-team": "planted-header" },
        price: { input: 1, output: 2 },
        maxRetryDelay: 1
      })
      const turn = Run.prompt(agent, "planted-prompt")
      const recorded = yield* turn.pipe(Effect.provide(live.pipe(Recording.record(file))), Effect.provide(services))
      const replayed = yield* turn.pipe(Effect.provide(Recording.replay(file)), Effect.provide(services))
      expect(replayed).toEqual({ ...recorded, text: "Done.", session: expect.not.stringMatching(recorded.session) })
      expect(server.requests).toHaveLength(3)
      expect(readFileSync(file, "utf8")).not.toContain("planted")
    })
  )

  it.scoped("deltas and failures come back as they were, in their classes", () =>
    Effect.gen(function* () {
      const file = yield* scopedFile
      const error = new Errors.ProviderRateLimited({
        reason: "provider",
        retryAfterMs: 5,
        body: "planted",
        cause: "planted"
      })
      const provider = providerOf(({ step }, emit) =>
        step > 1
          ? error
          : Effect.as(
              emit([
                { _tag: "TextDelta", text: "a" },
                { _tag: "Restart", error }
              ]),
              says("b")
            )
      )
      const both = Effect.all([ask(), Effect.flip(ask("Again", { step: 2 }))])
      yield* Effect.provide(both, provider.pipe(Recording.record(file)))
      const [reply, failure] = yield* Effect.provide(both, Recording.replay(file))
      expect(reply).toMatchObject({
        text: "b",
        deltas: [{ text: "a" }, { error: expect.any(Errors.ProviderRateLimited) }]
      })
      expect(failure).toMatchObject({ _tag: "ProviderRateLimited", retryAfterMs: 5 })
      expect(readFileSync(file, "utf8")).not.toContain("planted")
    })
  )

  it.scoped("replies are found by request in any order, or by order for any request", () =>
    Effect.gen(function* () {
      const file = yield* scopedFile
      yield* Effect.provide(texts("old"), counter().pipe(Recording.record(file)))
      yield* Effect.provide(texts("a", "b", "a"), counter().pipe(Recording.record(file)))
      expect(yield* Effect.provide(texts("b", "a", "a", "a"), Recording.replay(file))).toEqual(["2", "1", "3", "3"])
      for (const [asked, part] of [
        [ask("old"), "messages"],
        [ask("a", { instructions: "New" }), "instructions"]
      ] as const) {
        const error = yield* Effect.flip(Effect.provide(asked, Recording.replay(file)))
        expect(error).toMatchObject({ _tag: "RequestRejected", message: expect.stringContaining(`has other ${part}.`) })
      }
      const inOrder = Effect.provide(Recording.replay(file, { match: "order" }))
      expect(yield* inOrder(texts("x", "y", "z"))).toEqual(["1", "2", "3"])
      expect((yield* Effect.flip(inOrder(texts("w", "x", "y", "z")))).message).toContain("holds only 3")
    })
  )

  it.scoped("a BOM, CRLF and blank lines change nothing, and a broken line is named", () =>
    Effect.gen(function* () {
      const file = yield* scopedFile
      const replayed = Effect.provide(texts("a"), Recording.replay(file))
      expect(yield* Effect.flip(replayed)).toMatchObject({ _tag: "InvalidConfig", field: "file" })
      yield* Effect.provide(texts("a"), counter().pipe(Recording.record(file)))
      const clean = readFileSync(file, "utf8")
      writeFileSync(file, `\uFEFF${clean.replaceAll("\n", "\r\n\r\n")}`)
      expect(yield* replayed).toEqual(["1"])
      writeFileSync(file, clean.slice(0, -9))
      expect((yield* Effect.flip(replayed)).message).toContain(`${file}:2`)
      writeFileSync(file, clean.replace('"version":1', '"version":2'))
      expect((yield* Effect.flip(replayed)).message).toContain("another release")
    })
  )

  it.scoped("a file that is not a recording is never overwritten", () =>
    Effect.gen(function* () {
      const file = join(yield* scopedDirectory, "notes.txt")
      writeFileSync(file, "mine")
      const error = yield* Effect.flip(Effect.provide(ask(), counter().pipe(Recording.record(file))))
      expect([error._tag, readFileSync(file, "utf8")]).toEqual(["InvalidConfig", "mine"])
    })
  )

  it.scoped("a reply that cannot be written is logged, and still returned", () =>
    Effect.gen(function* () {
      const logs: Array<string> = []
      const reply = yield* ask().pipe(
        Effect.provide(
          providerOf(() => Effect.succeed(says("ok", { cost: -1 }))).pipe(Recording.record(yield* scopedFile))
        ),
        Effect.provide(
          Logger.replace(
            Logger.defaultLogger,
            Logger.make(({ message }) => logs.push(String(message)))
          )
        )
      )
      expect([reply.text, logs]).toEqual(["ok", [expect.stringContaining("not recorded")]])
    })
  )
})
