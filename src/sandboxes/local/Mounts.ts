import * as Effect from "effect/Effect"
import { lstatSync } from "node:fs"
import { join, relative, sep } from "node:path"
import { SandboxUnavailable } from "../../domain/Errors.js"
import { messageOf } from "../../domain/Text.js"
import { isWithin } from "./Paths.js"
import { isPlaceholder, type Placeholder } from "./Placeholders.js"

export interface Mount {
  readonly source: string
  readonly target: string
  readonly writable: boolean
}

/** What commands may reach, as real paths. Each appears in the sandbox under its own name. */
export interface Access {
  readonly root: string
  readonly readable: ReadonlyArray<string>
  readonly writable: ReadonlyArray<string>
}

export interface Plan {
  /** Parents come before their children. */
  readonly mounts: ReadonlyArray<Mount>
  readonly placeholders: ReadonlyArray<Placeholder>
}

const unsupported = (message: string, remedy: string, cause?: unknown): SandboxUnavailable =>
  new SandboxUnavailable({ reason: "unsupported", message, remedy, cause })

/** A grant lifts a path's protection if it names that path, or a part of the workspace that holds it. */
export const isLifted = ({ root, writable }: Access, path: string): boolean =>
  writable.some((grant) => grant === path || (grant !== root && isWithin(root, grant) && isWithin(grant, path)))

/**
 * The mounts that give the access and protect the guarded paths. Each of those is covered read-only, and each
 * directory on the way to it is mounted on itself, because a mount point cannot be renamed or removed.
 */
export const plan = (access: Access, guarded: ReadonlyArray<Placeholder>): Effect.Effect<Plan, SandboxUnavailable> =>
  Effect.gen(function* () {
    const { root, readable } = access
    const granted = [root, ...access.writable]
    const tops = granted.filter((path) => !granted.some((other) => other !== path && isWithin(other, path)))
    const writable = new Map<string, boolean>()
    const placeholders: Array<Placeholder> = []
    for (const path of readable) writable.set(path, false)
    for (const path of [...tops, root]) writable.set(path, true)

    const covered = [...guarded, ...readable.map((path): Placeholder => ({ path, kind: "directory" }))]
      .filter(({ path }) => path !== root && !isLifted(access, path))
      .sort((a, b) => a.path.length - b.path.length)
    for (const { path, kind } of [{ path: root, kind: "directory" } as const, ...covered]) {
      let here = tops.find((top) => isWithin(top, path))
      if (here === undefined || here === path) continue
      for (const name of relative(here, path).split(sep)) {
        const next: string = join(here, name)
        here = next
        const stats = yield* Effect.try({
          try: () => lstatSync(next, { throwIfNoEntry: false }),
          catch: (cause) => unsupported(`${next} cannot be protected: ${messageOf(cause)}`, "Make it readable.", cause)
        })
        if (stats?.isSymbolicLink()) {
          return yield* unsupported(
            `${next} is a symbolic link, which a command could replace, so ${path} cannot be protected.`,
            "Put the real file or directory there, or list it in `writable` to leave it unprotected."
          )
        }
        const vacant = stats === undefined || isPlaceholder(next)
        if (vacant) placeholders.push({ path: next, kind: next === path ? kind : "directory" })
        const open = next === root || (next !== path && !vacant && stats.isDirectory() && writable.get(next) !== false)
        writable.set(next, open)
        if (!open) break
      }
    }
    const mounts = Array.from(writable, ([path, writable]) => ({ source: path, target: path, writable }))
    return { mounts: mounts.sort((a, b) => a.target.length - b.target.length), placeholders }
  })
