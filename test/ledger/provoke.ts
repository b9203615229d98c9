import { Data, Effect, Layer, Schema } from "effect"
import { readFileSync, writeFileSync } from "node:fs"
import { join } from "node:path"
import Libsql from "libsql"
import { Agent, Answer, Run, Session } from "surefoot"
import * as Memory from "surefoot/memory/Memory"
import { Embedder } from "surefoot/memory/Embedder"
import * as Host from "surefoot/sandboxes/Host"
import { Database } from "surefoot/stores/Database"
import * as Sqlite from "surefoot/stores/Sqlite"
import * as Bus from "surefoot/team/Bus"
import * as Pool from "surefoot/team/Pool"
import { Scripted } from "surefoot/testing"
import { barrier } from "../durable/support/scene.js"
import { modelAt, wires } from "../providers/ask.js"
import { agentWith, hooksOf, tool } from "../support/agents.js"
import { testDirectory } from "../support/directory.js"
import { scopedModelServer } from "../support/ModelServer.js"
import { repository } from "../workspace/repository.js"
import { sqlite, withWorkspace } from "../workspace/stored/support.js"

// Situations that more than one row needs. None makes one of our errors itself: the product must raise it.

export const session = "s"
export const plain = agentWith()
export const ok = () => Effect.succeed("done")

export class Fraud extends Data.TaggedError("Fraud") {}

export const hi = (agent = plain, options = {}) => Run.prompt(agent, "Hi", { session, ...options })

/** A turn whose model calls the tool `t`. */
export const calling = (run, extra = {}, options = {}) =>
  Run.prompt(agentWith(tool("t", run, extra)), "+t", { session, ...options })

export const saying = (script, info?) => Effect.provide(Scripted.make(script, info).providerLayer)

export const hooked = (hook, turn = hi()) => Effect.provide(turn, hooksOf(hook))

export const deciding = (stage: string, decision, turn?) => hooked({ [stage]: () => Effect.succeed(decision) }, turn)

export const built = (layer) => Layer.build(layer)

export const fileOf = (content: string) => {
  const file = join(testDirectory(), "file")
  writeFileSync(file, content)
  return file
}

/** A turn against a server that gives this reply to every request. */
export const answered = (reply, { model = wires.chat as string, turn = hi(), ...options } = {}) =>
  Effect.flatMap(
    scopedModelServer(() => reply),
    (server) => Effect.provide(turn, modelAt(server, model, options))
  )

export const refusing = (status: number, error = {}) => answered({ status, body: { error } })

/** The address of a server of ours that has stopped. */
export const stopped = Effect.scoped(Effect.map(scopedModelServer([]), ({ url }) => new URL(url)))

export const typed = Agent.make({ name: "typed", output: Schema.Struct({ total: Schema.Number }), outputRetries: 0 })
export const mismatched = () => hi(typed).pipe(saying(() => "Twelve"))

export const gated = agentWith(tool("t", ok, { approval: true }))
export const suspended = (agent = gated) => Effect.flip(Run.prompt(agent, "+t", { session }))
export const allowing = ({ requests }, options?) => ({ answers: { [requests[0].request]: Answer.allow(options) } })

export const answeringNoCall = () =>
  Effect.zipRight(suspended(), Run.resume(gated, session, { answers: { nobody: Answer.allow() } }))

export const resumingWithoutTool = () =>
  Effect.flatMap(suspended(), (asked) => Run.resume(plain, session, allowing(asked)))

export const resumingClosed = () => Effect.zipRight(hi(), Run.resume(plain, session))

/** A turn that is in the middle of a call, until the scope closes. */
export const midCall = Effect.suspend(() => {
  const point = barrier()
  return point.start(calling(() => point.wait))
})

export const underPool = (limits, turn = hi()) =>
  Effect.flatMap(Pool.make({ name: "pool", ...limits }), (pool) => Effect.provide(turn, Pool.layer(pool)))

export const opening = (files) => repository(files).open({ trust: true, strict: true })

export const onHost = (use, options = {}) =>
  Effect.gen(function* () {
    const directory = testDirectory()
    const box = yield* (yield* Host.make({ directory, ...options })).acquire(session)
    return yield* use(box, directory)
  })

/** With the stored workspace `w`, which holds the file `a`. */
export const stored = (body, options?) => () => withWorkspace(sqlite, "echo 1 > a", body, options)

export const sql = (statement: string) => Effect.flatMap(Database, (database) => database.query(statement))

/** A SQLite file that holds a session, and another program's connection to it. */
export const database = Effect.gen(function* () {
  const path = join(testDirectory(), "s.db")
  yield* Effect.provide(hi(), Sqlite.layer({ path }))
  const other = new Libsql(path)
  yield* Effect.addFinalizer(() => Effect.sync(() => other.close()))
  return { path, other }
})

export const whileLocked = function* () {
  const { path, other } = yield* database
  const store = yield* built(Sqlite.layer({ path, lockTimeout: 10 }))
  other.exec("BEGIN IMMEDIATE")
  yield* Effect.provide(hi(), store).pipe(Effect.ensuring(Effect.sync(() => other.exec("ROLLBACK"))))
}

/** Imports a session's export after this change to its text. */
export const importing = (change: (text: string) => string) =>
  Effect.gen(function* () {
    const file = join(testDirectory(), "export")
    yield* Effect.zipRight(hi(), Session.export(session, file))
    yield* Session.import(fileOf(change(readFileSync(file, "utf8"))), { as: "copy" })
  })

export const ann = { user: "ann" }

/** With a memory in SQLite, whose embedder is `embed` if there is one. */
export const inMemory =
  (body, { embed, ...options }: Memory.Options & { embed? } = {}) =>
  () =>
    Effect.flatMap(Memory.Memory, (memory) => Effect.gen(() => body(memory))).pipe(
      Effect.provide(Memory.layer(options)),
      Effect.provide([sqlite, embed ? Layer.succeed(Embedder, { id: "test", embed }) : Layer.empty])
    )

export const remembering = (text: string, options?) =>
  inMemory(function* (memory) {
    yield* memory.remember(ann, { text })
  }, options)

export const topic = Bus.topic("topic", Schema.String)

export const onBus = (use, options?) =>
  Effect.provide(Effect.flatMap(Bus.Bus, use), Layer.provideMerge(Bus.layer(options), sqlite))
