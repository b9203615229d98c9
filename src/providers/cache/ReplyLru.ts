import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import { StoreCorrupt } from "../../domain/Errors.js"
import { ModelReply } from "../../domain/Model.js"
import { JsonText } from "../../domain/Json.js"
import { decodeShape } from "../../domain/Shape.js"
import { issuesOf } from "../../domain/Text.js"

/** The most characters of JSON that one kept reply may take. */
const maxReplyLength = 2 ** 20

const { content, finish, model } = ModelReply.fields

export const KeptReply = Schema.Struct({ content, finish, model }).pipe(
  Schema.filter((reply) => JSON.stringify(reply).length <= maxReplyLength || `is over ${maxReplyLength} characters`)
)
export type KeptReply = typeof KeptReply.Type

const Item = Schema.Struct({ key: Schema.String, storedAt: Schema.Finite, reply: KeptReply })
const Header = Schema.Struct({ surefoot: Schema.Literal("cache"), version: Schema.Int })
const Snapshot = Schema.Struct({ ...Header.fields, entries: Schema.Array(Item) })

const read = <A, I>(schema: Schema.Schema<A, I>, value: unknown): Effect.Effect<A, StoreCorrupt> =>
  Effect.mapError(
    decodeShape(schema)(value),
    (cause) =>
      new StoreCorrupt({
        reason: "format",
        message: `This is not a cache's snapshot: ${issuesOf(cause)[0]}`,
        remedy: "Restore what `snapshot` gave, or go on with an empty cache.",
        cause
      })
  )

/** Replies by key, the least recently used first. */
export class ReplyLru {
  private readonly items = new Map<string, typeof Item.Type>()

  constructor(
    private readonly capacity: number,
    private readonly ttlMillis: number
  ) {}

  get(key: string, now: number): KeptReply | undefined {
    const item = this.items.get(key)
    this.items.delete(key)
    if (item === undefined || !this.isFresh(item, now)) return undefined
    this.items.set(key, item)
    return item.reply
  }

  put(item: typeof Item.Type): void {
    this.items.delete(item.key)
    this.items.set(item.key, item)
    for (const oldest of this.items.keys()) {
      if (this.items.size <= this.capacity) break
      this.items.delete(oldest)
    }
  }

  remove(key: string): void {
    this.items.delete(key)
  }

  clear(): void {
    this.items.clear()
  }

  snapshot(now: number): string {
    const entries = [...this.items.values()].filter((item) => this.isFresh(item, now))
    return JSON.stringify({ surefoot: "cache", version: 1, entries } satisfies typeof Snapshot.Type)
  }

  restore(text: string, now: number): Effect.Effect<void, StoreCorrupt> {
    return Effect.gen(this, function* () {
      const json = yield* read(JsonText, text.trim())
      const { version } = yield* read(Header, json)
      if (version !== 1) {
        return yield* new StoreCorrupt({ reason: "version", message: `The cache's snapshot has version ${version}.` })
      }
      for (const item of (yield* read(Snapshot, json)).entries) {
        const isNewer = item.storedAt >= (this.items.get(item.key)?.storedAt ?? -Infinity)
        if (isNewer && this.isFresh(item, now)) this.put({ ...item, storedAt: Math.min(item.storedAt, now) })
      }
    })
  }

  private isFresh(item: typeof Item.Type, now: number): boolean {
    return now < item.storedAt + this.ttlMillis
  }
}
