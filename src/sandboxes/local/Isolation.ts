import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import { homedir, tmpdir } from "node:os"
import { join, resolve } from "node:path"
import { type InvalidConfig, SandboxFailed, SandboxUnavailable } from "../../domain/Errors.js"
import { countSetting, invalidSetting } from "../../domain/Settings.js"
import { messageOf } from "../../domain/Text.js"
import type { Box, CommandResult } from "../../services/Sandbox.js"
import { inherit, localeVariables } from "./Environment.js"
import * as Files from "./Files.js"
import { type Access, isLifted, type Mount, plan } from "./Mounts.js"
import { checkCommon, type Common, type CommonOptions, commonOptions, pathSetting } from "./Options.js"
import { destination, isWithin } from "./Paths.js"
import * as Placeholders from "./Placeholders.js"
import * as Scratch from "./Scratch.js"
import { protectedNames, survey } from "./Survey.js"

/** What every isolating sandbox takes. Paths are relative to the workspace, absolute, or start with `~/`. */
export interface IsolationOptions extends CommonOptions {
  /** Paths that commands may read. A socket among them can be connected to. */
  readonly readable?: ReadonlyArray<string> | undefined
  /** Paths that commands may write. Naming a protected path, such as `.git/hooks`, lifts its protection. */
  readonly writable?: ReadonlyArray<string> | undefined
  /** Gives commands this machine's network, loopback included. */
  readonly network?: boolean | undefined
  /** In bytes; 4 GiB by default. */
  readonly maxMemory?: number | undefined
  /** Processes and threads together; 1024 by default. */
  readonly maxProcesses?: number | undefined
}

export interface Isolation extends Common, Access {
  readonly network: boolean
  readonly maxMemory: number
  readonly maxProcesses: number
}

/** One turn's view of the host's files. */
export interface Enclosure {
  readonly files: Pick<Box, "read" | "write" | "list">
  /** The mounts that are right as things now stand. What they cover stays in place until the scope closes. */
  readonly mounts: Effect.Effect<ReadonlyArray<Mount>, SandboxUnavailable, Scope.Scope>
}

const unprepared = (root: string) => (cause: unknown) =>
  new SandboxUnavailable({
    reason: "unsupported",
    message: `A sandbox could not be laid out around ${root}: ${messageOf(cause)}`,
    remedy: "Check that the workspace and the temporary directory exist and can be written.",
    cause
  })

/** `exec` cannot fail with `SandboxUnavailable`, so a sandbox that has become unavailable is `SandboxFailed` there. */
export const asExecFailure = (cause: SandboxUnavailable): SandboxFailed =>
  new SandboxFailed({ reason: "exec", message: cause.message, remedy: cause.remedy, cause })

export const enclose = (access: Access): Effect.Effect<Enclosure, SandboxUnavailable, Scope.Scope> =>
  Effect.gen(function* () {
    const { root, readable, writable } = access
    const { guarded, identity } = yield* Effect.mapError(survey(root), unprepared(root))
    yield* plan(access, guarded)
    const outside = [root, ...readable, ...writable.filter((path) => !isWithin(root, path))]
    const scratch = yield* Effect.mapError(Scratch.make(outside, identity), unprepared(root))
    const hold = yield* Placeholders.make(root)
    const readOnly = [...guarded.map(({ path }) => path), ...readable].filter(
      (path) => path !== root && isWithin(root, path) && !isLifted(access, path)
    )
    return {
      files: Files.make(root, protectedNames, readOnly),
      mounts: Effect.gen(function* () {
        const { mounts, placeholders } = yield* plan(access, guarded)
        yield* Effect.mapError(hold(placeholders), unprepared(root))
        return [...scratch, ...mounts]
      })
    }
  })

/** Checks the options, and clears away the placeholders of a process that died in this workspace. */
export const checkIsolation = (
  sandbox: string,
  options: IsolationOptions,
  ownOptions: ReadonlyArray<string>
): Effect.Effect<Isolation, InvalidConfig> =>
  Effect.gen(function* () {
    const known = [...commonOptions, "readable", "writable", "network", "maxMemory", "maxProcesses", ...ownOptions]
    const common = yield* checkCommon(sandbox, options, known)
    const { root } = common
    const grants = (field: "readable" | "writable") =>
      Effect.forEach(options[field] ?? [], (given) => {
        const path = given.startsWith("~/") ? join(homedir(), given.slice(2)) : resolve(root, given)
        // Inside the workspace this only lifts protection. It need not exist, and a link there is not followed.
        if (field === "writable" && isWithin(root, path)) return Effect.succeed(path)
        return Effect.filterOrFail(
          pathSetting(field, path),
          (real) => !isWithin(root, path) || isWithin(root, real),
          () =>
            invalidSetting(field, `must not name a link out of the workspace, which a command could redirect: ${given}`)
        )
      })
    const access = { root, readable: yield* grants("readable"), writable: yield* grants("writable") }
    const temporary = destination(tmpdir()) ?? tmpdir()
    for (const [field, paths] of Object.entries({
      directory: [root],
      readable: access.readable,
      writable: access.writable
    })) {
      const holder = paths.find((path) => isWithin(path, temporary) || isWithin(path, "/tmp"))
      if (holder === undefined) continue
      return yield* invalidSetting(
        field,
        `must not hold the temporary directory, where sandboxes keep their files: ${holder}`
      )
    }
    if (Placeholders.areHeld(root)) {
      yield* Effect.ignore(Effect.scoped(Effect.flatMap(enclose(access), ({ mounts }) => mounts)))
    }
    return {
      ...common,
      ...access,
      env: { ...inherit(localeVariables, options.passEnv), HOME: Scratch.home, ...common.env },
      network: options.network === true,
      maxMemory: yield* countSetting("maxMemory", options.maxMemory ?? 2 ** 32, 2 ** 24),
      maxProcesses: yield* countSetting("maxProcesses", options.maxProcesses ?? 1024, 8)
    }
  })

/** The kernel only refuses the request, so the sign that a limit was met is what the program says as it fails. */
const complaints = {
  processes:
    /can(no|')t fork|fork.{0,20}resource temporarily unavailable|pthread_create|spawn \S+ EAGAIN|can't start new thread/i,
  memory: /cannot allocate|out of memory|memory exhausted|MemoryError|bad_alloc|allocation (of \d+ bytes )?failed/i
}

/** Adds the limit that a failed command's last words point to. */
export const namingLimit = (result: CommandResult): CommandResult => {
  if (result.exitCode === 0 || result.limit !== undefined) return result
  const lastWords = result.stderr.slice(-4096)
  const limit = (["processes", "memory"] as const).find((each) => complaints[each].test(lastWords))
  return limit === undefined ? result : { ...result, limit }
}
