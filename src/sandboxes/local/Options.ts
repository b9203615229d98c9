import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Redacted from "effect/Redacted"
import { realpathSync, statSync } from "node:fs"
import type { InvalidConfig } from "../../domain/Errors.js"
import { countSetting, durationSetting, invalidSetting } from "../../domain/Settings.js"
import type { ExecOptions } from "../../services/Sandbox.js"
import type { CommandOptions } from "./Command.js"

/** What every sandbox takes. */
export interface CommonOptions {
  /** The workspace. It must exist. */
  readonly directory: string
  /** Variables to set for commands. */
  readonly env?: Readonly<Record<string, string | Redacted.Redacted>> | undefined
  /** Variables of this process that commands may see, besides the harmless ones that they always do. */
  readonly passEnv?: ReadonlyArray<string> | undefined
  /** The longest that a command may run, whatever timeout it asks for. 30 minutes by default. */
  readonly maxTime?: Duration.DurationInput | undefined
  /** The bytes of output after which a command is stopped. 2 GiB by default. */
  readonly maxOutput?: number | undefined
  /** The bytes of each stream that a result keeps, half from its head and half from its tail. 32 KiB by default. */
  readonly keptOutput?: number | undefined
}

export const commonOptions = ["directory", "env", "passEnv", "maxTime", "maxOutput", "keptOutput"]

export interface Common {
  /** The workspace's real path. */
  readonly root: string
  readonly env: Readonly<Record<string, string>>
  /** Puts one command's options within the sandbox's bounds. */
  readonly bounded: (options?: ExecOptions) => CommandOptions
}

/** The real path of something that a setting names. */
export const pathSetting = (field: string, path: string): Effect.Effect<string, InvalidConfig> =>
  Effect.try({
    try: () => realpathSync.native(path),
    catch: () => invalidSetting(field, `must name something that exists, and "${path}" does not`)
  })

/** Checks the common options, and refuses any that is not in `known`: a limit must never be dropped in silence. */
export const checkCommon = (
  sandbox: string,
  options: CommonOptions,
  known: ReadonlyArray<string>
): Effect.Effect<Common, InvalidConfig> =>
  Effect.gen(function* () {
    for (const [field, value] of Object.entries(options)) {
      if (value === undefined || known.includes(field)) continue
      return yield* invalidSetting(field, `is not an option that the ${sandbox} sandbox can enforce`)
    }
    const root = yield* pathSetting("directory", options.directory)
    if (!statSync(root, { throwIfNoEntry: false })?.isDirectory()) {
      return yield* invalidSetting("directory", `must be a directory, and "${options.directory}" is not`)
    }
    const env: Record<string, string> = {}
    for (const [name, given] of Object.entries(options.env ?? {})) {
      const value = Redacted.isRedacted(given) ? Redacted.value(given) : given
      if (!/^[A-Za-z_]\w*$/.test(name) || typeof value !== "string" || value.includes("\0")) {
        return yield* invalidSetting(`env.${name}`, "must be a variable's name with text that holds no NUL")
      }
      env[name] = value
    }
    const maxTime = yield* durationSetting("maxTime", options.maxTime ?? "30 minutes")
    const maxOutput = yield* countSetting("maxOutput", options.maxOutput ?? 2 ** 31)
    const keptOutput = yield* countSetting("keptOutput", options.keptOutput ?? 32 * 1024)
    if (keptOutput > 2 ** 26) return yield* invalidSetting("keptOutput", "must be at most 64 MiB")
    return {
      root,
      env,
      bounded: (exec) => ({ ...exec, timeout: Duration.min(exec?.timeout ?? maxTime, maxTime), maxOutput, keptOutput })
    }
  })
