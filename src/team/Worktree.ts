import * as Effect from "effect/Effect"
import type * as Layer from "effect/Layer"
import { existsSync, mkdirSync, writeFileSync } from "node:fs"
import { basename, dirname, join, resolve } from "node:path"
import { type InvalidConfig, type SandboxFailed, ToolFailure } from "../domain/Errors.js"
import { excerpt, messageOf } from "../domain/Text.js"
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
  /** Where the worktrees are made. By default `.surefoot-worktrees` in the repository, whose packages they then find. */
  readonly directory?: string | undefined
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
        : new ToolFailure({
            message: `git ${args.find((word) => !word.startsWith("-"))} failed: ${excerpt(stderr.trim(), 2000)}`
          })
    )
  )

// git's own record of worktrees is not safe to change from two processes at once.
const changing = Effect.unsafeMakeSemaphore(1).withPermits(1)

/** Tools pass over whatever is under `.git`, so worktrees lie beside it, in a folder that git is told to ignore. */
const defaultFolder = (repository: string, common: string) =>
  Effect.gen(function* () {
    const root = yield* Effect.orElseSucceed(git(repository, "rev-parse", "--show-toplevel"), () => dirname(common))
    const folder = join(root, ".surefoot-worktrees")
    const ignore = join(folder, ".gitignore")
    yield* Effect.try({
      try: () => {
        mkdirSync(folder, { recursive: true })
        if (!existsSync(ignore)) writeFileSync(ignore, "*\n", { flag: "wx" })
      },
      catch: (cause) =>
        new ToolFailure({ message: `The folder for worktrees could not be made: ${messageOf(cause)}`, cause })
    })
    return folder
  })

/** Makes the call's worktree, or finds it again after a crash or a pause. */
const open = (repository: string, folder: string | undefined, key: string) =>
  Effect.gen(function* () {
    const common = yield* git(repository, "rev-parse", "--path-format=absolute", "--git-common-dir")
    // The first release made its worktrees here, and its paused children go on in them.
    const earlier = join(common, "surefoot", "worktrees", key)
    const directory = existsSync(earlier) ? earlier : resolve(folder ?? (yield* defaultFolder(repository, common)), key)
    const branch = `surefoot/${key}`
    // This ref says where the child began. It is written last, so a worktree without it was never handed over.
    const base = `refs/surefoot/bases/${key}`
    if (!existsSync(directory) || (yield* git(repository, "for-each-ref", base)) === "") {
      yield* Effect.ignore(git(repository, "worktree", "remove", "--force", "--force", directory))
      const made = (yield* git(repository, "for-each-ref", `refs/heads/${branch}`)) !== ""
      yield* git(repository, "worktree", "add", ...(made ? [directory, branch] : ["-b", branch, directory, "HEAD"]))
      if ((yield* git(repository, "for-each-ref", base)) === "") yield* git(repository, "update-ref", base, branch)
    }
    // A child can rewrite the `.git` file in its directory, so git is told where the worktree's data is.
    const place = [`--git-dir=${join(common, "worktrees", basename(directory))}`, `--work-tree=${directory}`]
    return { directory, branch, base, inside: (...args: ReadonlyArray<string>) => git(directory, ...place, ...args) }
  }).pipe(changing)

type Worktree = Effect.Effect.Success<ReturnType<typeof open>>

/** Removes a worktree that holds nothing new, ignored files included, and says whether it did. */
const removeIfUnchanged = (repository: string, { directory, branch, base, inside }: Worktree) =>
  Effect.gen(function* () {
    const changes = yield* inside(
      "status",
      "--porcelain",
      "--ignore-submodules=dirty",
      "--ignored",
      "--untracked-files=normal"
    )
    const commits = new Set((yield* inside("rev-parse", "HEAD", branch, base)).split("\n"))
    if (changes !== "" || commits.size > 1) return false
    yield* git(repository, "worktree", "remove", directory)
    yield* git(repository, "update-ref", "-d", base)
    yield* git(repository, "branch", "-D", branch)
    return true
  }).pipe(changing)

/** Commits what the child has left, and puts that on the worktree's branch, even if the child has moved to another. */
const commitWork = ({ branch, inside }: Worktree, message: string) =>
  Effect.gen(function* () {
    const ref = `refs/heads/${branch}`
    yield* inside("add", "--all")
    const tree = yield* inside("write-tree")
    const [head = "", headTree] = (yield* inside("rev-parse", "HEAD", "HEAD^{tree}")).split("\n")
    const leftBehind = yield* inside("for-each-ref", "--no-merged=HEAD", "--format=%(objectname)", ref)
    const parents = [head, leftBehind].flatMap((parent) => (parent === "" ? [] : ["-p", parent]))
    const author = ["-c", "user.name=Surefoot", "-c", "user.email=surefoot@localhost"]
    const commit =
      tree === headTree && leftBehind === ""
        ? head
        : yield* inside(...author, "commit-tree", ...parents, "-m", message, tree)
    yield* inside("update-ref", ref, commit)
    yield* inside("symbolic-ref", "HEAD", ref)
  })

/**
 * Like `Agent.asTool`, but each child works in a git worktree of its own, so that several can change one repository at
 * once. Its changes are committed, and the result names their branch and its directory.
 */
export const asTool = <E, R, E2 = never, R2 = never>(
  agent: Agent<unknown, E, R>,
  { repository: given, directory, sandbox, ...options }: Options<E2, R2>
): Tool<NoInfer<E | E2 | InvalidConfig>, NoInfer<Exclude<R, Sandbox> | R2>> =>
  subagent<E | E2 | InvalidConfig, Exclude<R, Sandbox> | R2>(agent, options, (task, call) =>
    Effect.gen(function* () {
      const repository = resolve(given)
      const worktree = yield* open(repository, directory, call.idempotencyKey)
      const output = yield* Effect.provide(outputOf(agent, task, call), sandbox(worktree.directory))
      const removed = yield* Effect.orElseSucceed(removeIfUnchanged(repository, worktree), () => false)
      if (removed) return { output }
      const message = `Work of the agent ${agent.name}\n\n${excerpt(task, 2000)}`.replaceAll("\0", "")
      const uncommitted = yield* Effect.match(commitWork(worktree, message), {
        onSuccess: () => undefined,
        onFailure: (error) => `The changes are in the worktree, and not on the branch. ${error.message}`
      })
      return { output, worktree: worktree.directory, branch: worktree.branch, ...(uncommitted && { uncommitted }) }
    })
  )
