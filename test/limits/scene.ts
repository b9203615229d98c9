import { Effect, Layer } from "effect"
import { once } from "node:events"
import { mkdirSync, mkdtempSync, realpathSync, rmSync, truncateSync, writeFileSync } from "node:fs"
import { createServer } from "node:http"
import { tmpdir } from "node:os"
import { dirname, join } from "node:path"
import { Agent, Answer, Approver, Run } from "surefoot"
import * as Sqlite from "surefoot/stores/Sqlite"
import { Scripted } from "surefoot/testing"
import { resultsIn } from "../support/agents.js"

export const text = (length) => "x".repeat(length)

export const times = (length, make) => Array.from({ length }, (_, index) => make(index))

/** JSON with this many levels. */
export const nested = (levels) => JSON.parse(`${'{"a":'.repeat(levels)}1${"}".repeat(levels)}`)

export const plain = Agent.make({ name: "plain" })

export const scripted = (script = () => "Done.") => Effect.provide(Scripted.make(script).layer)

export class ErrorResult {
  constructor(readonly text: string) {}
}

/** Completes a turn whose model makes these calls, and gives the last result's text, or fails with it if it is an error. */
export const replying = (agent, calls, layer = Layer.empty) =>
  Effect.gen(function* () {
    const model = Scripted.make(({ messages, session }) =>
      session === "s" && messages.length === 1 ? { calls } : "Done."
    )
    yield* Run.prompt(agent, "Go", { session: "s" }).pipe(
      Effect.provideService(Approver, { ask: () => Effect.succeedSome(Answer.allow()) }),
      Effect.provide(layer),
      Effect.provide(model.layer)
    )
    const { text, isError } = resultsIn(model.requests.at(-1)).at(-1)
    return isError ? yield* Effect.fail(new ErrorResult(text)) : text
  })

/** The same for one call of one tool. */
export const called = (tool, input = {}, layer?) =>
  replying(Agent.make({ name: "caller", tools: [tool] }), [{ name: tool.name, input }], layer)

/** A directory with these files, until the scope closes. A number stands for that many zeros, which take no space. */
export const directoryWith = (files = {}) =>
  Effect.acquireRelease(
    Effect.sync(() => {
      const directory = realpathSync(mkdtempSync(join(tmpdir(), "limit-")))
      for (const [path, content] of Array.isArray(files) ? files : Object.entries(files)) {
        const file = join(directory, path)
        mkdirSync(dirname(file), { recursive: true })
        writeFileSync(file, typeof content === "number" ? "" : content)
        if (typeof content === "number") truncateSync(file, content)
      }
      return directory
    }),
    (directory) => Effect.sync(() => rmSync(directory, { recursive: true }))
  )

/** The service of a layer that is built on a new SQLite file. */
export const onSqlite = (tag, layer) =>
  Effect.gen(function* () {
    const store = Sqlite.layer({ path: join(yield* directoryWith(), "store.db") })
    return yield* Effect.provide(tag, yield* Layer.build(Layer.provide(layer, store)))
  })

/** The address of a server on loopback, which reads each request whole and then answers it in this way. */
export const serving = (answer) =>
  Effect.gen(function* () {
    const server = createServer({ maxHeaderSize: 2 ** 16 }, async (request, response) =>
      answer(response, {
        url: request.url,
        method: request.method,
        body: Buffer.concat(await request.toArray().catch(() => [])).toString()
      })
    )
    yield* Effect.addFinalizer(() => Effect.sync(() => server.close().closeAllConnections()))
    yield* Effect.promise(() => once(server.listen(0, "127.0.0.1"), "listening"))
    return `http://127.0.0.1:${server.address().port}`
  })
