import { Effect, Layer, Queue, Schema } from "effect"
import Sqlite from "libsql"
import { execFileSync } from "node:child_process"
import { copyFileSync, existsSync, statSync, symlinkSync, utimesSync, writeFileSync } from "node:fs"
import { join } from "node:path"
import { fileURLToPath } from "node:url"
import { Answer, Run, Session } from "surefoot"
import { Embedder } from "surefoot/memory/Embedder"
import * as Memory from "surefoot/memory/Memory"
import * as Location from "surefoot/stores/Location"
import * as Bus from "surefoot/team/Bus"
import * as Pool from "surefoot/team/Pool"
import * as StoredWorkspaces from "surefoot/workspace/StoredWorkspaces"
import { expect, it } from "vitest"
import { user } from "../cli/cli.js"
import { agentOf, barrier, echo, tool } from "../durable/support/scene.js"
import { scopedDirectory } from "../support/directory.js"
import { describePgvector } from "../support/postgres.js"
import { run, testFile } from "./support/harness.js"

// The files of a released version never change. SUREFOOT_GOLDEN=1 writes those of the last version, if it has none yet.
const versions = [1]
const golden = (name: string) => fileURLToPath(new URL(`golden/${name}`, import.meta.url))

const ann = { user: "ann" }
const notes = Bus.topic("notes", Schema.String)
const pool = Pool.stored({ name: "team", toolCalls: 5 })
const embedder = { id: "two-topics", embed: (texts) => Effect.succeed(texts.map(vectorOf)) }
const vectorOf = (text) => (/tea|drink/.test(text) ? [0.6, 0.8, 0] : [0, 0.1, 1])

const on = (path, body) =>
  Effect.gen(body).pipe(
    Effect.scoped,
    Effect.provide([
      Bus.layer(),
      StoredWorkspaces.layer(),
      Layer.provide(Memory.layer(), Layer.succeed(Embedder, embedder))
    ]),
    Effect.provide(Layer.merge(echo().layer, Location.layer(path))),
    run
  )

const surefoot = async (...args) => {
  const { status, stderr } = await (await user()).surefoot(args)
  expect(status, stderr).toBe(0)
}

const isToBeWritten = (name: string) => process.env.SUREFOOT_GOLDEN && !existsSync(golden(name))

function* fillEverything() {
  const directory = yield* scopedDirectory
  writeFileSync(join(directory, "run.sh"), "echo é\n", { mode: 0o700 })
  symlinkSync("run.sh", join(directory, "link"))
  yield* Effect.provide(Run.prompt(agentOf(tool("pay")), "+pay", { session: "paid" }), Pool.layer(yield* pool))
  const workspaces = yield* StoredWorkspaces.StoredWorkspaces
  yield* workspaces.create("site", { directory })
  yield* workspaces.grant("site", "bob", "read")
  yield* (yield* Bus.Bus).publish(notes, "first", { key: "one" })
  const memory = yield* Memory.Memory
  const tea = yield* memory.remember(ann, { text: "Ann likes tea." })
  yield* memory.remember(ann, { text: "Her boat is moored here.", links: [tea] })
}

it.runIf(isToBeWritten(`store-${versions.at(-1)}.db`))("is written", async () => {
  const [path, version] = [testFile(), versions.at(-1)]
  await on(path, function* () {
    yield* fillEverything()
    yield* (yield* StoredWorkspaces.StoredWorkspaces).export("site", golden(`workspace-${version}.jsonl`))
  })
  await surefoot("export", "--all", golden(`store-${version}.jsonl`), "--store", path)
  new Sqlite(path).prepare("VACUUM INTO ?").run([golden(`store-${version}.db`)])
})

function* holdsTheWorkspace() {
  const workspaces = yield* StoredWorkspaces.StoredWorkspaces
  expect(Object.fromEntries(yield* workspaces.entries("site"))).toMatchObject({
    link: { kind: "link", content: "run.sh" },
    "run.sh": { kind: "file", mode: 0o700 }
  })
  expect(Buffer.from(yield* workspaces.read("site", "run.sh")).toString()).toBe("echo é\n")
  expect(yield* workspaces.rights("site")).toEqual({ bob: "read" })
}

function* holdsEverything() {
  expect(yield* Session.get("paid")).toMatchObject({ status: "completed" })
  expect((yield* (yield* pool).balance).spent.toolCalls).toBe(1)
  yield* holdsTheWorkspace()

  const [tea] = yield* (yield* Memory.Memory).recall(ann, "drink")
  const byWords = Effect.flatMap(Memory.Memory, (plain) => plain.recall(ann, "mooring"))
  const [boat, linked] = yield* Effect.provide(byWords, Memory.layer())
  expect([tea.text, boat.text, linked.id]).toEqual(["Ann likes tea.", "Her boat is moored here.", tea.id])

  const heard = yield* Queue.unbounded()
  yield* Effect.forkScoped((yield* Bus.Bus).subscribe(notes, "readers", (note) => Queue.offer(heard, note)))
  expect(yield* Queue.take(heard)).toBe("first")
}

it.each(versions)("a database of version %i with every component opens whole", async (version) => {
  const path = testFile()
  copyFileSync(golden(`store-${version}.db`), path)
  await on(path, holdsEverything)
})

it.each(versions)("a store's archive of version %i is imported whole", async (version) => {
  const path = testFile()
  await surefoot("import", "--all", golden(`store-${version}.jsonl`), "--store", path)
  await on(path, holdsEverything)
})

it.each(versions)("a workspace's archive of version %i is imported whole", (version) =>
  on(testFile(), function* () {
    yield* (yield* StoredWorkspaces.StoredWorkspaces).import(golden(`workspace-${version}.jsonl`))
    yield* holdsTheWorkspace()
  })
)

// These components came after the first release, beside those of version 1.
const added = { database: "store-1-details.db", archive: "store-1-details.jsonl", workspace: "workspace-1-times.jsonl" }

it.runIf(isToBeWritten(added.database))("is written with the later components", async () => {
  const path = testFile()
  await on(path, function* () {
    const directory = yield* scopedDirectory
    writeFileSync(join(directory, "a"), "a")
    utimesSync(join(directory, "a"), 1e9, 1e9)
    const [workspaces, memory] = [yield* StoredWorkspaces.StoredWorkspaces, yield* Memory.Memory]
    yield* workspaces.create("site", { directory })
    yield* workspaces.export("site", golden(added.workspace))
    const boat = yield* memory.remember(ann, { text: "A boat" })
    yield* memory.remember(ann, { text: "Ann likes tea.", at: 1e12, relations: { [boat]: "aboard" } })
    const bus = yield* Bus.Bus
    for (const note of ["bad", "last"]) yield* bus.publish(notes, note)
    yield* Effect.flip(bus.subscribe(notes, "readers", Effect.fail, { attempts: 1, stopOn: (note) => note === "last" }))
  })
  await surefoot("export", "--all", golden(added.archive), "--store", path)
  new Sqlite(path).prepare("VACUUM INTO ?").run([golden(added.database)])
})

function* holdsTheDetails() {
  const workspaces = yield* StoredWorkspaces.StoredWorkspaces
  for (const name of ["site", yield* workspaces.import(golden(added.workspace), { name: "copy" })]) {
    const directory = join(yield* scopedDirectory, name)
    yield* workspaces.checkout(name, directory)
    expect(statSync(join(directory, "a")).mtimeMs).toBeCloseTo(1e12, 1)
  }
  const [tea, boat] = (yield* (yield* Memory.Facts).list(ann)).items
  expect(tea).toMatchObject({ at: 1e12, relations: { [boat.id]: "aboard" } })
  expect(yield* (yield* Bus.DeadLetters).list(notes, "readers")).toMatchObject([{ id: "notes#1", message: "bad" }])
}

const importsTheDetails = async (store) => {
  await surefoot("import", "--all", golden(added.archive), "--store", store)
  await on(store, holdsTheDetails)
}

it("dates, relations, dead letters and files' times open whole, from a database and from an archive", async () => {
  const path = testFile()
  copyFileSync(golden(added.database), path)
  await on(path, holdsTheDetails)
  await importsTheDetails(testFile())
})

describePgvector("on PostgreSQL", ({ server }) => {
  const program = (name, ...args) => execFileSync(join(server().bin, name), args, { encoding: "utf8" })

  it("dates, relations, dead letters and files' times are imported whole", async () =>
    importsTheDetails(await server().database()))

  it.runIf(isToBeWritten(`postgres-${versions.at(-1)}.sql`))("is written", async () => {
    const url = await server().database()
    await on(url, function* () {
      yield* fillEverything()
      yield* Effect.flip(
        Run.prompt(agentOf(tool("refund", undefined, { approval: true })), "+refund", { session: "waits" })
      )
      yield* Session.steer("waits", "(Hurry.)")
      const wiring = barrier()
      yield* wiring.crash(Run.prompt(agentOf(tool("wire", () => wiring.wait)), "+wire", { session: "crashed" }))
    })
    // Older versions of PostgreSQL know neither of these lines.
    const dump = program("pg_dump", "--no-owner", url).replace(/^(\\(un)?restrict|SET transaction_timeout) .*\n/gm, "")
    writeFileSync(golden(`postgres-${versions.at(-1)}.sql`), dump)
  })

  it.each(versions)(
    "a database of version %i with every component opens whole, and its turns go on",
    async (version) => {
      const url = await server().database()
      program("psql", url, "-Xq", "-v", "ON_ERROR_STOP=1", "-f", golden(`postgres-${version}.sql`))
      await on(url, function* () {
        yield* holdsEverything()
        const [refund, wire] = [tool("refund", undefined, { approval: true }), tool("wire")]
        const agent = agentOf(refund, wire)

        const [{ request }] = (yield* Session.get("waits")).requests
        const allowed = yield* Run.resume(agent, "waits", { answers: { [request]: Answer.allow() } })
        expect(allowed.text).toBe("refund | (Hurry.)")

        expect((yield* Session.list({ status: "crashed" })).items).toMatchObject([{ session: "crashed" }])
        const { calls } = yield* Effect.flip(Run.resume(agent, "crashed"))
        yield* Session.reconcile("crashed", calls[0].call, { ran: true, output: "found" })
        expect((yield* Run.resume(agent, "crashed")).text).toBe("found")
        expect([refund.keys.length, wire.keys.length]).toEqual([1, 0])

        yield* Run.prompt(agent, "Hello", { session: "new" })
        expect((yield* Session.list()).items.map(({ session }) => session)).toEqual(["new", "crashed", "waits", "paid"])
      })
    }
  )
})
