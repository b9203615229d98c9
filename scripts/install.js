import { spawnSync } from "node:child_process"
import { existsSync, readFileSync } from "node:fs"
import { join } from "node:path"
import { fileURLToPath } from "node:url"

export const root = fileURLToPath(new URL("..", import.meta.url))

export const readJson = (path) => JSON.parse(readFileSync(join(root, path), "utf8"))

/** Runs one step of the set-up, and ends the process if it fails. Stdout is left to the program that follows. */
export const step = (command, args, options) => {
  const { status, error } = spawnSync(command, args, { cwd: root, stdio: ["ignore", 2, 2], ...options })
  if (error) console.error(error.message)
  if (status !== 0) process.exit(status ?? 1)
}

/** Installs a folder's dependencies, unless each is there already at the version that its lock file names. */
export const install = (folder = ".") => {
  const { dependencies, devDependencies } = readJson(`${folder}/package.json`)
  const { packages } = readJson(`${folder}/package-lock.json`)
  const isCurrent = (path) =>
    existsSync(join(root, folder, path, "package.json")) &&
    readJson(`${folder}/${path}/package.json`).version === packages[path]?.version
  if (Object.keys({ ...dependencies, ...devDependencies }).every((name) => isCurrent(`node_modules/${name}`))) return
  console.error("Installing dependencies…")
  const flags = ["--include=dev", "--ignore-scripts", "--no-save", "--no-audit", "--no-fund", "--loglevel=error"]
  step("npm", ["install", ...flags], { cwd: join(root, folder), shell: process.platform === "win32" })
}
