import * as Effect from "effect/Effect"
import { sep } from "node:path"
import { LimitExceeded } from "../../domain/Errors.js"
import { excerpt } from "../../domain/Text.js"

/** What lies at one path of a workspace. */
export interface Entry {
  readonly kind: "file" | "directory" | "link"
  /** The nine permission bits. */
  readonly mode: number
  /** A file's SHA-256, a link's target, and nothing for a directory. */
  readonly content: string
  readonly size: number
}

/** Every entry by its path. Each one's parent is a directory of the same tree. */
export type Tree = ReadonlyMap<string, Entry>

/** The new entry for each path that changed, or nothing for one that was removed. */
export type Changes = ReadonlyMap<string, Entry | undefined>

export interface Limits {
  readonly maxFileBytes: number
  readonly maxBytes: number
  readonly maxEntries: number
}

export const maxPathBytes = 1024

export const quoted = (path: string): string => JSON.stringify(excerpt(path, 200))

export const parentOf = (path: string): string => path.slice(0, Math.max(0, path.lastIndexOf("/")))

const isName = (name: string) => name !== "" && name !== "." && name !== ".." && !name.includes(sep)

const isText = (text: string) => !text.includes("\0") && text.isWellFormed() && Buffer.byteLength(text) <= maxPathBytes

export const isPath = (path: string): boolean => isText(path) && path.split("/").every(isName)

/**
 * A link may climb only at the start of its target, where it climbs real directories. Later on it could climb out of
 * wherever another link led. So each link can be judged alone, and no mix of such links leads out.
 */
export const staysInside = (path: string, target: string): boolean => {
  const names = target.split("/").filter((name) => name !== "" && name !== ".")
  const climbs = names.lastIndexOf("..") + 1
  return (
    isText(target) &&
    /^[^/]/.test(target) &&
    climbs < path.split("/").length &&
    names.every((name, index) => (index < climbs ? name === ".." : isName(name)))
  )
}

export const same = (a: Entry | undefined, b: Entry | undefined): boolean =>
  a === b || (a?.kind === b?.kind && a?.mode === b?.mode && a?.content === b?.content)

export const hasParent = (tree: Tree, path: string): boolean =>
  !path.includes("/") || tree.get(parentOf(path))?.kind === "directory"

const put = (tree: Map<string, Entry>, path: string, entry: Entry | undefined) =>
  entry === undefined ? tree.delete(path) : tree.set(path, entry)

export const apply = (tree: Tree, changes: Iterable<readonly [string, Entry | undefined]>): Map<string, Entry> => {
  const next = new Map(tree)
  for (const [path, entry] of changes) put(next, path, entry)
  return next
}

export const changesBetween = (before: Tree, after: Tree): Changes => {
  const changes = new Map<string, Entry | undefined>()
  for (const [path, entry] of after) if (!same(before.get(path), entry)) changes.set(path, entry)
  for (const path of before.keys()) if (!after.has(path)) changes.set(path, undefined)
  return changes
}

/** Joins what two sides did to `base`. Where they disagree, the result has the `winner`'s entries. */
export const merge = (base: Tree, winner: Tree, loser: Tree): { tree: Tree; conflicts: ReadonlyArray<string> } => {
  const tree = new Map(winner)
  const conflicts = new Set<string>()
  for (const [path, entry] of changesBetween(base, loser)) {
    if (same(winner.get(path), base.get(path))) put(tree, path, entry)
    else if (!same(winner.get(path), entry)) conflicts.add(path)
  }
  // One side may have put something in a directory that the other side removed. A parent sorts before its children.
  for (const path of Array.from(tree.keys()).sort()) {
    if (hasParent(tree, path)) continue
    conflicts.add(path)
    if (!winner.has(path)) tree.delete(path)
    else for (let up = parentOf(path); up !== ""; up = parentOf(up)) put(tree, up, winner.get(up))
  }
  return { tree, conflicts: Array.from(conflicts).sort() }
}

export const over = (what: string, actual: number, setting: string, limit: number): LimitExceeded =>
  new LimitExceeded({ limit, actual, message: `${what} ${actual}, and ${setting} is ${limit}.` })

/** The limit, if any, that a tree breaks once it has this entry and these totals. */
export const excess = (
  { maxFileBytes, maxBytes, maxEntries }: Limits,
  path: string,
  size: number,
  bytes: number,
  entries: number
): LimitExceeded | undefined => {
  if (size > maxFileBytes) return over(`The bytes of ${quoted(path)} come to`, size, "maxFileBytes", maxFileBytes)
  if (bytes > maxBytes) return over("The workspace's bytes come to at least", bytes, "maxBytes", maxBytes)
  if (entries > maxEntries) return over("The workspace's entries come to at least", entries, "maxEntries", maxEntries)
  return undefined
}

export const checkLimits = (limits: Limits, tree: Tree): Effect.Effect<void, LimitExceeded> => {
  let bytes = 0
  for (const [path, { size }] of tree) {
    const error = excess(limits, path, size, (bytes += size), tree.size)
    if (error !== undefined) return error
  }
  return Effect.void
}
