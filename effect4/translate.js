// Turns a file that is written for Effect 3 into one for Effect 4, by pointing its imports at modules that offer the same names.
import { existsSync, readFileSync } from "node:fs"
import { fileURLToPath } from "node:url"
import { movedModules, replacements, sameNames } from "./names.js"

const here = (path) => fileURLToPath(new URL(path, import.meta.url))

const read = (path) => (existsSync(here(path)) ? readFileSync(here(path), "utf8") : undefined)

/** `effect/Layer` is `Layer`, and `@effect/platform/Headers` is `platform/Headers`. */
export const fileOf = (module) => (module === "effect" ? "all" : module.replace(/^@?effect\//, ""))

export const nativeOf = (module) => {
  const [from, to] = movedModules.find(([from]) => module.startsWith(from)) ?? ["", ""]
  return to + module.slice(from.length)
}

/** The text of the file that adapts a module, for the package or for its tests. */
export const adapterOf = (module, forTests) => read(`${forTests ? "test/" : ""}compat/${fileOf(module)}.ts`)

const listed = (braces) => braces.split(",").flatMap((entry) => entry.trim().replace(/^type /, "") || [])

const exportsOf = (text = "") => [
  ...Array.from(
    text.matchAll(/^export (?:declare )?(?:const|function|class|type|interface|namespace) (\w+)/gm),
    (m) => m[1]
  ),
  ...Array.from(text.matchAll(/^export (?:type )?\{([^}]*)\}/gm)).flatMap(([, braces]) =>
    listed(braces).map((entry) => entry.split(" ").at(-1))
  )
]

const offered = new Map()

const offers = (module, forTests) => {
  const key = `${forTests} ${module}`
  if (!offered.has(key)) {
    const own = [...exportsOf(adapterOf(module, false)), ...(forTests ? exportsOf(adapterOf(module, true)) : [])]
    offered.set(key, new Set([...listed(sameNames[module] ?? ""), ...own]))
  }
  return offered.get(key)
}

const isBarrel = (module) => /^(effect|@effect\/platform)$/.test(module)

/** Each `[module, name]` of Effect that a file uses. */
const usesOf = (text) => {
  const code = text.replace(/^\s*(\/\/|\/?\*).*| \/\/ .*/gm, "")
  const membersOf = (local, module) =>
    Array.from(code.matchAll(new RegExp(`(?<![\\w."'\`/]|[\\w)]\\.)${local}\\.(\\w+)`, "g")), (m) => [module, m[1]])
  const imports = code.matchAll(/import (?:type )?(?:\* as (\w+)|\{([^}]*)\}) from "(@?effect(?:\/[^"]*)?)"/g)
  return Array.from(imports).flatMap(([, namespace, braces, module]) =>
    namespace
      ? membersOf(namespace, module)
      : listed(braces).flatMap((entry) => {
          const [name, , local = name] = entry.split(" ")
          return isBarrel(module) ? membersOf(local, `${module}/${name}`) : [[module, name]]
        })
  )
}

const replaced = (text) => replacements.reduce((text, [from, to]) => text.replace(from, to), text)

/** What a file uses and this folder lacks, each with what to do about it. */
export const lacking = (text, forTests) =>
  usesOf(replaced(text))
    .filter(([module]) => module !== "effect/FastCheck")
    .filter(([module, name]) => !offers(module, forTests).has(name))
    .map(
      ([module, name]) =>
        `${name} of "${module}" is not known to the Effect 4 build. If "${nativeOf(module)}" has it with the same ` +
        `meaning, add it to effect4/names.js. If not, export it from effect4/${forTests ? "test/" : ""}compat/${fileOf(module)}.ts.`
    )

/** `locate` gives the specifier that stands for one of Effect 3's modules. */
export const translate = (text, locate) =>
  replaced(text).replace(
    /(from |import\()"(@?effect(?:\/[^"]*)?)"/g,
    (_, before, module) => `${before}"${locate(module)}"`
  )
