import * as Clock from "effect/Clock"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Scope from "effect/Scope"
import { Buffer } from "node:buffer"
import { randomUUID } from "node:crypto"
import { BusFailed, type InvalidConfig } from "../../domain/Errors.js"
import { parseJson } from "../../domain/Json.js"
import { countSetting, durationSetting, invalidSetting, positiveMillis } from "../../domain/Settings.js"
import { type AnySchema, codecOf } from "../../schema/Codec.js"
import { Database, type DatabaseError } from "../../stores/Database.js"
import type { BusService, Options, Topic } from "../Bus.js"
import { channelOf, logOf, type Member, migrations, type StoredMessage } from "./Log.js"

const invalid = (topic: string, why: string) =>
  new BusFailed({ reason: "message", topic, message: `On the topic ${topic}, ${why}.` })

const checkNames = (topic: string, ...names: ReadonlyArray<string | undefined>): Effect.Effect<void, BusFailed> =>
  [topic, ...names].every((name) => name === undefined || (name.length > 0 && name.length <= 256))
    ? Effect.void
    : invalid(topic.slice(0, 256), "a name or a key must be 1 to 256 characters")

const decode = <A>(topic: string, schema: AnySchema<A>, body: string): Effect.Effect<A, BusFailed> =>
  // The codec is that of `A`.
  Effect.flatMap(
    Effect.zip(codecOf(schema), parseJson(body)),
    ([codec, json]) => codec.decode(json) as Effect.Effect<A, unknown>
  ).pipe(Effect.mapError((why) => invalid(topic, `a stored message does not fit the schema: ${String(why)}`)))

/** Leases expire by the database's clock, so these waits are real ones too. */
const sleep = (millis: number) => Effect.withClock(Effect.sleep(millis), Clock.make())

export const make = (
  options: Options
): Effect.Effect<BusService, InvalidConfig | DatabaseError, Database | Scope.Scope> =>
  Effect.gen(function* () {
    const maxBytes = yield* countSetting("maxBytes", options.maxBytes ?? 1024 * 1024)
    // No timer waits for this, so it may be longer than one can.
    const keepKeysMs = positiveMillis(options.keepKeys ?? "7 days")
    if (keepKeysMs === undefined) return yield* invalidSetting("keepKeys", "must be a finite duration above zero")
    const limits = {
      backlog: yield* countSetting("backlog", options.backlog ?? 10_000),
      leaseMs: Math.ceil(yield* durationSetting("lease", options.lease ?? 30_000)),
      keepKeysMs: Math.ceil(Math.min(keepKeysMs, Number.MAX_SAFE_INTEGER / 2))
    }
    const database = yield* Database
    yield* database.migrate("bus", migrations)
    const closed = yield* Deferred.make<void>()
    yield* Effect.addFinalizer(() => Deferred.succeed(closed, undefined))

    const whileOpen = <A, E, R>(topic: string, effect: Effect.Effect<A, E, R>): Effect.Effect<A, E | BusFailed, R> => {
      const failure = Effect.suspend(
        () => new BusFailed({ reason: "closed", topic, message: "The bus has been closed." })
      )
      return Effect.if(Deferred.isDone(closed), {
        onTrue: () => failure,
        onFalse: () => Effect.raceFirst(effect, Effect.zipRight(Deferred.await(closed), failure))
      })
    }

    const encode = (topic: string, schema: AnySchema, message: unknown) =>
      Effect.flatMap(codecOf(schema), (codec): Effect.Effect<unknown, unknown> => codec.encode(message)).pipe(
        Effect.mapBoth({
          onSuccess: (json) => JSON.stringify(json),
          onFailure: (why) => invalid(topic, `the message does not fit the schema: ${String(why)}`)
        }),
        Effect.filterOrFail(
          (body) => Buffer.byteLength(body) <= maxBytes,
          () => invalid(topic, `the message is over the limit of ${maxBytes} bytes`)
        )
      )

    const publish = <A>({ name, schema }: Topic<A>, message: A, key: string | undefined) =>
      Effect.zipRight(checkNames(name, key), encode(name, schema, message)).pipe(
        Effect.flatMap((body) => logOf(database, name, limits).append(body, key))
      )

    /** Handles a group's messages one by one for as long as this subscriber has its lease, and waits for it otherwise. */
    const consume = <A, E, R>(
      { name, schema }: Topic<A>,
      group: string,
      handle: (message: A, stored: StoredMessage) => Effect.Effect<string | undefined, E, R>
    ) =>
      Effect.scopedWith((scope) =>
        Effect.gen(function* () {
          yield* checkNames(name, group)
          const log = logOf(database, name, limits)
          const member: Member = { group, holder: randomUUID() }
          const notified = yield* Scope.extend(database.listen(channelOf(name)), scope)
          yield* log.join(group)
          yield* Scope.addFinalizer(scope, Effect.ignore(log.release(member)))
          const pause = sleep(limits.leaseMs / 3)

          const work = Effect.forever(
            Effect.gen(function* () {
              const stored = yield* log.next(member)
              if (stored === undefined) return yield* notified
              yield* log.acknowledge(member, stored, yield* handle(yield* decode(name, schema, stored.body), stored))
            })
          )
          const renew = Effect.repeat(Effect.zipRight(pause, log.claim(member)), { while: (held) => held })
          return yield* Effect.forever(
            Effect.if(log.claim(member), {
              onTrue: () => Effect.raceFirst(work, renew),
              onFalse: () => Effect.race(notified, pause)
            })
          )
        })
      ).pipe((effect) => whileOpen(name, effect))

    const deliveryOf = (topic: string, { seq }: StoredMessage) => ({ id: `${topic}#${seq}` })

    return {
      publish: (topic, message, { key } = {}) => whileOpen(topic.name, publish(topic, message, key)),
      subscribe: (topic, group, handle) =>
        consume(topic, group, (message, stored) =>
          Effect.as(handle(message, deliveryOf(topic.name, stored)), undefined)
        ),
      unsubscribe: ({ name }, group) => whileOpen(name, Effect.asVoid(logOf(database, name, limits).leave(group))),
      serve: (endpoint, handle) =>
        consume(endpoint, "serve", (request, stored) =>
          Effect.flatMap(handle(request, deliveryOf(endpoint.name, stored)), (reply) =>
            encode(endpoint.name, endpoint.reply, reply)
          )
        ),
      request: (endpoint, message, { key: given, timeout = 60_000 } = {}) =>
        Effect.gen(function* () {
          const { name: topic } = endpoint
          const millis = positiveMillis(timeout)
          if (millis === undefined) return yield* invalid(topic, "the timeout must be a finite duration above zero")
          const key = given ?? randomUUID()
          const notified = yield* database.listen(channelOf(topic))
          yield* publish(endpoint, message, key)
          const wait = Effect.gen(function* () {
            while (true) {
              const reply = yield* logOf(database, topic, limits).replyTo(key)
              if (reply !== undefined) return yield* decode(topic, endpoint.reply, reply)
              yield* notified
            }
          })
          const onTimeout = () =>
            new BusFailed({ reason: "timeout", topic, message: `Nothing answered on ${topic} within ${millis} ms.` })
          return yield* Effect.timeoutFail(wait, { duration: millis, onTimeout })
        }).pipe(Effect.scoped, (effect) => whileOpen(endpoint.name, effect))
    }
  })
