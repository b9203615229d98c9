import * as Config from "effect/Config"
import * as Effect from "effect/Effect"
import { existsSync, statSync } from "node:fs"
import { homedir } from "node:os"
import { dirname, isAbsolute, join, resolve } from "node:path"
import type { InvalidConfig } from "../../domain/Errors.js"
import { invalidSetting } from "../../domain/Settings.js"
import { pathSetting } from "../../sandboxes/local/Options.js"
import { destination } from "../../sandboxes/local/Paths.js"
import { isPlaceholder } from "../../sandboxes/local/Placeholders.js"

/** Where the user's own files are. */
export interface PlaceOptions {
  /** Stands in for the user's configuration directory. Nothing in their home directory is read then. */
  readonly userDirectory?: string | undefined
}

/** Every directory that discovery looks in, by its real path. */
export interface Places {
  readonly directory: string
  /** The nearest directory at or above it that has `.git`, or else the directory itself. */
  readonly root: string
  /** From the root down to the directory. */
  readonly levels: ReadonlyArray<string>
  readonly user: string
  readonly home: string | undefined
}

/** An environment variable, if it is set and not empty. */
export const variable = (name: string): Effect.Effect<string | undefined> =>
  Effect.match(Config.string(name), { onSuccess: (value) => value || undefined, onFailure: () => undefined })

const absolute = (name: string) => Effect.map(variable(name), (path) => (path && isAbsolute(path) ? path : undefined))

const real = (path: string): string => destination(resolve(path)) ?? resolve(path)

const ofUser = Effect.gen(function* () {
  const home = real((yield* absolute("HOME")) ?? homedir())
  const usual = join((yield* absolute("XDG_CONFIG_HOME")) ?? join(home, ".config"), "surefoot")
  const dotted = join(home, ".surefoot")
  return { home, user: real(!existsSync(usual) && existsSync(dotted) ? dotted : usual) }
})

const upTo = (directory: string): ReadonlyArray<string> | undefined => {
  const git = join(directory, ".git")
  if (existsSync(git) && !isPlaceholder(git)) return [directory]
  const above = dirname(directory) === directory ? undefined : upTo(dirname(directory))
  return above && [...above, directory]
}

export const locate = (path: string, { userDirectory }: PlaceOptions = {}): Effect.Effect<Places, InvalidConfig> =>
  Effect.gen(function* () {
    const directory = yield* pathSetting("directory", path)
    if (!statSync(directory, { throwIfNoEntry: false })?.isDirectory()) {
      return yield* invalidSetting("directory", `must be a directory, and "${path}" is not`)
    }
    const levels = upTo(directory) ?? [directory]
    const own = userDirectory === undefined ? yield* ofUser : { home: undefined, user: real(userDirectory) }
    return { directory, root: levels[0] ?? directory, levels, ...own }
  })
