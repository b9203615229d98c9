import { expect, it } from "@effect/vitest"
import { Deferred, Effect, Layer, Logger, Schema } from "effect"
import * as Bus from "surefoot/team/Bus"
import { randomFrom } from "../hooks/planted.js"
import { sqlite } from "../workspace/stored/support.js"

const numbers = Bus.topic("numbers", Schema.Number)
const all = Array.from({ length: 20 }, (_, n) => n)

it.live.each([1, 2, 3])(
  "each message is handled or a dead letter, through failures, skips and restarts: seed %i",
  (seed) =>
    Effect.gen(function* () {
      const [bus, letters, random] = [yield* Bus.Bus, yield* Bus.DeadLetters, randomFrom(seed * 7919)]
      const handled = []
      const drain = (troubles) =>
        Effect.gen(function* () {
          const drained = yield* Deferred.make()
          const handle = (n, { attempt }) => {
            if (n < 0) return Deferred.succeed(drained, attempt)
            return troubles[Math.floor(random() * (troubles.length + 1))] ?? Effect.sync(() => handled.push(n))
          }
          const options = { attempts: 2, backoff: 1, stopOn: (error) => error === "stop" }
          const worker = Effect.forever(Effect.ignore(bus.subscribe(numbers, "g", handle, options)))
          yield* bus.publish(numbers, -1)
          yield* Effect.raceFirst(worker, Deferred.await(drained))
          yield* Effect.flatMap(letters.skip(numbers, "g"), (id) =>
            id ? letters.discard(numbers, "g", id) : Effect.void
          )
        })

      for (const n of all) yield* bus.publish(numbers, n)
      const skipped = Effect.zipRight(letters.skip(numbers, "g"), Effect.fail("skipped"))
      yield* drain([Effect.fail("no"), Effect.die("bug"), Effect.fail("stop"), skipped])
      const dead = (yield* letters.list(numbers, "g")).map(({ message }) => message)
      expect([handled, dead.length > 0]).toEqual([all.filter((n) => !dead.includes(n)), true])

      yield* letters.redeliver(numbers, "g")
      yield* drain([])
      expect([handled.toSorted((a, b) => a - b), yield* letters.list(numbers, "g")]).toEqual([all, []])
    }).pipe(Effect.provide([Layer.provide(Bus.layer(), sqlite), Logger.remove(Logger.defaultLogger)]))
)
