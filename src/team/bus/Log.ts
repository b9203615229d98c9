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

/**
 * A row counts a group's attempts at a message. It is `trying` while the message is the group's next, `dead` once the
 * group has moved on without it, and `again` when it is to be delivered again. The last two hold the message itself.
 * `at` is when the next attempt may start, or when a dead letter was given up.
 */
export const deliveryMigrations = [
  `CREATE TABLE surefoot_bus_deliveries (topic TEXT NOT NULL, name TEXT NOT NULL, seq BIGINT NOT NULL, state TEXT NOT NULL,
     attempts BIGINT NOT NULL, at BIGINT NOT NULL, error TEXT, key TEXT, body TEXT, PRIMARY KEY (topic, name, seq));
   CREATE INDEX surefoot_bus_deliveries_state ON surefoot_bus_deliveries (topic, name, state, seq)`
]

/** The group that answers an endpoint's requests. */
export const servers = "serve"

/** Starts the stored reply to a request that failed. No JSON starts so, and an earlier release takes it for an error too. */
export const failedReply = "failed: "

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

/** A message that a group is at, with what its earlier attempts left. */
export interface Pending extends StoredMessage {
  readonly attempts: number
  readonly error: string | null
  /** The milliseconds until the next attempt. */
  readonly wait: number
}

export interface DeadRow extends StoredMessage {
  readonly attempts: number
  readonly at: number
  readonly error: string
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

  const delivery = `${group} AND seq = ?`

  /** What is to be delivered again is older than what the group is at, and so comes first. */
  const pending = (name: string) =>
    query<Pending>(
      `SELECT * FROM (SELECT seq, key, body, attempts, error, at - ${sql.now} AS wait FROM surefoot_bus_deliveries
         WHERE ${group} AND state = 'again' ORDER BY seq LIMIT 1) AS again
       UNION ALL
       SELECT * FROM (SELECT m.seq, m.key, m.body, coalesce(attempts, 0), error, coalesce(at - ${sql.now}, 0)
         FROM surefoot_bus_messages m LEFT JOIN surefoot_bus_deliveries d ON d.topic = m.topic AND d.name = ? AND d.seq = m.seq
         WHERE m.topic = ? AND m.seq > (SELECT done FROM surefoot_bus_groups WHERE ${group}) ORDER BY m.seq LIMIT 1) AS next
       ORDER BY seq`,
      [topic, name, name, topic, topic, name]
    )

  /** Moves a group past a message. The first reply to a request is the one that counts. */
  const advance = (name: string, { seq, key }: StoredMessage, reply: string | undefined) =>
    Effect.gen(function* () {
      yield* query(`UPDATE surefoot_bus_groups SET done = ? WHERE ${group} AND done < ?`, [seq, topic, name, seq])
      yield* query(`DELETE FROM surefoot_bus_deliveries WHERE ${group} AND state = 'trying' AND seq <= ?`, [
        topic,
        name,
        seq
      ])
      if (reply !== undefined) {
        yield* query("UPDATE surefoot_bus_keys SET reply = ? WHERE topic = ? AND key = ? AND reply IS NULL", [
          reply,
          topic,
          key
        ])
      }
      yield* trim
    })

  const bury = (name: string, message: StoredMessage, error: string) =>
    Effect.gen(function* () {
      yield* query(
        `INSERT INTO surefoot_bus_deliveries VALUES (?, ?, ?, 'dead', 0, ${sql.now}, ?, ?, ?) ON CONFLICT (topic, name, seq)
         DO UPDATE SET state = 'dead', at = excluded.at, error = excluded.error, key = excluded.key, body = excluded.body`,
        [topic, name, message.seq, error, message.key, message.body]
      )
      yield* advance(name, message, name === servers ? failedReply + error : undefined)
      if (name !== servers) return
      // A request's sender was told, so its dead letter is kept only for as long as a key.
      yield* query(`DELETE FROM surefoot_bus_deliveries WHERE ${group} AND state = 'dead' AND at < ${sql.now} - ?`, [
        topic,
        name,
        keepKeysMs
      ])
    })

  const holds = ({ group: name, holder }: Member) =>
    Effect.map(
      query(`SELECT name FROM surefoot_bus_groups WHERE ${group} AND holder = ?`, [topic, name, holder]),
      (rows) => rows.length > 0
    )

  const isPending = (name: string, seq: number) =>
    Effect.map(
      query(
        `SELECT 1 AS found FROM surefoot_bus_groups WHERE ${group} AND done < ?
         UNION ALL SELECT 1 FROM surefoot_bus_deliveries WHERE ${delivery} AND state = 'again'`,
        [topic, name, seq, topic, name, seq]
      ),
      (rows) => rows.length > 0
    )

  return {
    append,
    join: (name: string) =>
      change(query("INSERT INTO surefoot_bus_groups VALUES (?, ?, 0, NULL, 0) ON CONFLICT DO NOTHING", [topic, name])),
    leave: (name: string) =>
      change(
        Effect.forEach(["groups", "deliveries"], (table) =>
          query(`DELETE FROM surefoot_bus_${table} WHERE ${group}`, [topic, name])
        ).pipe(Effect.zipRight(trim))
      ),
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
    next: (member: Member): Effect.Effect<Pending | undefined, BusFailed> =>
      read(
        Effect.flatMap(pending(member.group), ([first]) =>
          Effect.map(holds(member), (held) => (held ? first : undefined))
        )
      ),
    isPending: (name: string, { seq }: StoredMessage) => read(isPending(name, seq)),
    /** Sets how many attempts have begun, and what the last one failed with. */
    count: (name: string, { seq }: StoredMessage, attempts: number, error: string | null, waitMs = 0) =>
      query(
        `INSERT INTO surefoot_bus_deliveries VALUES (?, ?, ?, 'trying', ?, ${sql.now} + ?, ?, NULL, NULL) ON CONFLICT (topic, name, seq)
         DO UPDATE SET attempts = excluded.attempts, at = excluded.at, error = excluded.error WHERE surefoot_bus_deliveries.state <> 'dead'`,
        [topic, name, seq, attempts, waitMs, error]
      ).pipe(read),
    acknowledge: (member: Member, message: StoredMessage, reply: string | undefined) =>
      Effect.gen(function* () {
        // A subscriber that has lost its lease has handled the message all the same, and so may say so.
        yield* query(`DELETE FROM surefoot_bus_deliveries WHERE ${delivery} AND state <> 'trying'`, [
          topic,
          member.group,
          message.seq
        ])
        yield* advance(member.group, message, reply)
      }).pipe(change),
    /** Makes a dead letter of a message, unless the group has moved past it. */
    giveUp: (name: string, message: StoredMessage, error: string) =>
      change(Effect.flatMap(isPending(name, message.seq), (is) => (is ? bury(name, message, error) : Effect.void))),
    skip: (name: string) =>
      change(
        Effect.flatMap(pending(name), ([first]) =>
          first ? Effect.as(bury(name, first, "It was skipped."), first.seq) : Effect.succeed(undefined)
        )
      ),
    dead: (name: string, after: number, limit: number) =>
      query<DeadRow>(
        `SELECT seq, key, body, attempts, at, error FROM surefoot_bus_deliveries
         WHERE ${group} AND state = 'dead' AND seq > ? ORDER BY seq LIMIT ?`,
        [topic, name, after, limit]
      ).pipe(read),
    /** Has the dead letters from `first` to `last` delivered again, and gives how many there were. */
    revive: (name: string, first: number, last: number) =>
      Effect.gen(function* () {
        const letters = `${group} AND state = 'dead' AND seq BETWEEN ? AND ?`
        const values = [topic, name, first, last]
        if (name === servers) {
          yield* query(
            `UPDATE surefoot_bus_keys SET reply = NULL WHERE topic = ? AND reply LIKE '${failedReply}%'
             AND key IN (SELECT key FROM surefoot_bus_deliveries WHERE ${letters})`,
            [topic, ...values]
          )
        }
        const revived = `UPDATE surefoot_bus_deliveries SET state = 'again', attempts = 0, at = 0, error = NULL WHERE ${letters} RETURNING seq`
        return (yield* query(revived, values)).length
      }).pipe(change),
    discard: (name: string, seq: number) =>
      query(`DELETE FROM surefoot_bus_deliveries WHERE ${delivery} AND state = 'dead' RETURNING seq`, [
        topic,
        name,
        seq
      ]).pipe(
        Effect.map((rows) => rows.length > 0),
        change
      ),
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

export type Log = ReturnType<typeof logOf>
