import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Scope from "effect/Scope"
import { execFile, execFileSync, spawn } from "node:child_process"
import { mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs"
import { dirname, join } from "node:path"
import { promisify } from "node:util"
import type { Box, ExecOptions } from "surefoot"
import { onTestFinished, vi } from "vitest"
import { bundle } from "../support/bundle.js"
import { testDirectory } from "../support/directory.js"

/** A box that is released when the test ends, or earlier by `close`. */
export const open = async (make) => {
  const scope = Effect.runSync(Scope.make())
  const close = () => Effect.runPromise(Scope.close(scope, Exit.void))
  onTestFinished(close)
  const box: Box = await Effect.runPromise(
    Effect.flatMap(make, (sandbox) => sandbox.acquire("session")).pipe(Scope.extend(scope)) as never
  )
  return { box, close, sh: (command: string, options?: ExecOptions) => Effect.runPromise(box.exec(command, options)) }
}

export const failureOf = (effect) => Effect.runPromise(Effect.scoped(Effect.flip(effect)) as never)

export const acquireFailure = (make) => failureOf(Effect.flatMap(make, (sandbox) => sandbox.acquire("session")))

/** A new directory that holds these files. */
export const workspace = (files: Record<string, string | Uint8Array> = {}) => {
  const directory = testDirectory()
  for (const [path, content] of Object.entries(files)) {
    mkdirSync(dirname(join(directory, path)), { recursive: true })
    writeFileSync(join(directory, path), content)
  }
  return directory
}

export const git = (cwd: string, ...args: Array<string>) =>
  execFileSync("git", args, { cwd, encoding: "utf8", stdio: "pipe", env: { PATH: process.env.PATH } })

export const repository = (files = {}) => {
  const directory = workspace(files)
  git(directory, "init", "-q")
  git(directory, "config", "user.name", "Tester")
  git(directory, "config", "user.email", "tester@example.com")
  return directory
}

export const tree = (directory: string) => readdirSync(directory, { recursive: true, encoding: "utf8" }).sort()

export const setEnv = (variables: Record<string, string>) => {
  for (const [name, value] of Object.entries(variables)) vi.stubEnv(name, value)
  onTestFinished(() => void vi.unstubAllEnvs())
}

export const until = (condition: () => unknown) => vi.waitUntil(condition, { timeout: 60_000, interval: 10 })

export const commandLines = () =>
  execFileSync("ps", ["-A", "-ww", "-o", "args"], { encoding: "utf8", maxBuffer: 2 ** 26 }).split("\n")

/** Whether some process sleeps for this long. */
export const isRunning = (seconds: string) => commandLines().some((line) => line.startsWith(`sleep ${seconds}`))

/** A time to sleep that no other process has been given. */
export const uniqueSeconds = () => `600.${String(Math.random()).slice(2, 12)}`

const fixture = (kind: string, options: object, command: string) => [
  bundle(new URL("fixtures/command.ts", import.meta.url)),
  kind,
  JSON.stringify(options),
  command
]

/** Runs a command through a sandbox in another process. */
export const inProcess = async (kind: string, options: object, command: string, uid?: number) => {
  const args = [...fixture(kind, options, command), ...(uid === undefined ? [] : [String(uid)])]
  return JSON.parse((await promisify(execFile)(process.execPath, args)).stdout)
}

/** Starts a long command in another process, kills that process, and waits for the command to be gone. */
export const killInMidCommand = async (kind: string, options: object, wrap = (sleep: string) => sleep) => {
  const seconds = uniqueSeconds()
  const child = spawn(process.execPath, fixture(kind, options, `${wrap(`sleep ${seconds}`)} | cat`), {
    stdio: "inherit"
  })
  const exited = new Promise((resolve) => child.once("exit", resolve))
  try {
    await until(() => isRunning(seconds))
  } finally {
    child.kill("SIGKILL")
  }
  await exited
  await until(() => !isRunning(seconds))
}

export const text = (...path: Array<string>) => readFileSync(join(...path), "utf8")
