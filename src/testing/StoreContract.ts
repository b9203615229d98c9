import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import type * as Layer from "effect/Layer"
import * as Queue from "effect/Queue"
import * as Scope from "effect/Scope"
import * as Stream from "effect/Stream"
import assert from "node:assert/strict"
import { randomUUID } from "node:crypto"
import type { Entry, Filter, Summary } from "../domain/Stored.js"
import { Store, type StoreService } from "../services/Store.js"

/** One check of a store. It passes when `run` succeeds. */
export interface StoreCase {
  readonly name: string
  readonly run: Effect.Effect<void, unknown>
}

/** A store, and names that no other case uses, so that the store need not be empty. */
const subject = (store: StoreService) => {
  const agent = randomUUID()
  const id = (name: string) => `${agent}/${name}`
  const summary: Summary = { status: "running", agent, title: "", needsPerson: false }
  return {
    store,
    id,
    summary,
    session: id("session"),
    /** Appends under a lease of its own. */
    write: (session: string, entries: ReadonlyArray<Entry>, changed?: Partial<Summary>) =>
      Effect.scoped(
        Effect.flatMap(store.open(session), ({ append }) => append(entries, { summary: { ...summary, ...changed } }))
      ),
    /** The names of this case's sessions that match. */
    find: (filter: Filter) =>
      Effect.map(store.list({ agent, ...filter }, { limit: 100 }), ({ items }) =>
        items.map(({ session }) => session.slice(agent.length + 1))
      )
  }
}

const entries = (first: number, last = first): Array<Entry> =>
  Array.from({ length: last - first + 1 }, (_, index) => ({ seq: first + index, text: `entry ${first + index}` }))

const fails = <A, E extends { readonly _tag: string }, R>(
  effect: Effect.Effect<A, E, R>,
  expected: Readonly<Record<string, string>>
) =>
  Effect.match(effect, {
    onSuccess: () => assert.fail(`It succeeded, and should have failed with ${JSON.stringify(expected)}.`),
    onFailure: (error) =>
      Object.entries(expected).forEach(([key, value]) => assert.equal(Reflect.get(error, key), value))
  })

/** Runs a stream in the background, and gives a way to wait for its next elements. */
const reader = <A, E>(stream: Stream.Stream<A, E>) =>
  Effect.gen(function* () {
    const queue = yield* Queue.bounded<Effect.Effect<A, E>>(2)
    const ending = Effect.matchCause(
      Stream.runForEach(stream, (item) => Queue.offer(queue, Effect.succeed(item))),
      { onSuccess: () => Effect.dieMessage("The stream ended."), onFailure: Effect.failCause }
    )
    yield* Effect.forkScoped(Effect.flatMap(ending, (last) => Queue.offer(queue, last)))
    return (count: number) => Effect.replicateEffect(Effect.flatten(Queue.take(queue)), count)
  })

const awkward = "nul \0, half a pair \ud83d, \uffff0000, 😀, 'quotes\" \\ %_ ? $1 ../\r\n"

type Check = (given: ReturnType<typeof subject>) => Effect.Effect<void, unknown, Scope.Scope>

const checks: Readonly<Record<string, Check>> = {
  "a session exists from its first append, even an empty one": Effect.fnUntraced(function* (given) {
    const { find, session, store, summary } = given
    yield* Effect.scoped(store.open(session))
    const journal = yield* store.open(session)
    assert.deepEqual([journal.entries, journal.pending, yield* find({})], [[], [], []])
    const missing = { _tag: "NoSuchSession", session }
    yield* fails(store.read(session), missing)
    yield* fails(store.post(session, {}), missing)
    yield* fails(store.remove(session), missing)
    yield* fails(Stream.runDrain(store.changes(session, 0)), missing)
    yield* journal.append([], { summary })
    assert.deepEqual([yield* store.read(session), yield* find({})], [[], ["session"]])
  }),

  "entries come back in order, from any cursor and to the next holder": Effect.fnUntraced(function* (given) {
    const { session, store, summary, write } = given
    yield* write(session, entries(1, 2))
    const journal = yield* store.open(session)
    yield* journal.append(entries(3, 12), { summary, sync: true })
    assert.deepEqual(journal.entries, entries(1, 2))
    assert.deepEqual(yield* store.read(session), entries(1, 12))
    assert.deepEqual(yield* store.read(session, 9), entries(10, 12))
    assert.deepEqual(yield* store.read(session, 99), [])
  }),

  "a repeated append stores each entry once": Effect.fnUntraced(function* ({ session, store, summary }) {
    const { append } = yield* store.open(session)
    yield* append(entries(1, 2), { summary })
    yield* append(entries(1, 2), { summary })
    yield* append([{ seq: 2, text: "late" }, ...entries(3)], { summary })
    yield* append(entries(1), { summary })
    assert.deepEqual(yield* store.read(session), entries(1, 3))
  }),

  "any text is stored whole, in entries, messages, summaries and ids": Effect.fnUntraced(function* (given) {
    const { id, store, summary, write } = given
    const long = Array.from({ length: 300 }, () => randomUUID()).join("")
    const ids = [awkward, awkward.replace("\ud83d", "\ud83e"), "nul ", "a", "A", "a ", `${long}1`, `${long}2`].map(id)
    for (const session of ids) {
      const entry = { seq: 1, [awkward]: [session, null, -1.5e300, { big: "é".repeat(100_000) }] }
      const texts = { title: session, workspace: session, parent: session, owner: session }
      yield* write(session, [entry], texts)
      yield* store.post(session, { session })
      const { entries, pending } = yield* Effect.scoped(store.open(session))
      assert.deepEqual([entries, pending.map(({ message }) => message)], [[entry], [{ session }]])
      const { items } = yield* store.list({ workspace: session, parent: session, owner: session }, { limit: 9 })
      assert.deepEqual(
        items.map(({ createdAt, updatedAt, ...rest }) => rest),
        [{ ...summary, ...texts, session, held: false }]
      )
    }
  }),

  "a session has one holder at a time, who cannot write once it has let go": Effect.fnUntraced(function* (given) {
    const { session, store, summary } = given
    const scope = yield* Scope.make()
    const opens = Array.from({ length: 8 }, () => Scope.extend(store.open(session), scope))
    const [refusals, [first, ...others]] = yield* Effect.partition(opens, (open) => open, { concurrency: "unbounded" })
    assert.ok(first !== undefined && others.length === 0)
    for (const refusal of refusals) yield* fails(Effect.fail(refusal), { _tag: "SessionBusy", reason: "held", session })
    yield* Scope.close(scope, Exit.void)
    const second = yield* store.open(session)
    yield* fails(first.append([{ seq: 1, text: "stale" }], { summary }), { _tag: "SessionBusy", reason: "lease-lost" })
    yield* second.append(entries(1), { summary })
    assert.deepEqual(yield* store.read(session), entries(1))
  }),

  "sessions that append at once keep their own entries": Effect.fnUntraced(function* ({ id, store, summary }) {
    const run = Effect.fnUntraced(function* (session: string) {
      const { append } = yield* store.open(session)
      const own = entries(1, 4).map((entry) => ({ ...entry, session }))
      for (const entry of own) yield* append([entry], { summary, sync: entry.seq === 2 })
      assert.deepEqual(yield* store.read(session), own)
    })
    yield* Effect.all(
      Array.from({ length: 30 }, (_, index) => run(id(String(index)))),
      { concurrency: "unbounded" }
    )
  }),

  "the inbox gives each message once and in order, and keeps it until it is acknowledged": Effect.fnUntraced(
    function* ({ session, store, summary, write }) {
      yield* write(session, entries(1))
      yield* store.post(session, { n: 1 })
      const posted = yield* Effect.gen(function* () {
        const journal = yield* store.open(session)
        yield* store.post(session, { n: 2 })
        const next = yield* reader(journal.inbox)
        const early = yield* next(1)
        yield* store.post(session, { n: 3 })
        yield* store.post(session, { n: 4 })
        const all = [...journal.pending, ...early, ...(yield* next(2))]
        yield* journal.append([], { summary, ack: all.filter((_, index) => index !== 1).map(({ id }) => id) })
        return all
      }).pipe(Effect.scoped)
      yield* store.post(session, { n: 5 })
      const [kept, ...later] = (yield* store.open(session)).pending
      assert.deepEqual(kept, posted[1])
      const all = [...posted, ...later]
      assert.deepEqual(
        all.map(({ message }) => message.n),
        [1, 2, 3, 4, 5]
      )
      assert.ok(all.every(({ id }, index) => id > (all[index - 1]?.id ?? -Infinity)))
    }
  ),

  "messages posted at once all reach the holder": Effect.fnUntraced(function* ({ session, store, write }) {
    yield* write(session, [])
    const next = yield* reader((yield* store.open(session)).inbox)
    yield* Effect.forEach(entries(1, 40), (message) => store.post(session, message), { concurrency: "unbounded" })
    assert.equal(new Set((yield* next(40)).map(({ message }) => message.seq)).size, 40)
  }),

  "changes replays, follows, and fails when the session is removed": Effect.fnUntraced(function* (given) {
    const { session, store, write } = given
    yield* write(session, entries(1, 1200))
    const next = yield* reader(store.changes(session, 1))
    assert.deepEqual(yield* next(1199), entries(2, 1200))
    yield* write(session, entries(1201, 1202))
    assert.deepEqual(yield* next(2), entries(1201, 1202))
    yield* store.remove(session)
    yield* write(session, entries(1, 1203))
    yield* fails(next(1), { _tag: "NoSuchSession", session })
  }),

  "a held session cannot be removed, and a removed one starts afresh": Effect.fnUntraced(function* (given) {
    const { find, session, store, summary, write } = given
    yield* write(session, entries(1, 2))
    yield* store.post(session, {})
    const old = yield* Effect.scoped(
      Effect.zipLeft(store.open(session), fails(store.remove(session), { _tag: "SessionBusy", reason: "held" }))
    )
    yield* store.remove(session)
    yield* fails(old.append(entries(1), { summary }), { _tag: "SessionBusy" })
    assert.deepEqual(yield* find({}), [])
    const fresh = yield* store.open(session)
    assert.deepEqual([fresh.entries, fresh.pending], [[], []])
    yield* fresh.append(entries(1), { summary })
    yield* fails(old.append(entries(2), { summary }), { _tag: "SessionBusy" })
    assert.deepEqual(yield* store.read(session), entries(1))
  }),

  "list matches every field that is given, against the latest summary": Effect.fnUntraced(function* (given) {
    const { find, id, store, write } = given
    yield* write(id("a"), [], { status: "suspended", needsPerson: true, owner: "o", wakeAt: 1 })
    yield* write(id("a"), [], { status: "completed", workspace: "w" })
    yield* write(id("b"), [], { status: "suspended", needsPerson: true, workspace: "w", owner: "o" })
    yield* write(id("c"), [], { parent: id("a") })
    yield* write(id("d"), [], { agent: id("another") })
    yield* store.open(id("c"))
    const expected: ReadonlyArray<[Filter, string]> = [
      [{ status: undefined }, "cba"],
      [{ session: id("b") }, "b"],
      [{ session: id("b"), status: "completed" }, ""],
      [{ status: "suspended" }, "b"],
      [{ needsPerson: true }, "b"],
      [{ needsPerson: false }, "ca"],
      [{ workspace: "w" }, "ba"],
      [{ workspace: "w", owner: "o" }, "b"],
      [{ parent: id("a") }, "c"],
      [{ held: true }, "c"],
      [{ held: false }, "ba"],
      [{ status: "running", held: false }, ""],
      [{ dueBy: 5 }, ""]
    ]
    for (const [filter, names] of expected) assert.deepEqual([filter, (yield* find(filter)).join("")], [filter, names])
    const [listed] = (yield* store.list({ session: id("c") }, { limit: 1 })).items
    assert.ok(listed?.held === true && listed.updatedAt >= listed.createdAt)
  }),

  "a session is due when its time has come, or it is suspended and has a message": Effect.fnUntraced(function* (given) {
    const { find, id, store, write } = given
    const time = 4_000_000_000_000
    yield* write(id("now"), [], { status: "suspended", wakeAt: time })
    yield* write(id("later"), [], { status: "suspended", wakeAt: time + 1 })
    yield* write(id("signalled"), [], { status: "suspended" })
    yield* write(id("done"), [], { status: "completed" })
    assert.deepEqual(yield* find({ dueBy: time }), ["now"])
    for (const name of ["now", "signalled", "signalled", "done"]) yield* store.post(id(name), {})
    assert.deepEqual(yield* find({ dueBy: time }), ["signalled", "now"])
  }),

  "pages go from newest to oldest, and do not shift when sessions change": Effect.fnUntraced(function* (given) {
    const { id, store, summary, write } = given
    for (const name of "caebdf") yield* write(id(name), [])
    const page = (cursor?: string) => store.list({ agent: summary.agent }, { limit: 3, cursor })
    const first = yield* page()
    yield* write(id("a"), entries(1))
    yield* write(id("new"), [])
    yield* store.remove(id("b"))
    const second = yield* page(first.next)
    assert.deepEqual(
      [...first.items, ...second.items].map(({ session }) => session),
      [..."fdbeac"].map(id)
    )
    assert.equal(second.next, undefined)
  })
}

/**
 * What every `Store` must do, as cases for any test runner. Each builds the layer anew and uses sessions of its own.
 *
 * @example
 * for (const { name, run } of storeContract(myLayer)) test(name, () => Effect.runPromise(run))
 */
export const storeContract = <E>(layer: Layer.Layer<Store, E>): ReadonlyArray<StoreCase> =>
  Object.entries(checks).map(([name, check]) => ({
    name,
    run: Effect.flatMap(Store, (store) => Effect.scoped(check(subject(store)))).pipe(Effect.provide(layer))
  }))
