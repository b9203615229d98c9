import { Context, Effect, Exit, Layer, Queue, Redacted, Scope, Stream } from "effect"
import { spawn } from "node:child_process"
import { once } from "node:events"
import { join } from "node:path"
import { createInterface } from "node:readline"
import { Store } from "surefoot"
import { Database } from "surefoot/stores/Database"
import { describe, onTestFinished, vi } from "vitest"
import { bundle } from "../../support/bundle.js"
import { testDirectory } from "../../support/directory.js"
import { describePostgres } from "../../support/postgres.js"

export const summary = { status: "running", agent: "test", title: "", needsPerson: false } as const

export const testFile = () => join(testDirectory(), "store.db")

export const run = Effect.runPromise

export const failure = (effect) => run(Effect.flip(Effect.scoped(effect)))

export const eventually = (check) => vi.waitFor(check, { timeout: 60_000, interval: 10 })

/** Builds a store's layer until the test ends, or `close` is called. */
export const connect = async (layer) => {
  const scope = await run(Scope.make())
  const close = () => run(Scope.close(scope, Exit.void))
  onTestFinished(close)
  const keep = (effect) => run(Scope.extend(effect, scope))
  const context = await keep(Layer.build(layer))
  const store = Context.get(context, Store)
  return {
    context,
    store,
    database: Context.get(context, Database),
    close,
    /** Runs an effect whose resources live as long as the store. */
    keep,
    write: (session, entries) =>
      run(Effect.scoped(Effect.flatMap(store.open(session), ({ append }) => append(entries, { summary })))),
    names: async (filter = {}) => (await run(store.list(filter, { limit: 100 }))).items.map(({ session }) => session),
    /** Starts a stream, and gives a way to wait for each element, or for its error. */
    follow: async (stream) => {
      const queue = await run(Queue.bounded(2))
      const offer = (next) => Queue.offer(queue, next)
      await keep(
        Effect.forkScoped(Effect.matchEffect(Stream.runForEach(stream, offer), { onSuccess: offer, onFailure: offer }))
      )
      return () => run(Queue.take(queue))
    }
  }
}

/** Starts worker.ts, behind a command such as `unshare` if one is given. */
export const worker = (...prefix: Array<string>) => {
  const [command, ...args] = [...prefix, process.execPath, bundle(new URL("worker.ts", import.meta.url))]
  const child = spawn(command, args, { stdio: ["pipe", "pipe", "inherit"] })
  const exited = once(child, "exit")
  const kill = () => (child.kill("SIGKILL"), exited)
  onTestFinished(kill)
  const lines = createInterface({ input: child.stdout })[Symbol.asyncIterator]()
  const call = async (...line) => {
    child.stdin.write(`${JSON.stringify(line)}\n`)
    return JSON.parse((await lines.next()).value ?? '"the worker died"')
  }
  return { child, call, exited, kill }
}

/** One suite for each database. `fresh` gives the location of an empty one. */
export const describeBoth = (title: string, suite: (fresh: () => Promise<string>) => void) => {
  describe(`${title}, on SQLite`, () => suite(async () => testFile()))
  describePostgres(`${title}, on PostgreSQL`, ({ freshUrl }) => suite(async () => Redacted.value(await run(freshUrl))))
}
