import * as Effect from "effect/Effect"
import { posix } from "node:path"
import { InvalidPath, PathNotFound } from "../../domain/Errors.js"
import type { StoreService } from "../../services/Store.js"
import * as Blobs from "./Blobs.js"
import { type Access, changing, find, type WorkspaceRow } from "./Catalogue.js"
import { checkout } from "./directories.js"
import * as Drafts from "./Drafts.js"
import type { At, Operations, Summary } from "./Service.js"
import { isThrownAway, openDrafts } from "./sessions.js"
import * as StoredSandbox from "./StoredSandbox.js"
import * as Times from "./Times.js"
import { exportTo } from "./transfer.js"
import { changesBetween, isPath, quoted } from "./Tree.js"
import * as Versions from "./Versions.js"

export const operations = (access: Access, store: StoreService): Operations => {
  const { db, actor } = access

  const reading = <A, E>(name: string, read: (head: WorkspaceRow) => Effect.Effect<A, E>) =>
    Effect.flatMap(find(access, name, "read"), read)

  const checkDraft = ({ id, name }: WorkspaceRow, session: string) =>
    Effect.whenEffect(Drafts.missing(name, session), isThrownAway(db, store, id, session))

  const treeOf = (head: WorkspaceRow, at: At = head.version) =>
    Effect.gen(function* () {
      if (typeof at === "number") return yield* Versions.treeAt(db, head, at)
      yield* checkDraft(head, at.session)
      return (yield* Drafts.treesOf(db, head, yield* Drafts.find(db, head, at.session))).after
    })

  const timesOf = (head: WorkspaceRow, at: At = head.version) =>
    typeof at === "number"
      ? Times.at(db, head.id, at)
      : Effect.flatMap(Drafts.find(db, head, at.session), (draft) => Drafts.timesOf(db, head.id, draft))

  const sourceOf = (head: WorkspaceRow, at: At) =>
    typeof at === "number"
      ? Effect.succeed(Math.max(0, at - 1))
      : Effect.map(Drafts.find(db, head, at.session), ({ base }) => base)

  return {
    list: db.query<Summary>(
      `SELECT name, w.version, v.at FROM surefoot_workspaces w
       JOIN surefoot_workspace_versions v ON v.workspace = id AND v.version = w.version WHERE name IS NOT NULL
       ${actor === undefined ? "" : "AND id IN (SELECT workspace FROM surefoot_workspace_rights WHERE actor = ?)"}
       ORDER BY name`,
      actor === undefined ? [] : [actor]
    ),
    history: (name) => reading(name, (head) => Versions.history(db, head)),
    drafts: (name) => reading(name, ({ id }) => openDrafts(db, store, id)),
    entries: (name, at) => reading(name, (head) => treeOf(head, at)),
    read: (name, given, at) =>
      Effect.gen(function* () {
        const head = yield* find(access, name, "read")
        const path = posix.normalize(given)
        const invalid = (why: string) => new InvalidPath({ path: given, message: `${quoted(given)} ${why}.` })
        if (!isPath(path)) return yield* invalid("is not a path inside the workspace")
        const entry = yield* typeof at === "object"
          ? Effect.map(treeOf(head, at), (tree) => tree.get(path))
          : Versions.entryAt(db, head, at ?? head.version, path)
        if (entry === undefined) {
          return yield* new PathNotFound({ path: given, message: `${name} has no file ${quoted(given)}.` })
        }
        if (entry.kind !== "file") return yield* invalid(`is a ${entry.kind}`)
        let bytes: Uint8Array = new Uint8Array()
        yield* Blobs.each(db, head.id, [[entry.content, entry.size]], (blobs) =>
          Effect.sync(() => blobs.forEach((found) => (bytes = found)))
        )
        return bytes
      }),
    diff: (name, range = {}) =>
      Effect.gen(function* () {
        const head = yield* find(access, name, "read")
        const to = range.to ?? head.version
        const next = yield* treeOf(head, to)
        const last = yield* treeOf(head, range.from ?? (yield* sourceOf(head, to)))
        return Array.from(changesBetween(last, next), ([path, after]) => ({
          path,
          before: last.get(path),
          after
        })).sort((a, b) => (a.path < b.path ? -1 : 1))
      }),
    checkout: (name, directory, at) =>
      reading(name, (head) =>
        Effect.flatMap(Effect.zip(treeOf(head, at), timesOf(head, at)), ([tree, times]) =>
          checkout(db, head.id, tree, times, directory)
        )
      ),
    export: (name, file, options) => exportTo(access, store, name, file, options),
    rollback: (name, restored) =>
      changing(access, name, "commit", (head) =>
        Effect.gen(function* () {
          const changes = changesBetween(yield* treeOf(head), yield* treeOf(head, restored))
          const [latest, earlier] = [yield* timesOf(head), yield* timesOf(head, restored)]
          const version = yield* Versions.append(access, head, { origin: "rollback", restored }, changes)
          const times = Array.from(earlier).filter(([path, time]) => changes.has(path) || latest.get(path) !== time)
          return yield* Effect.as(Times.write(db, head.id, version, new Map(times)), version)
        })
      ),
    commit: (name, session, options) =>
      Effect.zipRight(
        Effect.flatMap(find(access, name, "commit"), (head) => checkDraft(head, session)),
        changing(access, name, "commit", (head) =>
          Effect.flatMap(Drafts.find(db, head, session), (draft) => Drafts.commit(access, head, draft, options?.prefer))
        )
      ),
    discard: (name, session) =>
      changing(access, name, "commit", (head) =>
        Effect.zipRight(Drafts.find(db, head, session), Drafts.discard(db, head.id, session))
      ),
    sandbox: (options) => StoredSandbox.make(access, store, options)
  }
}
