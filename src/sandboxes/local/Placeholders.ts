import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import { randomUUID } from "node:crypto"
import * as fs from "node:fs"
import { basename, join } from "node:path"
import { setTimeout } from "node:timers/promises"
import * as Owner from "./Owner.js"
import { orUndefined } from "./Paths.js"

// A mount needs something to cover, so a protected path that does not exist is given a placeholder. Removing one would
// undo the mount in every sandbox that has it, so each sandbox leaves a hold in `.surefoot`, and only the last to
// leave clears up. Holds and most placeholders are empty directories, which git does not see.

/** What stands in where git would stumble over a directory. Neither changes what git does. */
const contents = { commondir: "././\n", config: "# Held by a Surefoot sandbox.\n" }

export type Kind = "directory" | keyof typeof contents

export interface Placeholder {
  readonly path: string
  readonly kind: Kind
}

const sticky = 0o1000
const holdName = /^\.(hold|leaving|idle)-([^-]+)-/

/** Whether a sandbox put this here, and will take it away. */
export const isPlaceholder = (path: string): boolean =>
  orUndefined(() => {
    const stats = fs.lstatSync(path, { throwIfNoEntry: false })
    if (stats?.isDirectory()) {
      const marked = (stats.mode & sticky) !== 0 || holdName.test(basename(path))
      return marked && fs.readdirSync(path).every((name) => holdName.test(name))
    }
    // A command may have put a FIFO or a link in its place since.
    const flag = fs.constants.O_RDONLY | fs.constants.O_NONBLOCK | fs.constants.O_NOFOLLOW
    const read = () => {
      const file = fs.openSync(path, flag)
      try {
        return fs.readFileSync(file, "utf8")
      } finally {
        fs.closeSync(file)
      }
    }
    const isContent = (text: string) => stats?.size === text.length && read() === text
    return stats?.isFile() && Object.values(contents).some(isContent)
  }) === true

/** Makes a placeholder, and ignores a failure: the mount on a missing path then fails, so the command never runs. */
const place = ({ path, kind }: Placeholder): void =>
  orUndefined(() => {
    if (fs.lstatSync(path, { throwIfNoEntry: false }) !== undefined) return
    if (kind !== "directory") return fs.writeFileSync(path, contents[kind], { flag: "wx" })
    fs.mkdirSync(path, sticky | 0o755)
    // Only Linux takes the sticky bit from mkdir.
    if (process.platform !== "linux") fs.chmodSync(path, sticky | 0o755)
  })

const remove = ({ path, kind }: Placeholder): void =>
  orUndefined(() => (isPlaceholder(path) ? (kind === "directory" ? fs.rmdirSync : fs.unlinkSync)(path) : undefined))

/** The names of the holds whose owners live. The others are removed. */
const liveHolds = (directory: string): ReadonlyArray<string> =>
  fs.readdirSync(directory).filter((name) => {
    const owner = holdName.exec(name)?.[2]
    if (owner === undefined || !Owner.isDead(owner)) return owner !== undefined
    orUndefined(() => fs.rmdirSync(join(directory, name)))
    return false
  })

/** Whether some process holds the workspace's placeholders, or died while it did. */
export const areHeld = (root: string): boolean =>
  orUndefined(() => fs.readdirSync(join(root, ".surefoot")))?.some((name) => holdName.test(name)) === true

/** Keeps the placeholders in place until the scope closes. */
export type Hold = (placeholders: ReadonlyArray<Placeholder>) => Effect.Effect<void, unknown, Scope.Scope>

/**
 * One turn's way to hold placeholders. One who comes and one who leaves each announce themselves before they look for
 * the other, so at least one of them sees the other. Removing a directory can take milliseconds, so between commands
 * a hold is only renamed.
 */
export const make = (root: string): Effect.Effect<Hold, never, Scope.Scope> =>
  Effect.gen(function* () {
    const home: Placeholder = { path: join(root, ".surefoot"), kind: "directory" }
    const mark = (state: "hold" | "leaving" | "idle", id: string) => join(home.path, `.${state}-${id}`)
    const idle: Array<string> = []
    let ended = false

    const clear = () => {
      for (const id of idle.splice(0)) orUndefined(() => fs.rmdirSync(mark("idle", id)))
      remove(home)
    }

    const arrive = async (placeholders: ReadonlyArray<Placeholder>) => {
      const id = idle.pop() ?? `${Owner.self()}-${randomUUID()}`
      const wake = () => {
        fs.renameSync(mark("idle", id), mark("hold", id))
        return true
      }
      const announce = () => {
        place(home)
        fs.mkdirSync(mark("hold", id))
        return true
      }
      // The directory may go between the two steps of announcing, when its last holder leaves.
      if (!orUndefined(wake) && !orUndefined(announce) && !orUndefined(announce)) announce()
      // Leaving takes milliseconds, so a mark that stays for seconds is from a process that died on another machine.
      for (let wait = 0; wait < 500 && liveHolds(home.path).some((name) => name.startsWith(".leaving")); wait++) {
        await setTimeout(10)
      }
      placeholders.forEach(place)
      return id
    }

    const leave = (id: string, placeholders: ReadonlyArray<Placeholder>) => {
      fs.renameSync(mark("hold", id), mark("leaving", id))
      if (!liveHolds(home.path).some((name) => name.startsWith(".hold"))) placeholders.forEach(remove)
      fs.renameSync(mark("leaving", id), mark("idle", id))
      idle.push(id)
      if (ended) clear()
    }

    yield* Effect.addFinalizer(() => Effect.sync(() => ((ended = true), clear())))
    return (placeholders) =>
      Effect.acquireRelease(Effect.tryPromise({ try: () => arrive(placeholders), catch: (cause) => cause }), (id) =>
        Effect.ignoreLogged(Effect.try(() => leave(id, placeholders)))
      )
  })
