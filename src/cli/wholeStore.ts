import * as Effect from "effect/Effect"
import { createReadStream } from "node:fs"
import * as Archive from "../archive/Archive.js"
import * as Envelope from "../archive/Envelope.js"
import * as Location from "../stores/Location.js"
import { dump, kind } from "../stores/transfer/dump.js"
import { load } from "../stores/transfer/load.js"
import type { Counts } from "../stores/transfer/Part.js"
import { parts } from "./parts.js"
import * as Screen from "./terminal/Screen.js"
import { counted, plain } from "./terminal/text.js"

interface Flags {
  readonly store: string | undefined
  readonly json: boolean
}

const inBrief = (rows: Counts) => {
  const total = Object.values(rows).reduce((sum, count) => sum + count, 0)
  return `${counted(rows.surefoot_sessions ?? 0, "session")}, and ${counted(total, "row")} in all`
}

const toStdout = (text: string) => Effect.suspend(() => (Screen.write(text), Screen.drained))

/** `surefoot export --all`. */
export const exportAll = (file: string, { json, store }: Flags): Effect.Effect<void, unknown> =>
  Effect.gen(function* () {
    const { leftOut, rows } = yield* Effect.provide(
      file === "-" ? dump(parts, toStdout) : Archive.fillNew(file, (write) => dump(parts, write)),
      Location.layer(store, { create: false })
    )
    for (const name of leftOut) Screen.note(plain(`Left out the tables of ${name}, which are not Surefoot's to move.`))
    if (file !== "-") yield* Screen.result(json, { file, rows, leftOut }, plain(`Wrote ${inBrief(rows)}, to ${file}.`))
  })

/** `surefoot import --all`. The store is opened only for a file that starts as an archive should. */
export const importAll = (file: string, { json, store }: Flags): Effect.Effect<void, unknown> =>
  Effect.gen(function* () {
    const source = file === "-" ? "Standard input" : file
    const stream = yield* Effect.acquireRelease(
      Effect.sync(() => (file === "-" ? process.stdin : createReadStream(file))),
      (stream) => Effect.sync(() => stream.destroy())
    )
    const chunks: AsyncIterator<Uint8Array, undefined> = stream[Symbol.asyncIterator]()
    const pull = Effect.tryPromise({
      try: async () => (await chunks.next()).value,
      catch: (cause) => Archive.unreadable(source, cause)
    })
    const archive = yield* Envelope.read(kind, source, pull)
    const rows = yield* Effect.provide(load(parts, archive), Location.layer(store))
    yield* Screen.result(json, { rows }, `Imported ${inBrief(rows)}.`)
  }).pipe(Effect.scoped)
