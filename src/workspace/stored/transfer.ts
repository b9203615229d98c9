import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import { deflateRawSync, inflateRawSync } from "node:zlib"
import {
  InvalidPath,
  InvalidState,
  type LimitExceeded,
  type PathNotFound,
  StoreCorrupt,
  WorkspaceConflict
} from "../../domain/Errors.js"
import type { Json } from "../../domain/Json.js"
import { decodeShape } from "../../domain/Shape.js"
import * as Archive from "../../archive/Archive.js"
import type { StoreService } from "../../services/Store.js"
import type { DatabaseError } from "../../stores/Database.js"
import * as Blobs from "./Blobs.js"
import { type Access, type AccessError, establish, find, grant, grants, rights } from "./Catalogue.js"
import { openDrafts } from "./sessions.js"
import { batches, locked } from "./tables.js"
import * as Times from "./Times.js"
import {
  type Entry,
  excess,
  hasParent,
  isPath,
  type Limits,
  maxPathBytes,
  over,
  parentOf,
  quoted,
  staysInside
} from "./Tree.js"
import * as Versions from "./Versions.js"

const kind: Archive.Kind = { name: "workspace", version: 1 }

const Label = Schema.String.pipe(Schema.maxLength(512))
const Size = Schema.NonNegativeInt

const ArchivedEntry = Schema.Struct({
  kind: Schema.Literal("file", "directory", "link"),
  mode: Schema.Int.pipe(Schema.between(0, 0o777)),
  content: Schema.String,
  size: Size
})

const Workspace = Schema.TaggedStruct("Workspace", {
  name: Schema.String,
  rights: Schema.Array(Schema.Tuple(Label, Schema.Literal(...rights)))
})
const Version = Schema.TaggedStruct("Version", {
  ...Versions.Version.fields,
  paths: Schema.Array(Schema.Tuple(Schema.String, Schema.NullOr(ArchivedEntry))),
  times: Schema.optional(Schema.Array(Schema.Tuple(Schema.String.pipe(Schema.maxLength(maxPathBytes)), Size)))
})
/** `data` is raw deflate in base64. */
const Blob = Schema.TaggedStruct("Blob", { hash: Schema.String, size: Size, data: Schema.String })

const decode = decodeShape(Schema.Tuple([Workspace], Schema.Union(Version, Blob)))

export const exportTo = (
  access: Access,
  store: StoreService,
  name: string,
  file: string,
  options: { readonly withoutDrafts?: boolean | undefined } = {}
): Effect.Effect<void, AccessError | WorkspaceConflict | InvalidState | LimitExceeded> =>
  Effect.gen(function* () {
    const { db } = access
    // Versions never change, so those up to this head are a snapshot, whatever is committed meanwhile.
    const head = yield* find(access, name, "read")
    const pending = (yield* openDrafts(db, store, head.id)).find(({ mode }) => mode === "commit")
    if (pending !== undefined && !options.withoutDrafts) {
      return yield* new InvalidState({
        reason: "mid-commit",
        message: `Session ${pending.session} has changes to ${name} that are still to be committed.`,
        remedy: "Let its turn complete, or commit or discard its draft, or export without drafts."
      })
    }
    const allowed = access.actor === undefined ? Object.entries(yield* grants(db, head.id)) : []
    const records: Array<Json> = [{ _tag: "Workspace", name, rights: allowed }]
    const sizes = new Map<string, number>()
    for (const version of yield* Versions.history(db, head)) {
      const changes = yield* Versions.changesIn(db, head.id, version.version - 1, version.version)
      for (const entry of changes.values()) if (entry?.kind === "file") sizes.set(entry.content, entry.size)
      const paths = Array.from(changes, ([path, entry]) => [path, entry ? { ...entry } : null])
      const times = Array.from(yield* Times.setBy(db, head.id, version.version)).sort(([a], [b]) => (a < b ? -1 : 1))
      records.push({ _tag: "Version", ...version, paths, ...(times.length > 0 && { times }) })
    }
    yield* checkExpansion(access.limits, sizes.values())
    let written = 0
    yield* Blobs.each(db, head.id, sizes, (blobs) => {
      for (const [hash, bytes] of blobs) {
        const data = deflateRawSync(bytes).toString("base64")
        records.push({ _tag: "Blob", hash, size: bytes.length, data })
        written += data.length
      }
      const most = Archive.maxArchiveBytes
      return written > most ? over("The archive's bytes come to at least", written, "the limit", most) : Effect.void
    })
    yield* Effect.catchTag(Archive.writeNew(file, yield* Archive.pack(kind, records)), "InvalidState", (cause) =>
      Effect.fail(new WorkspaceConflict({ paths: [file], message: cause.message, cause }))
    )
  })

const checkExpansion = ({ maxBytes }: Limits, sizes: Iterable<number>): Effect.Effect<void, LimitExceeded> => {
  const total = Array.from(sizes).reduce((sum, size) => sum + size, 0)
  return total > 2 * maxBytes
    ? over("The bytes of all versions come to", total, "twice maxBytes", 2 * maxBytes)
    : Effect.void
}

const damaged = (file: string, why: string, cause?: unknown) =>
  new StoreCorrupt({ reason: "format", message: `${file} is not a sound workspace archive: ${why}.`, cause })

const leaves = (file: string, path: string, why: string) =>
  new InvalidPath({ path, message: `In ${file}, ${quoted(path)} ${why}.`, remedy: "Do not trust this archive." })

const fits = (entry: Entry, sizes: ReadonlyMap<string, number>) =>
  entry.kind === "file"
    ? entry.size === sizes.get(entry.content)
    : entry.size === Buffer.byteLength(entry.content) && (entry.kind === "link" || entry.size === 0)

/** Replays the history, since a rollback can bring back any version of it. The cost is that of the changes alone. */
const checkHistory = (
  file: string,
  limits: Limits,
  versions: ReadonlyArray<typeof Version.Type>,
  sizes: ReadonlyMap<string, number>
) =>
  Effect.gen(function* () {
    const tree = new Map<string, Entry>()
    const children = new Map<string, number>()
    let bytes = 0
    if (versions.length === 0) return yield* damaged(file, "it has no version")
    for (const [index, { version, paths }] of versions.entries()) {
      if (version !== index + 1) return yield* damaged(file, `version ${index + 1} is missing`)
      if (new Map(paths).size < paths.length) return yield* damaged(file, `version ${version} names a path twice`)
      for (const [path, entry] of paths) {
        if (!isPath(path)) return yield* leaves(file, path, "is not a plain path inside the workspace")
        if (entry?.kind === "link" && !staysInside(path, entry.content)) {
          return yield* leaves(file, path, "is a link that may lead out of the workspace")
        }
        if (entry && !fits(entry, sizes)) return yield* damaged(file, `the content of ${quoted(path)} is missing`)
        bytes += (entry?.size ?? 0) - (tree.get(path)?.size ?? 0)
        const parent = parentOf(path)
        children.set(parent, (children.get(parent) ?? 0) + Number(entry !== null) - Number(tree.has(path)))
        if (entry === null) tree.delete(path)
        else tree.set(path, entry)
      }
      for (const [path, entry] of paths) {
        if ((entry && !hasParent(tree, path)) || (entry?.kind !== "directory" && children.get(path))) {
          return yield* leaves(file, path, "is part of a path that passes through something other than a directory")
        }
        yield* excess(limits, path, entry?.size ?? 0, bytes, tree.size) ?? Effect.void
      }
    }
  })

/** Inflating stops at the size that was declared, and checked against the limits. */
const inflate = (file: string, { hash, size, data }: typeof Blob.Type) =>
  Effect.try({
    try: () => inflateRawSync(Buffer.from(data, "base64"), { maxOutputLength: size + 1 }),
    catch: (cause) => damaged(file, `a file does not unpack to the ${size} bytes that it declares`, cause)
  }).pipe(
    Effect.filterOrFail(
      (bytes) => bytes.length === size && Blobs.hashOf(bytes) === hash,
      () => new StoreCorrupt({ reason: "integrity", message: `A file in ${file} fails its checksum.` })
    ),
    Effect.map((bytes) => [hash, bytes] as const)
  )

export const importFrom = (
  access: Access,
  file: string,
  options: { readonly name?: string | undefined } = {}
): Effect.Effect<string, PathNotFound | InvalidPath | WorkspaceConflict | LimitExceeded | DatabaseError> =>
  Effect.gen(function* () {
    const { db, limits } = access
    const lines = yield* Archive.unpack(kind, yield* Archive.readText(file), file)
    const [workspace, ...records] = yield* Effect.mapError(decode(lines), (cause) =>
      damaged(file, "a record has the wrong shape", cause)
    )
    const versions = records.filter((record) => record._tag === "Version")
    const blobs = records.filter((record) => record._tag === "Blob")
    yield* checkHistory(file, limits, versions, new Map(blobs.map(({ hash, size }) => [hash, size])))
    yield* checkExpansion(
      limits,
      blobs.map(({ size }) => size)
    )
    for (const blob of blobs) {
      yield* excess(limits, blob.hash, blob.size, 0, 0) ?? Effect.void
      yield* inflate(file, blob)
    }

    const name = options.name ?? workspace.name
    yield* establish(access, name, (id) =>
      Effect.gen(function* () {
        for (const batch of batches(blobs, ({ size }) => size)) {
          const contents = new Map(yield* Effect.forEach(batch, (blob) => inflate(file, blob)))
          yield* locked(db, id, Blobs.put(db, id, contents))
        }
        for (const batch of batches(versions)) {
          const write = (version: typeof Version.Type) =>
            Versions.write(
              db,
              id,
              version,
              new Map(version.paths.map(([path, entry]) => [path, entry ?? undefined]))
            ).pipe(Effect.zipRight(Times.write(db, id, version.version, new Map(version.times))))
          yield* locked(db, id, Effect.forEach(batch, write))
        }
        for (const [actor, right] of workspace.rights) yield* grant(db, id, actor, right)
      })
    )
    return name
  })
