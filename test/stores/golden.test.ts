import { Effect, Layer, Queue, Schema } from "effect"
import Sqlite from "libsql"
import { copyFileSync, existsSync, symlinkSync, writeFileSync } from "node:fs"
import { join } from "node:path"
import { fileURLToPath } from "node:url"
import { Run, Session } from "surefoot"
import { Embedder } from "surefoot/memory/Embedder"
import * as Memory from "surefoot/memory/Memory"
import * as Location from "surefoot/stores/Location"
import * as Bus from "surefoot/team/Bus"
import * as Pool from "surefoot/team/Pool"
import * as StoredWorkspaces from "surefoot/workspace/StoredWorkspaces"
import { expect, it } from "vitest"
import { user } from "../cli/cli.js"
import { agentOf, echo, tool } from "../durable/support/scene.js"
import { testDirectory } from "../support/directory.js"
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

it.runIf(process.env.SUREFOOT_GOLDEN && !existsSync(golden(`store-${versions.at(-1)}.db`)))("is written", async () => {
  const [path, directory, version] = [testFile(), testDirectory(), versions.at(-1)]
  writeFileSync(join(directory, "run.sh"), "echo é\n", { mode: 0o700 })
  symlinkSync("run.sh", join(directory, "link"))
  await on(path, function* () {
    yield* Effect.provide(Run.prompt(agentOf(tool("pay")), "+pay", { session: "paid" }), Pool.layer(yield* pool))
    const workspaces = yield* StoredWorkspaces.StoredWorkspaces
    yield* workspaces.create("site", { directory })
    yield* workspaces.grant("site", "bob", "read")
    yield* workspaces.export("site", golden(`workspace-${version}.jsonl`))
    yield* (yield* Bus.Bus).publish(notes, "first", { key: "one" })
    const memory = yield* Memory.Memory
    const tea = yield* memory.remember(ann, { text: "Ann likes tea." })
    yield* memory.remember(ann, { text: "Her boat is moored here.", links: [tea] })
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
  yield* Effect.forkScoped((yield* Bus.Bus).subscribe(notes, "readers", (note) => heard.offer(note)))
  expect(yield* heard.take).toBe("first")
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
