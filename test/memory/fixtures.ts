import { Context, Effect, Layer } from "effect"
import { createHash } from "node:crypto"
import { join } from "node:path"
import { Embedder } from "surefoot/memory/Embedder"
import * as Memory from "surefoot/memory/Memory"
import { Database } from "surefoot/stores/Database"
import * as Location from "surefoot/stores/Location"
import { scopedDirectory } from "../support/directory.js"

export const [ann, bob] = [{ user: "ann" }, { user: "bob" }]

export const freshPath = (name: string) => Effect.map(scopedDirectory, (directory) => join(directory, name))

const topics = [/cat|kitten|pet/i, /tea|coffee|drink/i, /car\b|bicycle|vehicle/i]

/** An axis for each topic, and one for texts that have none. */
export const byTopic = (text: string) => {
  const vector = topics.map((topic) => Number(topic.test(text)))
  return [...vector, Number(!vector.includes(1))]
}

/** An embedder that notes each text that it is given. */
export const embedderOf = (vectorOf = byTopic, id = "topics") => {
  const seen: Array<string> = []
  return { id, seen, embed: (texts) => Effect.sync(() => (seen.push(...texts), texts.map((text) => vectorOf(text)))) }
}

/** A memory on a connection of its own, as another process would have. */
export const open = (location, { embedder, ...options } = {}) => {
  const below = Layer.merge(Location.layer(location), embedder ? Layer.succeed(Embedder, embedder) : Layer.empty)
  return Effect.map(Layer.build(Layer.fresh(Layer.provideMerge(Memory.layer(options), below))), (context) => ({
    ...Context.get(context, Memory.Memory),
    context,
    query: Context.get(context, Database).query,
    texts: (scope, query, more?) =>
      Effect.map(Context.get(context, Memory.Memory).recall(scope, query, more), (facts) =>
        facts.map(({ text }) => text)
      )
  }))
}

/** An archive with a right checksum, whatever it holds. */
export const archiveOf = (records, header = {}) => {
  const text = [{ format: "surefoot", kind: "memory", version: 1, ...header }, ...records]
    .map((record) => `${typeof record === "string" ? record : JSON.stringify(record)}\n`)
    .join("")
  return `${text}${JSON.stringify({ sha256: createHash("sha256").update(text).digest("hex") })}\n`
}

export const base64 = (...numbers) => Buffer.from(Float32Array.from(numbers).buffer).toString("base64")
