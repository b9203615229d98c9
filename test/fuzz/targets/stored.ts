import { Effect, Layer, Stream } from "effect"
import { mkdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs"
import { join } from "node:path"
import { Agent, Answer, Errors, Run, Session, Store } from "surefoot"
import * as Audit from "surefoot/hooks/Audit"
import * as Sqlite from "surefoot/stores/Sqlite"
import { Scripted } from "surefoot/testing"
import * as StoredWorkspaces from "surefoot/workspace/StoredWorkspaces"
import { archiveOf } from "../../../src/run/session/transfer.js"
import { agentWith, tool } from "../../support/agents.js"
import { sealed } from "../../support/archive.js"
import { scratch } from "../../support/scratch.js"
import { errorClasses, sampleOf } from "../../support/errors.js"
import { damaged, editValues, jsonText, pick } from "../mutate.js"

const recordsIn = (file) =>
  readFileSync(file, "utf8")
    .trim()
    .split("\n")
    .slice(0, -1)
    .map((line) => JSON.parse(line))

/** Damage to a text fails the checksum, so most cases are sealed after it. */
const archive = (given, records) =>
  given.sample % 10 === 0 ? damaged(given, records, sealed) : sealed(damaged(given, records).toString().split("\n"))

const golden = recordsIn("test/durable/golden/v1.jsonl")
const child = Agent.make({ name: "child", tools: [tool("wire", () => Effect.succeed(1), { approval: true })] })
const hire = tool("hire", (_, call) => Effect.as(call.delegate(child, "+wire"), 1), { sideEffect: "none" })
const agent = {
  ...agentWith(hire, ...["long", "pay", "mixed"].map((name) => tool(name, () => Effect.void))),
  name: "agent"
}

/** Everything that reads a journal. Each may refuse it. */
const use = (session, order) => {
  const changes = [
    Run.resume(agent, session, { answers: { "call00004/1/call00001": Answer.allow() } }),
    Run.resume(agent, session),
    Session.reconcile(session, "call00002", { ran: true, output: 1 }),
    Session.cancel(session)
  ]
  const steps = [
    Effect.map(Session.get(session), JSON.stringify),
    Effect.map(Stream.runCollect(Session.events(session, { follow: false })), JSON.stringify),
    Audit.approvals(session),
    Session.fork(session),
    archiveOf(session),
    pick(changes, order),
    Run.prompt(agent, "More", { session }),
    Session.remove(session)
  ]
  return Effect.forEach(steps, (step) => Effect.catchIf(step, Errors.isSurefootError, () => Effect.void))
}

const inMemory = (effect) => Effect.provide(effect, Scripted.make(() => "Done.").layer)

export const sessionArchives = {
  runs: 30,
  setUp: Effect.map(scratch, (directory) => (given) => {
    const file = join(directory, "session.jsonl")
    writeFileSync(file, archive(given, golden))
    return inMemory(Effect.flatMap(Session.import(file), (session) => use(session, given.edits[0].from)))
  })
}

const entries = golden
  .slice(
    2,
    golden.findLastIndex((line) => line.session)
  )
  .flatMap((line) => line.entry ?? [])
const summary = { status: "running", agent: "agent", title: "", needsPerson: false }

export const journals = {
  runs: 40,
  setUp: Effect.succeed(({ sample, edits }) =>
    Effect.gen(function* () {
      // A crash can end a journal anywhere, and the open turn is where an entry matters most.
      const kept = entries.slice(0, 4 + (sample % entries.length))
      const changed = [...kept.slice(0, -8), ...editValues(kept.slice(-8), edits)]
      const shallow = (entry) =>
        JSON.parse(jsonText(JSON.parse(JSON.stringify(entry).replace(/@deep-\w+/g, "@nested"))))
      const stored = changed.map((entry, index) => ({ ...shallow(entry), seq: index + 1 }))
      const store = yield* Store
      yield* Effect.scoped(Effect.flatMap(store.open("s"), (journal) => journal.append(stored, { summary })))
      const read = yield* Effect.either(Session.get("s"))
      yield* use("s", edits[0].from)
      yield* read
    }).pipe(inMemory)
  )
}

export const workspaceArchives = {
  runs: 40,
  setUp: Effect.gen(function* () {
    const directory = yield* scratch
    const [tree, sound, file] = ["tree", "sound.jsonl", "case.jsonl"].map((name) => join(directory, name))
    mkdirSync(join(tree, "d"), { recursive: true })
    writeFileSync(join(tree, "d/a"), "hello")
    symlinkSync("d/a", join(tree, "link"))
    const store = yield* Layer.build(Sqlite.layer({ path: join(directory, "s.db") }))
    const workspaces = yield* Effect.provide(StoredWorkspaces.make(), store)
    yield* workspaces.create("w", { directory: tree })
    yield* workspaces.grant("w", "ann", "read")
    yield* workspaces.export("w", sound)
    yield* workspaces.remove("w")
    const records = recordsIn(sound)
    return (given) =>
      Effect.gen(function* () {
        writeFileSync(file, archive(given, records))
        const name = yield* workspaces.import(file)
        // What was let in must be whole.
        const read = ([path, { kind }]) => (kind === "file" ? workspaces.read(name, path) : Effect.void)
        yield* Effect.orDie(Effect.flatMap(workspaces.entries(name), Effect.forEach(read)))
        yield* Effect.orDie(Effect.all([workspaces.history(name), workspaces.rights(name), workspaces.remove(name)]))
      })
  })
}

export const errors = {
  runs: 200,
  setUp: Effect.sync(() => {
    const samples = errorClasses.map(([, Class]) =>
      Errors.encode(new Class({ ...sampleOf(Class), cause: new Error("x") }))
    )
    return ({ sample, edits }) => {
      const [json = null] = editValues([pick(samples, sample)], edits)
      const error = Errors.decode(JSON.parse(jsonText(json)))
      JSON.stringify(Errors.encode(error))
      return error._tag === "Downstream" ? error : Effect.void
    }
  })
}
