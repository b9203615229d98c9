import { execFileSync, spawnSync } from "node:child_process"
import { createHash } from "node:crypto"
import { existsSync, mkdirSync, mkdtempSync, readFileSync, renameSync, rmSync, symlinkSync } from "node:fs"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { root } from "../support/bundle.js"
import type { Release } from "./releases.js"

const cache = join(tmpdir(), `surefoot-releases-${process.getuid?.()}`)

const lockFile = (folder: string) => readFileSync(join(folder, "package-lock.json"), "utf8")

/** A shallow clone and a source archive lack the releases' commits. */
export const isInHistory = ({ commit }: Release) =>
  spawnSync("git", ["cat-file", "-e", `${commit}^{commit}`], { cwd: root }).status === 0

/** The release's files in a folder that `prepare` has worked on. It is kept for later runs, and appears whole or not at all. */
const checkOut = ({ commit }: Release, purpose: string, prepare: (folder: string) => void) => {
  // The folder links to this clone and its packages, so it serves no other.
  const clone = createHash("sha256").update(root).update(lockFile(root)).digest("hex").slice(0, 12)
  const folder = join(cache, `${commit}-${purpose}-${clone}`)
  if (existsSync(folder)) return folder
  mkdirSync(cache, { recursive: true, mode: 0o700 })
  const draft = mkdtempSync(`${folder}.`)
  try {
    const input = execFileSync("git", ["archive", commit], { cwd: root, maxBuffer: Infinity })
    execFileSync("tar", ["-x", "-C", draft], { input })
    prepare(draft)
    if (!existsSync(folder)) renameSync(draft, folder)
  } finally {
    rmSync(draft, { recursive: true, force: true })
  }
  return folder
}

const linkToToday = (folder: string, name: string) => {
  rmSync(join(folder, name), { recursive: true, force: true })
  symlinkSync(join(root, name), join(folder, name))
}

const locksTodaysPackages = (folder: string) => {
  const [released, today] = [folder, root].map((each) => JSON.parse(lockFile(each)).packages)
  return Object.keys(released).every((path) => path === "" || released[path].version === today[path]?.version)
}

/** The release as it was, built by its own script with the packages that it locked. */
export const built = (release: Release) =>
  checkOut(release, "built", (cwd) => {
    if (locksTodaysPackages(cwd)) linkToToday(cwd, "node_modules")
    else execFileSync("npm", ["ci", "--include=dev", "--ignore-scripts", "--no-audit", "--no-fund"], { cwd })
    execFileSync("npm", ["run", "build"], { cwd })
  })

/** The release's manual, examples and tests around today's package, so that `surefoot` in them means today's. */
export const upgraded = (release: Release) =>
  checkOut(release, "upgraded", (folder) => {
    for (const name of ["package.json", "src", "dist", "node_modules"]) linkToToday(folder, name)
  })
