import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import type { ActorForbidden, InvalidConfig, SandboxUnavailable } from "../domain/Errors.js"
import { countSetting, invalidSetting } from "../domain/Settings.js"
import { Sandbox } from "../services/Sandbox.js"
import { Store } from "../services/Store.js"
import { Database, type DatabaseError } from "../stores/Database.js"
import { changing, erase, find, grant, grants } from "./stored/Catalogue.js"
import { create } from "./stored/directories.js"
import { operations } from "./stored/operations.js"
import type { StoredWorkspacesService } from "./stored/Service.js"
import type { SandboxOptions } from "./stored/StoredSandbox.js"
import { scripts, timeScripts } from "./stored/tables.js"
import { importFrom } from "./stored/transfer.js"

export type { Right } from "./stored/Catalogue.js"
export type { Draft, Mode } from "./stored/Drafts.js"
export type { At, Difference, Operations, Summary, StoredWorkspacesService } from "./stored/Service.js"
export type { SandboxOptions } from "./stored/StoredSandbox.js"
export type { Entry } from "./stored/Tree.js"
export type { Version } from "./stored/Versions.js"

/** Versioned file trees that live in the sessions' database, and outlive any sandbox. */
export class StoredWorkspaces extends Context.Tag("surefoot/StoredWorkspaces")<
  StoredWorkspaces,
  StoredWorkspacesService
>() {}

/** The caps on each version of each workspace. */
export interface Options {
  /** The bytes of one file: 64 MiB by default, and at most 128 MiB. */
  readonly maxFileBytes?: number | undefined
  /** The bytes of all files. 1 GiB by default. */
  readonly maxBytes?: number | undefined
  /** Files, directories and links. 200,000 by default. */
  readonly maxEntries?: number | undefined
}

const MiB = 1024 * 1024

/** The service, on the database of the SQLite or PostgreSQL store. It adds its tables if they are missing. */
export const make = (
  options: Options = {}
): Effect.Effect<StoredWorkspacesService, InvalidConfig | DatabaseError, Database | Store> =>
  Effect.gen(function* () {
    const limits = {
      maxFileBytes: yield* countSetting("maxFileBytes", options.maxFileBytes ?? 64 * MiB),
      maxBytes: yield* countSetting("maxBytes", options.maxBytes ?? 1024 * MiB),
      maxEntries: yield* countSetting("maxEntries", options.maxEntries ?? 200_000)
    }
    // PostgreSQL sends a file as hex, in one string.
    if (limits.maxFileBytes > 128 * MiB) return yield* invalidSetting("maxFileBytes", "must be at most 128 MiB")
    const db = yield* Database
    const store = yield* Store
    yield* db.migrate("workspaces", scripts(db))
    yield* db.migrate("workspace-times", timeScripts)

    const owner = { db, limits, actor: undefined }
    const service = {
      ...operations(owner, store),
      create: (name, options) => create(owner, name, options),
      import: (file, options) => importFrom(owner, file, options),
      remove: (name) => changing(owner, name, "commit", ({ id }) => erase(db, id)),
      grant: (name, actor, right) => changing(owner, name, "commit", ({ id }) => grant(db, id, actor, right)),
      rights: (name) => Effect.flatMap(find(owner, name, "read"), ({ id }) => grants(db, id)),
      // A caller without types whose actor is missing must not become the owner.
      as: (actor) => operations({ db, limits, actor: actor ?? "" }, store)
    } satisfies { [Key in keyof StoredWorkspacesService]: Widened<StoredWorkspacesService[Key]> }
    // `ActorForbidden` is raised only for an actor, and the owner is none.
    return service as StoredWorkspacesService
  })

type Widened<Member> = Member extends (...given: infer Given) => Effect.Effect<infer A, infer E>
  ? (...given: Given) => Effect.Effect<A, E | ActorForbidden>
  : Member

/** Provides `StoredWorkspaces`. */
export const layer = (
  options?: Options
): Layer.Layer<StoredWorkspaces, InvalidConfig | DatabaseError, Database | Store> =>
  Layer.effect(StoredWorkspaces, make(options))

/** A `Sandbox` whose sessions work in a stored workspace, with an actor's rights if one is given. */
export const sandboxLayer = (
  options: SandboxOptions & { readonly actor?: string }
): Layer.Layer<Sandbox, InvalidConfig | SandboxUnavailable | DatabaseError, StoredWorkspaces> =>
  Layer.effect(
    Sandbox,
    Effect.flatMap(StoredWorkspaces, (all) => ("actor" in options ? all.as(options.actor) : all).sandbox(options))
  )
