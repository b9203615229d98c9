// The time of an empty command in the bubblewrap sandbox, as a multiple of calling bwrap from Node.
import * as Effect from "effect/Effect"
import { execFile, execFileSync } from "node:child_process"
import { mkdirSync, mkdtempSync, realpathSync, rmSync } from "node:fs"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { promisify } from "node:util"
import * as Bubblewrap from "../../dist/sandboxes/Bubblewrap.js"

const rounds = Number(process.argv[2] ?? 200)
const run = promisify(execFile)
const median = (times) => times.toSorted((a, b) => a - b)[times.length >> 1]

const repository = (parent, name) => {
  const directory = join(parent, name)
  mkdirSync(directory)
  execFileSync("git", ["init", "-q"], { cwd: directory })
  return directory
}

/** The fewest arguments that give a shell a workspace, a read-only system and no network. Nothing is protected. */
const smallest = (directory) => [
  ..."--unshare-all --cap-drop ALL --die-with-parent --new-session --proc /proc --dev /dev --tmpfs /tmp".split(" "),
  ...["/usr", "/bin", "/lib", "/lib64"].flatMap((path) => ["--ro-bind-try", path, path]),
  ...["--bind", directory, directory, "bash", "-c", "true"]
]

/** The sandbox's own arguments, read from a command that stays running so that their mount points stay too. */
const sameArguments = (box) =>
  Effect.gen(function* () {
    yield* Effect.forkScoped(box.exec("cp /proc/1/cmdline draft; mv draft arguments; sleep 3600"))
    const { bytes } = yield* Effect.retry(box.read("arguments"), { times: 1e6 })
    const args = Buffer.from(bytes).toString().split("\0")
    return [...args.slice(args.indexOf("--unshare-all"), args.indexOf("--")), "bash", "-c", "true"]
  })

const measure = (parent) =>
  Effect.gen(function* () {
    const acquire = (directory) => Effect.flatMap(Bubblewrap.make({ directory }), (sandbox) => sandbox.acquire("bench"))
    const same = yield* sameArguments(yield* acquire(repository(parent, "model")))
    const directory = repository(parent, "measured")
    const box = yield* acquire(directory)
    const ways = {
      "bwrap, the same arguments": Effect.promise(() => run("bwrap", same)),
      "bwrap, the fewest arguments": Effect.promise(() => run("bwrap", smallest(directory))),
      Surefoot: Effect.filterOrDieMessage(box.exec("true"), ({ exitCode }) => exitCode === 0, "The command failed.")
    }
    const times = Object.fromEntries(Object.keys(ways).map((name) => [name, []]))
    // Taking turns spreads the machine's other work evenly.
    for (let round = 0; round < rounds; round++) {
      for (const [name, once] of Object.entries(ways)) {
        const start = performance.now()
        yield* once
        times[name].push(performance.now() - start)
      }
    }
    for (const [name, all] of Object.entries(times)) {
      const ratio =
        name === "Surefoot" ? "" : `  Surefoot takes ${(median(times.Surefoot) / median(all)).toFixed(2)} times this`
      console.log(`${name.padEnd(28)}${median(all).toFixed(1).padStart(6)} ms${ratio}`)
    }
  })

const parent = realpathSync(mkdtempSync(join(tmpdir(), "surefoot-bench-")))
await Effect.runPromise(Effect.scoped(measure(parent))).finally(() => rmSync(parent, { recursive: true }))
