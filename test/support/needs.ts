import { spawnSync } from "node:child_process"
import { existsSync } from "node:fs"
import { delimiter, join } from "node:path"
import { describe, it } from "vitest"

/** The path of a program on PATH, if it is installed. */
export const program = (name: string) =>
  spawnSync("sh", ["-c", 'command -v "$0"', name], { encoding: "utf8" }).stdout.trim() || undefined

/** Every program of that name on PATH. */
export const programs = (name: string) =>
  (process.env.PATH ?? "")
    .split(delimiter)
    .map((directory) => join(directory, name))
    .filter((path) => existsSync(path))

/** A suite that needs something from outside: skipped by name where that is missing, and a failure under `.ci/run`. */
export const describeWith = (what: string, available: unknown, title: string, suite: () => void) => {
  if (available) return describe(title, suite)
  if (process.env.SUREFOOT_NO_SKIPS === undefined) return it.skip(`${title} (needs ${what})`)
  it(title, () => {
    throw new Error(`${what} is missing, and no suite may be skipped here`)
  })
}
