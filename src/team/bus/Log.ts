import * as Effect from "effect/Effect"
import { BusFailed } from "../../domain/Errors.js"
import type { DatabaseError, DatabaseService } from "../../stores/Database.js"

export const migrations = [
  `CREATE TABLE surefoot_bus_topics (topic TEXT PRIMARY KEY, last BIGINT NOT NULL);
   CREATE TABLE surefoot_bus_messages (topic TEXT NOT NULL, seq BIGINT NOT NULL, key TEXT, body TEXT NOT NULL,
     PRIMARY KEY (topic, seq));
   CREATE TABLE surefoot_bus_groups (topic TEXT NOT NULL, name TEXT NOT NULL, done BIGINT NOT NULL, holder TEXT,
     expires_at BIGINT NOT NULL, PRIMARY KEY (topic, name));
   CREATE TABLE surefoot_bus_keys (topic TEXT NOT NULL, key TEXT NOT NULL, reply TEXT, expires_at BIGINT NOT NULL,
     PRIMARY KEY (topic, key));
   CREATE INDEX surefoot_bus_keys_expiry ON surefoot_bus_keys (topic, expires_at)`
]

export interface Limits {
  readonly backlog: number
  readonly leaseMs: number
  readonly keepKeysMs: number
}

export interface StoredMessage {
  readonly seq: number
  readonly key: string | null
  readonly body: string
}

/** One subscriber's claim on a group. */
export interface Member {
  readonly group: string
  readonly holder: string
}

export const channelOf = (topic: string): string => `bus ${topic}`

export const storageFailed =
  (topic: string) =>
  (cause: DatabaseError | BusFailed): BusFailed =>
    cause._tag === "BusFailed" ? cause : new BusFailed({ reason: "storage", topic, message: cause.message, cause })

/** One topic's tables. A message stays until every group is done with it. */
export const logOf = (database: DatabaseService, topic: string, { backlog, leaseMs, keepKeysMs }: Limits) => {
  const { query, sql } = database
  const channel = channelOf(topic)
  const read = <A>(effect: Effect.Effect<A, DatabaseError>) => Effect.mapError(effect, storageFailed(topic))
  const change = <A>(effect: Effect.Effect<A, DatabaseError | BusFailed>) =>
    Effect.mapError(
      database.transaction(channel, Effect.zipLeft(effect, database.notify(channel))),
      storageFailed(topic)
    )

  const trim = query(
    "DELETE FROM surefoot_bus_messages WHERE topic = ? AND seq <= (SELECT MIN(done) FROM surefoot_bus_groups WHERE topic = ?)",
    [topic, topic]
  )

  const append = (body: string, key: string | undefined) =>
    Effect.gen(function* () {
      if (key !== undefined) {
        yield* query(`DELETE FROM surefoot_bus_keys WHERE topic = ? AND expires_at < ${sql.now}`, [topic])
        const fresh = `INSERT INTO surefoot_bus_keys VALUES (?, ?, NULL, ${sql.now} + ?) ON CONFLICT DO NOTHING RETURNING key`
        if ((yield* query(fresh, [topic, key, keepKeysMs])).length === 0) return
      }
      const [{ last } = { last: 1 }] = yield* query<{ last: number }>(
        `INSERT INTO surefoot_bus_topics VALUES (?, 1)
         ON CONFLICT (topic) DO UPDATE SET last = surefoot_bus_topics.last + 1 RETURNING last`,
        [topic]
      )
      const oldest = "SELECT seq FROM surefoot_bus_messages WHERE topic = ? AND seq <= ? LIMIT 1"
      if ((yield* query(oldest, [topic, last - backlog])).length > 0) {
        return yield* new BusFailed({
          reason: "full",
          topic,
          message: `The topic ${topic} holds ${backlog} unread messages.`
        })
      }
      yield* query("INSERT INTO surefoot_bus_messages VALUES (?, ?, ?, ?)", [topic, last, key ?? null, body])
    }).pipe(change)

  const group = "topic = ? AND name = ?"

  return {
    append,
    join: (name: string) =>
      change(query("INSERT INTO surefoot_bus_groups VALUES (?, ?, 0, NULL, 0) ON CONFLICT DO NOTHING", [topic, name])),
    leave: (name: string) =>
      change(Effect.zipRight(query(`DELETE FROM surefoot_bus_groups WHERE ${group}`, [topic, name]), trim)),
    /** Takes or renews the group's lease, and says whether it has it. */
    claim: ({ group: name, holder }: Member) =>
      query(
        `UPDATE surefoot_bus_groups SET holder = ?, expires_at = ${sql.now} + ?
         WHERE ${group} AND (holder = ? OR expires_at < ${sql.now}) RETURNING name`,
        [holder, leaseMs, topic, name, holder]
      ).pipe(
        Effect.map((rows) => rows.length > 0),
        read
      ),
    release: ({ group: name, holder }: Member) =>
      change(
        query(`UPDATE surefoot_bus_groups SET holder = NULL, expires_at = 0 WHERE ${group} AND holder = ?`, [
          topic,
          name,
          holder
        ])
      ),
    next: ({ group: name, holder }: Member): Effect.Effect<StoredMessage | undefined, BusFailed> =>
      query<StoredMessage>(
        `SELECT seq, key, body FROM surefoot_bus_messages
         WHERE topic = ? AND seq > (SELECT done FROM surefoot_bus_groups WHERE ${group} AND holder = ?) ORDER BY seq LIMIT 1`,
        [topic, topic, name, holder]
      ).pipe(
        Effect.map((rows) => rows[0]),
        read
      ),
    /** The first reply to a request is the one that counts. */
    acknowledge: ({ group: name, holder }: Member, { seq, key }: StoredMessage, reply: string | undefined) =>
      Effect.gen(function* () {
        yield* query(`UPDATE surefoot_bus_groups SET done = ? WHERE ${group} AND holder = ?`, [
          seq,
          topic,
          name,
          holder
        ])
        if (reply !== undefined) {
          yield* query("UPDATE surefoot_bus_keys SET reply = ? WHERE topic = ? AND key = ? AND reply IS NULL", [
            reply,
            topic,
            key
          ])
        }
        yield* trim
      }).pipe(change),
    replyTo: (key: string): Effect.Effect<string | undefined, BusFailed> =>
      query<{ reply: string | null }>("SELECT reply FROM surefoot_bus_keys WHERE topic = ? AND key = ?", [
        topic,
        key
      ]).pipe(
        Effect.map((rows) => rows[0]?.reply ?? undefined),
        read
      )
  }
}
