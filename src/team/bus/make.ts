import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import * as Scope from "effect/Scope"
import { Buffer } from "node:buffer"
import { randomUUID } from "node:crypto"
import { BusFailed, type InvalidConfig } from "../../domain/Errors.js"
import { parseJson } from "../../domain/Json.js"
import { countSetting, durationSetting, invalidSetting, positiveMillis } from "../../domain/Settings.js"
import { type AnySchema, codecOf } from "../../schema/Codec.js"
import { Database, type DatabaseError } from "../../stores/Database.js"
import type { BusService, DeadLettersService, Delivery, Options, SubscribeOptions, Topic } from "../Bus.js"
import { deliverNext, sleep } from "./deliver.js"
import { channelOf, deliveryMigrations, failedReply, type Log, logOf, type Member, migrations, servers } from "./Log.js"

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

const idOf = (topic: string, seq: number): string => `${topic}#${seq}`

const seqOf = (topic: string, id: string): Effect.Effect<number, BusFailed> => {
  const seq = Number(String(id).slice(topic.length + 1))
  return Number.isSafeInteger(seq) && idOf(topic, seq) === id
    ? Effect.succeed(seq)
    : invalid(topic, `an id must look like ${idOf(topic, 1)}`)
}

export const make = (
  options: Options
): Effect.Effect<
  { readonly bus: BusService; readonly deadLetters: DeadLettersService },
  InvalidConfig | DatabaseError,
  Database | Scope.Scope
> =>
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
    yield* database.migrate("bus-deliveries", deliveryMigrations)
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
      { attempts = 5, backoff = 500, stopOn }: SubscribeOptions<E>,
      handle: (message: A, delivery: Delivery) => Effect.Effect<Either.Either<string | undefined, E>, BusFailed, R>
    ) =>
      Effect.scopedWith((scope) =>
        Effect.gen(function* () {
          yield* checkNames(name, group)
          const backoffMs = positiveMillis(backoff)
          if (!Number.isSafeInteger(attempts) || attempts < 1 || backoffMs === undefined) {
            return yield* invalid(name, "attempts must be a whole number above zero, and backoff a duration above zero")
          }
          const log = logOf(database, name, limits)
          const member: Member = { group, holder: randomUUID() }
          const notified = yield* Scope.extend(database.listen(channelOf(name)), scope)
          yield* log.join(group)
          yield* Scope.addFinalizer(scope, Effect.ignore(log.release(member)))
          const pause = sleep(limits.leaseMs / 3)

          const work = Effect.forever(
            deliverNext({
              topic: name,
              log,
              member,
              notified,
              attempts,
              backoffMs: Math.ceil(backoffMs),
              stopOn,
              handle: ({ seq, body }, attempt) =>
                Effect.flatMap(decode(name, schema, body), (message) =>
                  handle(message, { id: idOf(name, seq), attempt })
                )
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

    const bus: BusService = {
      publish: (topic, message, { key } = {}) => whileOpen(topic.name, publish(topic, message, key)),
      subscribe: (topic, group, handle, options = {}) =>
        consume(topic, group, options, (message, delivery) =>
          Effect.either(Effect.as(handle(message, delivery), undefined))
        ),
      unsubscribe: ({ name }, group) => whileOpen(name, Effect.asVoid(logOf(database, name, limits).leave(group))),
      serve: (endpoint, handle, options = {}) =>
        consume(endpoint, servers, { ...options, attempts: options.attempts ?? 1 }, (request, delivery) =>
          Effect.matchEffect(handle(request, delivery), {
            onFailure: (error) => Effect.succeed(Either.left(error)),
            onSuccess: (reply) => Effect.map(encode(endpoint.name, endpoint.reply, reply), Either.right)
          })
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
              if (reply?.startsWith(failedReply)) {
                const message = `The request on ${topic} failed. ${reply.slice(failedReply.length)}`
                return yield* new BusFailed({ reason: "handler", topic, message })
              }
              if (reply !== undefined) return yield* decode(topic, endpoint.reply, reply)
              yield* notified
            }
          })
          const onTimeout = () =>
            new BusFailed({ reason: "timeout", topic, message: `Nothing answered on ${topic} within ${millis} ms.` })
          return yield* Effect.timeoutFail(wait, { duration: millis, onTimeout })
        }).pipe(Effect.scoped, (effect) => whileOpen(endpoint.name, effect))
    }

    const inGroup = <A>(topic: string, group: string, use: (log: Log) => Effect.Effect<A, BusFailed>) =>
      whileOpen(topic, Effect.zipRight(checkNames(topic, group), use(logOf(database, topic, limits))))

    const deadLetters: DeadLettersService = {
      list: ({ name }, group, { after, limit = 100 } = {}) =>
        inGroup(name, group, (log) =>
          Effect.gen(function* () {
            if (!Number.isInteger(limit) || limit < 1 || limit > 1000)
              return yield* invalid(name, "limit must be from 1 to 1000")
            const rows = yield* log.dead(group, after === undefined ? 0 : yield* seqOf(name, after), limit)
            return rows.map(({ seq, body, attempts, at, error }) => ({
              id: idOf(name, seq),
              message: Either.getOrElse(parseJson(body), () => body),
              attempts,
              at,
              error
            }))
          })
        ),
      redeliver: ({ name }, group, id) =>
        inGroup(name, group, (log) =>
          id === undefined
            ? log.revive(group, 0, Number.MAX_SAFE_INTEGER)
            : Effect.flatMap(seqOf(name, id), (seq) => log.revive(group, seq, seq))
        ),
      discard: ({ name }, group, id) =>
        inGroup(name, group, (log) => Effect.flatMap(seqOf(name, id), (seq) => log.discard(group, seq))),
      skip: ({ name }, group) =>
        inGroup(name, group, (log) =>
          Effect.map(log.skip(group), (seq) => (seq === undefined ? undefined : idOf(name, seq)))
        )
    }
    return { bus, deadLetters }
  })
