import * as Clock from "effect/Clock"
import * as Cron from "effect/Cron"
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import { randomUUID } from "node:crypto"
import type * as Agent from "../../agent/Agent.js"
import { checked, Name } from "../../agent/input.js"
import { promptFor } from "../../agent/workflowInput.js"
import { type InvalidConfig, isStoreError, type RunError } from "../../domain/Errors.js"
import type { Fact } from "../../domain/Fact.js"
import { textPart } from "../../domain/Message.js"
import { invalidSetting } from "../../domain/Settings.js"
import { hasShape } from "../../domain/Shape.js"
import { hold, type Writer } from "../../journal/Writer.js"
import { Store } from "../../services/Store.js"
import { storeTurn } from "../hosted.js"
import { promptStart, sessionFor } from "../options.js"

// A schedule keeps its place in a session of its own, whose lease lets one process at a time take its ticks. Each tick
// is a prompt with a key, so taking one twice enqueues it once.

interface Schedule extends Omit<Agent.Timetable, "cron"> {
  readonly agent: Agent.Any
  readonly cron: Cron.Cron
  readonly name: string
}

/** The last tick that was dealt with, whether it is still to be enqueued, and the last that was. */
const Place = Schema.Struct({ tick: Schema.Number, pending: Schema.Boolean, ran: Schema.NullOr(Schema.Number) })
type Place = typeof Place.Type

const isPlace = hasShape(Place)

/** The most ticks that one look takes. */
const maxTicks = 1000

const checkTimetable = checked(
  Schema.Struct({
    cron: Schema.Unknown,
    input: Schema.declare((value) => typeof value === "function", { message: () => "must be a function" }),
    name: Schema.optional(Name.pipe(Schema.maxLength(128))),
    missed: Schema.optional(Schema.Literal("latest", "all")),
    overlap: Schema.optional(Schema.Literal("wait", "skip", "allow")),
    owner: Schema.optional(Name),
    tenant: Schema.optional(Name),
    context: Schema.optional(Schema.Unknown)
  }),
  "A schedule",
  "options"
)

const scheduleOf = Effect.fnUntraced(function* (
  agent: Agent.Any,
  given: Agent.Timetable
): Effect.fn.Return<Schedule, InvalidConfig> {
  const invalid = (problem: string) => invalidSetting("schedules", `of ${agent.name}: ${problem.replace(/\.$/, "")}`)
  yield* Effect.mapError(checkTimetable(given), ({ message }) => invalid(message))
  const cron = yield* Effect.try({
    try: () => {
      const cron = typeof given.cron === "string" ? Cron.unsafeParse(given.cron, "UTC") : given.cron
      // It throws for a day that no month has.
      Cron.next(cron)
      return cron
    },
    catch: () => invalid("cron must be a Cron, or its text, that has a next time")
  })
  return { ...given, agent, cron, name: given.name ?? "schedule" }
})

const after = ({ cron }: Schedule, time: number): number => Cron.next(cron, new Date(time)).getTime()

/** The latest tick since `first`. It looks back over ever longer spans, so a long outage costs little. */
const latest = (schedule: Schedule, first: number, now: number): number => {
  let tick = first
  for (let span = 1000; now - span > first; span *= 2) {
    const found = after(schedule, now - span)
    if (found > now) continue
    tick = found
    break
  }
  for (let next = after(schedule, tick); next <= now; next = after(schedule, tick)) tick = next
  return tick
}

const optionsOf = ({ name, owner, tenant }: Schedule, tick?: number) => ({
  owner,
  tenant,
  key: `schedule:${name}:${tick === undefined ? "" : new Date(tick).toISOString()}`
})

const sessionOf = (schedule: Schedule, tick?: number): string => sessionFor(schedule.agent, optionsOf(schedule, tick))

/** A tick that is refused would be refused again, so it is logged and passed over. */
const enqueueTick = (schedule: Schedule, tick: number): Effect.Effect<void, RunError> => {
  const { agent, context, name } = schedule
  const refused = (why: unknown) =>
    Effect.logError(`The tick ${new Date(tick).toISOString()} of ${agent.name} (${name}) was refused.`, why)
  return Effect.suspend(() => promptFor(agent, schedule.input(new Date(tick)))).pipe(
    Effect.flatMap((prompt) => promptStart(agent, prompt, { ...optionsOf(schedule, tick), context })),
    Effect.flatMap((start) => storeTurn(agent, start, tick)),
    Effect.catchAllDefect(refused),
    Effect.catchAll((error) => {
      // An earlier try stored it, with an input that has changed since.
      if (error._tag === "InvalidInput" && error.reason === "key-reused") return Effect.void
      return error.retryable || isStoreError(error) ? Effect.fail(error) : refused(error)
    })
  )
}

const isOpen = (schedule: Schedule, tick: number) =>
  Effect.map(
    Effect.flatMap(Store, (store) => store.list({ session: sessionOf(schedule, tick) }, { limit: 1 })),
    ({ items: [listed] }) => listed?.status === "running" || listed?.status === "suspended"
  )

/** The session is always suspended, so nothing wakes it and no retention removes it. */
const save = (journal: Writer, { agent, name, owner, tenant }: Schedule, place: Place) => {
  const first: Array<Fact> = [
    { _tag: "SessionStarted", nonce: randomUUID(), owner, tenant },
    { _tag: "TurnStarted", agent: `${agent.name}/${name}`, input: [textPart(`The schedule of ${agent.name}`)] }
  ]
  const facts: Array<Fact> = [
    { _tag: "StateSet", state: place },
    { _tag: "TurnEnded", status: "suspended" }
  ]
  return Effect.as(journal.commit(journal.state.seq === 0 ? [...first, ...facts] : facts), place)
}

/** Enqueues the ticks that are due, and gives the time of the first that is not dealt with. */
const takeTicks = Effect.fnUntraced(function* (schedule: Schedule) {
  const { missed = "latest", overlap = "wait" } = schedule
  const journal = yield* hold(sessionOf(schedule))
  const now = journal.now()
  const { hookState } = journal.state
  let place = isPlace(hookState) ? hookState : yield* save(journal, schedule, { tick: now, pending: false, ran: null })
  for (let count = 0; count < maxTicks; count++) {
    if (place.pending) {
      yield* enqueueTick(schedule, place.tick)
      place = yield* save(journal, schedule, { tick: place.tick, pending: false, ran: place.tick })
    }
    const first = after(schedule, place.tick)
    if (first > now) return first
    const isBusy = overlap !== "allow" && place.ran !== null && (yield* isOpen(schedule, place.ran))
    if (isBusy && overlap === "wait") return first
    const tick = missed === "all" && !isBusy ? first : latest(schedule, first, now)
    place = yield* save(journal, schedule, { ...place, tick, pending: !isBusy })
  }
  return now
}, Effect.scoped)

/** Checks these agents' schedules, and gives an effect that takes their due ticks. Between ticks it asks nothing of the store. */
export const tickerOf = Effect.fnUntraced(function* (
  agents: ReadonlyArray<Agent.Any>
): Effect.fn.Return<Effect.Effect<void, never, Store>, InvalidConfig> {
  const schedules = yield* Effect.forEach(
    agents.flatMap((agent) => (agent.schedules ?? []).map((given) => scheduleOf(agent, given))),
    (made) => made
  )
  if (new Set(schedules.map((schedule) => sessionOf(schedule))).size < schedules.length) {
    return yield* invalidSetting("schedules", "of one agent must have different names")
  }
  const due = new Map<Schedule, number>()
  const tick = (schedule: Schedule) =>
    Effect.gen(function* () {
      if ((yield* Clock.currentTimeMillis) >= (due.get(schedule) ?? 0)) due.set(schedule, yield* takeTicks(schedule))
    }).pipe(
      Effect.catchAll((error) =>
        error._tag === "SessionBusy"
          ? Effect.void
          : Effect.logWarning(`The schedule of ${schedule.agent.name} failed.`, error)
      )
    )
  return Effect.forEach(schedules, tick, { discard: true })
})
