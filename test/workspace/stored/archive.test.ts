import { it } from "@effect/vitest"
import { Effect } from "effect"
import { createHash } from "node:crypto"
import { writeFileSync } from "node:fs"
import { join } from "node:path"
import { deflateRawSync } from "node:zlib"
import { Database } from "surefoot/stores/Database"
import * as StoredWorkspaces from "surefoot/workspace/StoredWorkspaces"
import { describe, expect } from "vitest"
import { pack } from "../../../src/archive/Archive.js"
import { scopedDirectory } from "../../support/directory.js"
import { sqlite } from "./support.js"

const blobOf = (bytes: Buffer) => ({
  _tag: "Blob",
  hash: createHash("sha256").update(bytes).digest("hex"),
  size: bytes.length,
  data: deflateRawSync(bytes).toString("base64")
})
const hello = blobOf(Buffer.from("hello"))
const zeros = blobOf(Buffer.alloc(1_000_000))

const file = (blob = hello) => ({ kind: "file", mode: 0o644, content: blob.hash, size: blob.size })
const link = (content: string) => ({ kind: "link", mode: 0o777, content, size: content.length })
const directory = { kind: "directory", mode: 0o755, content: "", size: 0 }

const archive = (versions, blobs = [hello], kind = { name: "workspace", version: 1 }) =>
  Effect.runSync(
    pack(kind, [
      { _tag: "Workspace", name: "w", rights: [] },
      ...versions.map((paths, index) => ({
        _tag: "Version",
        version: index + 1,
        at: 0,
        origin: "commit",
        changes: 1,
        paths: Object.entries(paths)
      })),
      ...blobs
    ])
  )

const sound = archive([{ d: directory, "d/a": file(), "d/up": link("../d/a") }])

/** Imports a text, and gives the outcome with the statements that were sent to the database. */
const importing = (text: string) =>
  Effect.gen(function* () {
    const path = join(yield* scopedDirectory, "w.jsonl")
    writeFileSync(path, text)
    const db = yield* Database
    const statements = []
    const query = (sql, parameters) => Effect.suspend(() => (statements.push(sql), db.query(sql, parameters)))
    const workspaces = yield* Effect.provideService(StoredWorkspaces.make({ maxBytes: 2_500_000 }), Database, {
      ...db,
      query
    })
    return { outcome: yield* Effect.merge(workspaces.import(path)), statements }
  }).pipe(Effect.scoped, Effect.provide(sqlite))

describe("importing a workspace", () => {
  it.live("takes a sound archive, also with a BOM and CRLF", () =>
    Effect.map(importing(`\ufeff${sound.replaceAll("\n", "\r\n")}`), ({ outcome, statements }) => {
      expect(outcome).toBe("w")
      expect(statements).toContainEqual(expect.stringMatching(/^INSERT/))
    })
  )

  const invalid = { _tag: "InvalidPath" }
  const large = { _tag: "LimitExceeded" }
  const corrupt = (reason: string) => ({ _tag: "StoreCorrupt", reason })
  it.live.each([
    ["..", archive([{ d: directory, "d/../../a": file() }]), invalid],
    ["an absolute path", archive([{ "/a": file() }]), invalid],
    ["a NUL in a path", archive([{ "a\0": file() }]), invalid],
    ["an absolute link", archive([{ a: link("/outside") }]), invalid],
    ["a link that climbs out", archive([{ d: directory, "d/a": link("../..") }]), invalid],
    ["links that lead out together", archive([{ a: link("."), b: link("a/..") }]), invalid],
    ["a file under a link", archive([{ a: link("b"), "a/c": file() }]), invalid],
    ["a directory that becomes a link", archive([{ d: directory, "d/a": file() }, { d: link("e") }]), invalid],
    ["a bad link in an old version", archive([{ a: link("..") }, { a: null }]), invalid],
    ["one content under many names", archive([{ a: file(zeros), b: file(zeros), c: file(zeros) }], [zeros]), large],
    ["a huge declared size", archive([{}], [{ ...zeros, size: 2 ** 40 }]), large],
    ["more than it declares", archive([{}], [{ ...zeros, size: 5 }]), corrupt("format")],
    ["a setuid file", archive([{ a: { ...file(), mode: 0o4755 } }]), corrupt("format")],
    ["a file without its content", archive([{ a: file() }], []), corrupt("format")],
    ["a content under another's hash", archive([{}], [{ ...zeros, hash: hello.hash }]), corrupt("integrity")],
    ["a changed line", sound.replace("d/up", "d/on"), corrupt("integrity")],
    ["its end cut off", sound.slice(0, -100), corrupt("integrity")],
    ["a session in it", archive([], [], { name: "session", version: 1 }), corrupt("format")],
    ["a later format", archive([{}], [], { name: "workspace", version: 2 }), corrupt("version")],
    ["foreign text", "PK\x03\x04", corrupt("format")]
  ])("refuses an archive with %s before anything is written", ([, text, error]) =>
    Effect.map(importing(text), (result) => expect(result).toMatchObject({ outcome: error, statements: [] }))
  )
})
