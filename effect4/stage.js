// Writes a copy of the project that is on Effect 4, in which the project's own scripts and tests then run.
import { execFileSync } from "node:child_process"
import { existsSync, mkdirSync, readdirSync, readFileSync, rmSync, statSync, symlinkSync, writeFileSync } from "node:fs"
import { dirname, join, posix, relative } from "node:path"
import { fileURLToPath, pathToFileURL } from "node:url"
import { install, readJson, root } from "../scripts/install.js"
import { sameNames } from "./names.js"
import { effect3Only, omitted } from "./test/differences.js"
import { adapterOf, fileOf, lacking, nativeOf, translate } from "./translate.js"

const folder = fileURLToPath(new URL(".", import.meta.url))

/** The one page that is written for Effect 4. */
const nativePage = "docs/effect4.md"

/** The benchmark runs it beside the package's build. */
const contender = "test/bench/contenders/surefoot.js"

const filesIn = (directory) =>
  existsSync(directory)
    ? readdirSync(directory, { recursive: true, withFileTypes: true })
        .filter((entry) => entry.isFile())
        .map((entry) => relative(directory, join(entry.parentPath, entry.name)))
    : []

const projectFiles = () =>
  execFileSync("git", ["ls-files", "-z", "--cached", "--others", "--exclude-standard"], { cwd: root, encoding: "utf8" })
    .split("\0")
    .filter((path) => path !== "" && !path.startsWith("effect4/") && existsSync(join(root, path)))

const moduleOf = (file) => (file.includes("/") || file === "vitest.ts" ? "@effect/" : "effect/") + file.slice(0, -3)

const reexport = (module) => (module in sameNames ? `export { ${sameNames[module]} } from "${nativeOf(module)}"\n` : "")

/** The package's modules with Effect 3's names. One that needs no adapter is imported from Effect 4 itself. */
const compatFiles = () =>
  filesIn(join(folder, "compat")).map((file) => {
    const module = moduleOf(file)
    return [`src/compat/${file}`, reexport(module) + adapterOf(module, false)]
  })

/** The same for the tests and the manual, which use more, and import it as `surefoot/effect3`. */
const testCompatFiles = () => {
  const adapted = ["compat", "test/compat"].flatMap((name) => filesIn(join(folder, name)).map(moduleOf))
  const modules = [...new Set([...Object.keys(sameNames), ...adapted])]
  const facades = modules.map((module) => {
    const path = `src/effect3/${fileOf(module)}.ts`
    const shared = adapterOf(module, false)
      ? `export * from "${posix.relative(dirname(path), `src/compat/${fileOf(module)}.js`)}"\n`
      : reexport(module)
    return [path, shared + (adapterOf(module, true) ?? "")]
  })
  const barrel = (prefix) =>
    modules
      .filter((module) => new RegExp(`^${prefix}/[A-Z]`).test(module))
      .map((module) => `export * as ${module.split("/").at(-1)} from "./${fileOf(module)}.js"\n`)
      .join("")
  return [...facades, ["src/effect3/all.ts", barrel("effect")], ["src/effect3/platform.ts", barrel("@effect/platform")]]
}

const manifestOf = (testModules) => {
  const { devDependencies: versions } = readJson("effect4/package.json")
  const manifest = readJson("package.json")
  // What Effect 4 has taken in goes, and the rest gets its new version.
  const onEffect4 = (packages, valueOf = (name) => versions[name]) =>
    Object.fromEntries(
      Object.entries(packages).flatMap(([name, value]) =>
        !/^@?effect\b/.test(name) ? [[name, value]] : name in versions ? [[name, valueOf(name)]] : []
      )
    )
  const testExports = testModules.map(([path]) => [
    `./${path.slice("src/".length, -".ts".length)}`,
    { default: `./dist/${path.slice("src/".length, -".ts".length)}.js` }
  ])
  return {
    ...manifest,
    name: "surefoot-effect4",
    exports: { ...manifest.exports, ...Object.fromEntries(testExports) },
    scripts: undefined,
    dependencies: onEffect4(manifest.dependencies),
    peerDependencies: onEffect4(manifest.peerDependencies),
    peerDependenciesMeta: onEffect4(manifest.peerDependenciesMeta, () => ({ optional: true })),
    devDependencies: undefined
  }
}

const locatorFor = (path) => (module) => {
  if (!path.startsWith("src/")) return `surefoot/effect3/${fileOf(module)}`
  if (adapterOf(module, false) === undefined) return nativeOf(module)
  const specifier = posix.relative(dirname(path), `src/compat/${fileOf(module)}.js`)
  return specifier.startsWith(".") ? specifier : `./${specifier}`
}

/** Makes a directory hold these files, and leaves alone what is unchanged or was built there. */
const mirror = (directory, files) => {
  mkdirSync(directory, { recursive: true })
  for (const entry of readdirSync(directory, { withFileTypes: true })) {
    if (["dist", "node_modules"].includes(entry.name)) continue
    const paths = entry.isFile()
      ? [entry.name]
      : filesIn(join(directory, entry.name)).map((path) => join(entry.name, path))
    for (const path of paths) if (!files.has(path)) rmSync(join(directory, path))
  }
  for (const [path, content] of files) {
    const file = join(directory, path)
    if (existsSync(file) && readFileSync(file).equals(Buffer.from(content))) continue
    mkdirSync(dirname(file), { recursive: true })
    writeFileSync(file, content, { mode: statSync(join(root, path), { throwIfNoEntry: false })?.mode })
  }
}

/** The tests' bundles lie under node_modules, from where a package cannot import itself by name. */
const linkToItself = (directory) => {
  const link = join(directory, "node_modules/surefoot-effect4")
  mkdirSync(dirname(link), { recursive: true })
  if (!existsSync(link)) symlinkSync("..", link)
}

/** Stages the package alone, or with its tests, and gives the directory. It ends the process if this folder lacks a name. */
export const stage = ({ withTests }) => {
  install()
  install("effect4")
  const directory = join(folder, "stage", withTests ? "tested" : "packed")
  const isWanted = (path) =>
    !omitted.some(([pattern]) => pattern.test(path)) && (withTests || !/^(test|examples)\//.test(path))
  const twins = filesIn(join(folder, "twins")).filter((path) => withTests || !path.startsWith("test/"))
  const testModules = withTests ? testCompatFiles() : []
  const files = new Map([...compatFiles(), ...testModules])
  const problems = new Set()
  for (const path of projectFiles().filter((path) => isWanted(path) && !twins.includes(path))) {
    const content = readFileSync(join(root, path))
    const convert = (text) => {
      for (const problem of lacking(text, !path.startsWith("src/"))) problems.add(`${path}: ${problem}`)
      return translate(text, locatorFor(path))
    }
    const convertBlock = (block) => (effect3Only.test(block) ? block.replace("```ts", "```") : convert(block))
    if (/^(src|test|examples)\/.*\.(tsx?|m?js)$/.test(path)) files.set(path, convert(String(content)))
    else if (withTests && path.endsWith(".md") && path !== nativePage)
      files.set(path, String(content).replace(/^```ts$.*?^```$/gms, convertBlock))
    else files.set(path, content)
  }
  for (const path of twins) files.set(path, readFileSync(join(folder, "twins", path)))
  if (!withTests) files.set(contender, readFileSync(join(root, contender)))
  files.set("package.json", `${JSON.stringify(manifestOf(testModules), null, 2)}\n`)
  mirror(directory, files)
  if (withTests) linkToItself(directory)
  if (problems.size > 0) {
    console.error([...problems].join("\n"))
    process.exit(1)
  }
  return directory
}

/** The project's build, as it runs in a staged copy. */
export const scriptsOf = (directory) => import(pathToFileURL(join(directory, "scripts/compile.js")))
