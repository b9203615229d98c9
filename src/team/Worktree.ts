import * as Effect from "effect/Effect"
import type * as Layer from "effect/Layer"
import { existsSync } from "node:fs"
import { join, resolve } from "node:path"
import { type InvalidConfig, type SandboxFailed, ToolFailure } from "../domain/Errors.js"
import { excerpt } from "../domain/Text.js"
import type { Agent } from "../agent/Agent.js"
import { outputOf, subagent, type SubagentOptions } from "../agent/asTool.js"
import type { Tool } from "../agent/Tool.js"
import { hostVariables, inherit, searchPath } from "../sandboxes/local/Environment.js"
import { run } from "../sandboxes/local/Process.js"
import type { Sandbox } from "../services/Sandbox.js"

/** The repository to branch from, and the sandbox that the child gets in its worktree. */
export interface Options<E, R> extends SubagentOptions {
  /** A directory of the git repository. Each child starts from its `HEAD`. */
  readonly repository: string
  /** The sandbox for a child's directory, such as `(directory) => Bubblewrap.layer({ directory })`. */
  readonly sandbox: (directory: string) => Layer.Layer<Sandbox, E | InvalidConfig, R>
}

/** Runs git on the host, so nothing in the repository may make it run a program. */
const git = (directory: string, ...args: ReadonlyArray<string>): Effect.Effect<string, ToolFailure> =>
  run(["git", "-c", "core.hooksPath=/dev/null", "-c", "core.fsmonitor=false", "-C", directory, ...args], {
    cwd: "/",
    env: { ...inherit(hostVariables), PATH: searchPath().join(":") },
    timeout: "10 minutes",
    keptOutput: 16_384,
    maxOutput: 2 ** 30
  }).pipe(
    Effect.mapError((cause: SandboxFailed) => new ToolFailure({ message: cause.message, cause })),
    Effect.flatMap(({ exitCode, stdout, stderr }) =>
      exitCode === 0
        ? Effect.succeed(stdout.trim())
        : new ToolFailure({ message: `git ${args[0]} failed: ${excerpt(stderr.trim(), 2000)}` })
    )
  )

// git's own record of worktrees is not safe to change from two processes at once.
const changing = Effect.unsafeMakeSemaphore(1).withPermits(1)

/** Makes the call's worktree, or finds it again after a crash or a pause. */
const open = (repository: string, key: string) =>
  Effect.gen(function* () {
    const common = yield* git(repository, "rev-parse", "--path-format=absolute", "--git-common-dir")
    const directory = join(common, "surefoot", "worktrees", key)
    const branch = `surefoot/${key}`
    // This ref says where the child began. It is written last, so a worktree without it was never handed over.
    const base = `refs/surefoot/bases/${key}`
    if (!existsSync(directory) || (yield* git(repository, "for-each-ref", base)) === "") {
      yield* Effect.ignore(git(repository, "worktree", "remove", "--force", "--force", directory))
      const made = (yield* git(repository, "for-each-ref", `refs/heads/${branch}`)) !== ""
      yield* git(repository, "worktree", "add", ...(made ? [directory, branch] : ["-b", branch, directory, "HEAD"]))
      if ((yield* git(repository, "for-each-ref", base)) === "") yield* git(repository, "update-ref", base, branch)
    }
    return { directory, branch, base }
  }).pipe(changing)

type Worktree = Effect.Effect.Success<ReturnType<typeof open>>

/** Removes a worktree that holds nothing new, ignored files included, and says whether it did. */
const removeIfUnchanged = (repository: string, { directory, branch, base }: Worktree) =>
  Effect.gen(function* () {
    const changes = yield* git(directory, "status", "--porcelain", "--ignored", "--untracked-files=normal")
    const commits = new Set((yield* git(directory, "rev-parse", "HEAD", branch, base)).split("\n"))
    if (changes !== "" || commits.size > 1) return false
    yield* git(repository, "worktree", "remove", directory)
    yield* git(repository, "update-ref", "-d", base)
    yield* git(repository, "branch", "-D", branch)
    return true
  }).pipe(changing)

/**
 * Like `Agent.asTool`, but each child works in a git worktree of its own, so that several can change one repository at
 * once. A worktree with changes is never removed: the result names its directory and its branch.
 */
export const asTool = <E, R, E2 = never, R2 = never>(
  agent: Agent<unknown, E, R>,
  { repository: given, sandbox, ...options }: Options<E2, R2>
): Tool<NoInfer<E | E2 | InvalidConfig>, NoInfer<Exclude<R, Sandbox> | R2>> =>
  subagent<E | E2 | InvalidConfig, Exclude<R, Sandbox> | R2>(agent, options, (task, call) =>
    Effect.gen(function* () {
      const repository = resolve(given)
      const worktree = yield* open(repository, call.idempotencyKey)
      const output = yield* Effect.provide(outputOf(agent, task, call), sandbox(worktree.directory))
      const removed = yield* Effect.orElseSucceed(removeIfUnchanged(repository, worktree), () => false)
      return removed ? { output } : { output, worktree: worktree.directory, branch: worktree.branch }
    })
  )
