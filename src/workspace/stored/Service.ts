import type * as Effect from "effect/Effect"
import type {
  ActorForbidden,
  InvalidConfig,
  InvalidPath,
  InvalidState,
  LimitExceeded,
  PathNotFound,
  SandboxUnavailable,
  WorkspaceConflict
} from "../../domain/Errors.js"
import type { SandboxService } from "../../services/Sandbox.js"
import type { DatabaseError } from "../../stores/Database.js"
import type { Right } from "./Catalogue.js"
import type { CreateError, CreateOptions } from "./directories.js"
import type { Draft } from "./Drafts.js"
import type { Skipped } from "./scan.js"
import type { SandboxOptions } from "./StoredSandbox.js"
import type { Entry } from "./Tree.js"
import type { Version } from "./Versions.js"

/** A version's number, or a session's draft. */
export type At = number | { readonly session: string }

/** One path that differs. An added one has no `before`, and a removed one has no `after`. */
export interface Difference {
  readonly path: string
  readonly before: Entry | undefined
  readonly after: Entry | undefined
}

/** A workspace's name and latest version, and when that was made. */
export interface Summary {
  readonly name: string
  readonly version: number
  readonly at: number
}

/** What can be done with workspaces that exist. `Forbidden` is `ActorForbidden` for an actor, and nothing for the owner. */
export interface Operations<Forbidden = ActorForbidden> {
  /** The workspaces that may be read, by name. */
  readonly list: Effect.Effect<ReadonlyArray<Summary>, DatabaseError>
  /** Every version, the oldest first. */
  readonly history: (name: string) => Found<ReadonlyArray<Version>, Forbidden>
  /** The sessions that have changes which are neither committed nor discarded. */
  readonly drafts: (name: string) => Found<ReadonlyArray<Draft>, Forbidden>
  /** Every entry by its path, in the latest version unless you say otherwise. */
  readonly entries: (name: string, at?: At) => Found<ReadonlyMap<string, Entry>, Forbidden>
  /** The bytes of an ordinary file. It follows no link. */
  readonly read: (name: string, path: string, at?: At) => Found<Uint8Array, Forbidden | InvalidPath>
  /** `to` is the latest version by default, and `from` is what `to` was made from. */
  readonly diff: (
    name: string,
    range?: { readonly from?: At | undefined; readonly to?: At | undefined }
  ) => Found<ReadonlyArray<Difference>, Forbidden>
  /** Writes the files into a directory that does not exist yet. */
  readonly checkout: (name: string, directory: string, at?: At) => Found<void, Forbidden | WorkspaceConflict>
  /** Writes every version to a new file. Drafts are not exported, so one that awaits its commit is `InvalidState`. */
  readonly export: (
    name: string,
    file: string,
    options?: { readonly withoutDrafts?: boolean | undefined }
  ) => Found<void, Forbidden | WorkspaceConflict | InvalidState | LimitExceeded>
  /** Adds a version that has the files of an earlier one, and gives its number. Nothing leaves the history. */
  readonly rollback: (name: string, version: number) => Found<number, Forbidden>
  /** Commits a session's draft now, and gives the latest version. `prefer` says whose files win a conflict. */
  readonly commit: (
    name: string,
    session: string,
    options?: { readonly prefer?: "draft" | "workspace" | undefined }
  ) => Found<number, Forbidden | WorkspaceConflict | LimitExceeded>
  /** Throws a session's draft away. It takes the `commit` right, since the draft may be another actor's. */
  readonly discard: (name: string, session: string) => Found<void, Forbidden>
  /** A `Sandbox` whose sessions work in a stored workspace. */
  readonly sandbox: (
    options: SandboxOptions
  ) => Effect.Effect<SandboxService, InvalidConfig | SandboxUnavailable | DatabaseError>
}

type Found<A, E = never> = Effect.Effect<A, E | PathNotFound | DatabaseError>

/** What the database's owner can do. */
export interface StoredWorkspacesService extends Operations<never> {
  /** Makes version 1. `skipped` lists what a workspace cannot hold, such as pipes and links that lead out. */
  readonly create: (
    name: string,
    options?: CreateOptions
  ) => Effect.Effect<{ readonly entries: number; readonly skipped: ReadonlyArray<Skipped> }, CreateError>
  /** Checks a whole archive, then makes a workspace of it, and gives its name: the archive's own by default. */
  readonly import: (
    file: string,
    options?: { readonly name?: string | undefined }
  ) => Found<string, InvalidPath | WorkspaceConflict | LimitExceeded>
  /** Deletes a workspace with its history and its drafts. */
  readonly remove: (name: string) => Found<void>
  /** Sets an actor's right, in place of the one that it had. */
  readonly grant: (name: string, actor: string, right: Right | "none") => Found<void>
  readonly rights: (name: string) => Found<Readonly<Record<string, Right>>>
  /** The same workspaces, as far as an actor's rights go. Who the actor is, is your word. */
  readonly as: (actor: string) => Operations
}
