import { Effect, Layer, Schema } from "effect"
import Libsql from "libsql"
import { join } from "node:path"
import { Run } from "surefoot"
import * as Embedder from "surefoot/memory/Embedder"
import * as Memory from "surefoot/memory/Memory"
import * as Sqlite from "surefoot/stores/Sqlite"
import * as Bus from "surefoot/team/Bus"
import * as StoredWorkspaces from "surefoot/workspace/StoredWorkspaces"
import { fails, gives, limit } from "../Row.js"
import { directoryWith, onSqlite, plain, scripted, serving, text, times } from "../scene.js"

export const stores = {
  title: "Stores",
  about: "See [stores](stores.md).",
  rows: [
    limit(
      "SQLite: the wait for another writer",
      "10 seconds",
      fails("StoreUnavailable locked"),
      function* (_, options) {
        const path = join(yield* directoryWith(), "store.db")
        const services = yield* Layer.build(Sqlite.layer({ path, ...options }))
        yield* Effect.acquireRelease(
          Effect.sync(() => new Libsql(path)),
          (other) => Effect.sync(() => other.close())
        ).pipe(Effect.tap((other) => other.exec("BEGIN IMMEDIATE")))
        yield* Run.prompt(plain, "Go").pipe(Effect.provide(services), scripted())
      },
      { option: "lockTimeout", lowered: 20, endless: true }
    )
  ]
}

const workspacesWith = (options = {}) => onSqlite(StoredWorkspaces.StoredWorkspaces, StoredWorkspaces.layer(options))

const created = (files, options = {}, name = "w") =>
  Effect.gen(function* () {
    return yield* (yield* workspacesWith(options)).create(name, { directory: yield* directoryWith(files) })
  })

const largestFile = 2 ** 26

export const storedWorkspaces = {
  title: "Stored workspaces",
  about:
    "The options are those of [`StoredWorkspaces.layer`](stored-workspaces.md). Past a limit nothing is stored, and a command that passes one\nfails the turn with `SandboxFailed` (sync).",
  rows: [
    limit("One file", "64 MiB", fails("LimitExceeded", /maxFileBytes/), (n) => created({ a: n }), {
      option: "maxFileBytes",
      slow: "at"
    }),
    limit("The option `maxFileBytes`", "128 MiB", fails("InvalidConfig invalid"), (n) =>
      workspacesWith({ maxFileBytes: n })
    ),
    limit(
      "The files of one version",
      "1 GiB",
      fails("LimitExceeded", /maxBytes/),
      (n, options) =>
        created(
          times(Math.ceil(n / largestFile), (index) => [`${index}`, Math.min(largestFile, n - index * largestFile)]),
          options
        ),
      { option: "maxBytes", lowered: 1000 }
    ),
    limit(
      "Its files, directories and links",
      "200,000",
      fails("LimitExceeded", /maxEntries/),
      (n, options) =>
        created(
          times(n, (index) => [`${index}`, ""]),
          options
        ),
      { option: "maxEntries", lowered: 10 }
    ),
    limit("A path", "1,024 bytes", gives("The file is skipped, and reported"), (n) =>
      Effect.map(created({ [`${text(199)}/`.repeat(5).padEnd(n, "x")]: "" }), ({ skipped }) => skipped.length === 1)
    ),
    limit("A workspace's name", "128 characters", fails("InvalidPath"), (n) => created({}, {}, text(n)))
  ]
}

const memoryWith = (options = {}, embedder = Layer.empty) =>
  onSqlite(Memory.Memory, Layer.provide(Memory.layer({ requireVectors: true, ...options }), embedder))
const using = (act) => Effect.flatMap(memoryWith(), act)
const ann = { user: "ann" }
const invalid = (words) => fails("MemoryFailed invalid", words)
let made = 0

// Copies of a text are one fact.
const facts = (count) => times(count, () => ({ text: `Fact ${made++}` }))

export const memory = {
  title: "Memory",
  about: "The options are those of [`Memory.layer`](memory.md).",
  rows: [
    limit(
      "Facts in a scope",
      "100,000",
      fails("StoreUnavailable full", undefined, "nothing is evicted"),
      function* (n, options) {
        const memory = yield* memoryWith(options)
        for (let left = n; left > 0; left -= 10_000) yield* memory.rememberAll(ann, facts(Math.min(left, 10_000)))
      },
      { option: "maxFacts", lowered: 10 }
    ),
    limit(
      "A fact",
      "16 KiB",
      fails("MemoryFailed too-large"),
      (n) => using((memory) => memory.remember(ann, { text: text(n) })),
      { option: "maxBytes" }
    ),
    limit("The option `maxBytes`", "256 KiB", fails("InvalidConfig invalid"), (n) => memoryWith({ maxBytes: n })),
    limit(
      "Entries in one `rememberAll`",
      "10,000",
      invalid(/to 10000/),
      (n) => using((memory) => memory.rememberAll(ann, facts(n))),
      { slow: "at" }
    ),
    limit("An entry's links", "64", invalid(/at most 64/), (n) =>
      using((memory) =>
        Effect.flatMap(memory.rememberAll(ann, facts(n)), (links) => memory.remember(ann, { text: "Hi", links }))
      )
    ),
    limit("An entry's key", "256 characters", invalid(/1 to 256/), (n) =>
      using((memory) => memory.remember(ann, { text: "Hi", key: text(n) }))
    ),
    limit("A note's name", "250 characters", invalid(/1 to 250/), (n) =>
      using((memory) => memory.mirror(ann, [{ name: text(n), text: "Hi" }]))
    ),
    limit("A scope's name", "2,000 bytes", invalid(/2,000 bytes/), (n) =>
      using((memory) => memory.remember({ user: text(n) }, { text: "Hi" }))
    ),
    limit("A query", "16 KiB", fails("MemoryFailed too-large"), (n) => using((memory) => memory.recall(ann, text(n)))),
    limit("A query's different words", "256", gives("Full-text search takes the first and last 128"), function* (n) {
      const memory = yield* memoryWith()
      yield* memory.remember(ann, { text: "word128" })
      return (yield* memory.recall(ann, times(n, (index) => `word${index}`).join(" "))).length === 0
    }),
    limit("The `limit` of `recall`, which is 10 unless given", "100", invalid(/to 100,/), (n) =>
      using((memory) => memory.recall(ann, "Hi", { limit: n }))
    ),
    limit("The `hops` of `recall`, which is 1 unless given", "3", invalid(/to 3,/), (n) =>
      using((memory) => memory.recall(ann, "Hi", { hops: n }))
    ),
    limit(
      "An embedder's reply",
      "32 MiB",
      fails("MemoryFailed embedder", /more than 33554432 /),
      function* (n) {
        const url = yield* serving((response) =>
          response.end(JSON.stringify({ data: [{ index: 0, embedding: [1] }] }).padEnd(n))
        )
        yield* (yield* memoryWith({}, Embedder.layer("compatible/e", { baseUrl: `${url}/v1`, retries: 0 }))).remember(
          ann,
          { text: "Hi" }
        )
      },
      { slow: "both" }
    ),
    limit("A vector", "16,000 numbers", fails("MemoryFailed embedding"), function* (n) {
      const embed = (texts) => Effect.succeed(texts.map(() => new Float32Array(n).fill(1)))
      yield* (yield* memoryWith({}, Layer.succeed(Embedder.Embedder, { id: "e", embed }))).remember(ann, { text: "Hi" })
    })
  ]
}

// Keys may be kept for longer than a timer can wait.
const busWith = (options = {}) => onSqlite(Bus.Bus, Bus.layer({ keepKeys: "90 days", ...options }))
const topic = Bus.topic("t", Schema.String)

export const bus = {
  title: "The bus",
  about: "The options are those of [`Bus.layer`](bus.md), and `timeout` is a request's.",
  rows: [
    limit(
      "A message, as JSON",
      "1 MiB",
      fails("BusFailed message"),
      (n) => Effect.flatMap(busWith(), (bus) => bus.publish(topic, text(n - 2))),
      { option: "maxBytes" }
    ),
    limit(
      "Messages kept for a topic's slowest group",
      "10,000",
      fails("BusFailed full", undefined, "nothing is evicted"),
      (n, options) => Effect.flatMap(busWith(options), (bus) => Effect.repeatN(bus.publish(topic, ""), n - 1)),
      { option: "backlog", lowered: 10 }
    ),
    limit("A topic's or a group's name, or a key", "256 characters", fails("BusFailed message"), (n) =>
      Effect.flatMap(busWith(), (bus) => bus.publish(topic, "", { key: text(n) }))
    ),
    limit(
      "The wait for a reply",
      "60 seconds",
      fails("BusFailed timeout"),
      () => Effect.flatMap(busWith(), (bus) => bus.request(Bus.endpoint("e", Schema.String, Schema.String), "")),
      { option: "timeout", wait: true }
    )
  ]
}
