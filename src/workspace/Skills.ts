import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import * as Schema from "effect/Schema"
import { existsSync } from "node:fs"
import { basename, dirname, join, resolve, sep } from "node:path"
import { type InvalidConfig, type InvalidWorkspace, ToolFailure } from "../domain/Errors.js"
import * as Tool from "../agent/Tool.js"
import { destination, isWithin } from "../sandboxes/local/Paths.js"
import * as FrontMatter from "./files/FrontMatter.js"
import { locate, type PlaceOptions } from "./files/Places.js"
import * as Source from "./files/Source.js"
import type { Template } from "./Templates.js"

/** A folder with a `SKILL.md`. */
export interface Skill {
  readonly name: string
  readonly description: string
  readonly file: string
  /** The folder's real path. */
  readonly directory: string
  /** The instructions, without their front matter. */
  readonly body: string
  /** It has `disable-model-invocation: true`, so only a person may ask for it, as `/name`. */
  readonly manual: boolean
}

const fileNames = ["SKILL.md", "skill.md", "Skill.md", "SKILL.MD"]
const folders = [".claude/skills", ".agents/skills", ".surefoot/skills"]
const maxDepth = 3
const maxFolders = 5000
const maxDescription = 4096

const parse = (source: Source.Source, directory: string): Effect.Effect<Skill, InvalidWorkspace> =>
  Effect.flatMap(FrontMatter.parse(source, ["name", "description", "disable-model-invocation"]), ({ fields, body }) => {
    const { file } = source
    const wrong = (key: string, what: string) =>
      Source.problem("skill", file, Source.lineAt(source.text, Math.max(0, source.text.indexOf(`\n${key}:`) + 1)), what)
    if (fields === undefined)
      return wrong("", "must start with front matter: ---, a name, a description, and --- again.")
    const { name = basename(dirname(file)), description } = fields
    if (!/^.{1,64}$/.test(name)) return wrong("name", "the name must be one line of at most 64 characters.")
    if (description === undefined) return wrong("description", "the front matter has no description.")
    if (description.length > maxDescription) {
      return wrong("description", `the description has more than ${maxDescription} characters.`)
    }
    const manual = /^(true|yes)$/i.test(fields["disable-model-invocation"] ?? "")
    return Effect.succeed({ name, description, file, directory, body, manual })
  })

interface Folder {
  readonly source: Source.Source
  readonly real: string
}

/** Plain code, since it is on the path of every start. */
const foldersUnder = (directories: ReadonlyArray<string>): Source.Findings<Folder> => {
  const found: Array<Folder> = []
  const problems: Array<InvalidWorkspace> = []
  const seen = new Set<string>()
  const search = (directory: string, real: string, base: string, depth: number): void => {
    if (seen.size > maxFolders || seen.has(real)) return
    seen.add(real)
    if (seen.size > maxFolders) {
      problems.push(Source.problem("skill", directory, undefined, `is past the limit of ${maxFolders} folders.`))
      return
    }
    const source = Source.readMarkdown(
      "skill",
      depth === 0 ? [] : fileNames.map((name) => directory + sep + name),
      real
    )
    if (Either.isLeft(source)) {
      problems.push(source.left)
      return
    }
    if (source.right !== undefined) {
      found.push({ source: source.right, real })
      return
    }
    // Folders may group skills, but a link upwards would lead the search through the whole repository.
    if (depth === maxDepth || (depth > 0 && isWithin(real, base))) return
    const entries = Source.list("skill", directory)
    if (Either.isLeft(entries)) {
      problems.push(entries.left)
      return
    }
    for (const entry of entries.right ?? []) {
      if (entry.isFile() || entry.name === "node_modules") continue
      const path = directory + sep + entry.name
      search(path, entry.isDirectory() ? real + sep + entry.name : (destination(path) ?? path), base, depth + 1)
    }
  }
  for (const base of directories.map((directory) => resolve(directory))) {
    if (existsSync(base)) search(base, destination(base) ?? base, base, 0)
  }
  return { found, problems }
}

/** Reads the skills under some directories. Of two with one name, the later wins. */
export const read = (directories: ReadonlyArray<string>): Effect.Effect<Source.Findings<Skill>> =>
  Effect.suspend(() => {
    const folders = foldersUnder(directories)
    return Effect.map(
      Effect.partition(folders.found, ({ source, real }) => parse(source, real)),
      ([problems, found]) => Source.lastByName({ found, problems: [...folders.problems, ...problems] })
    )
  })

/** Finds the user's skills and the repository's. The nearest of one name wins. */
export const discover = (
  directory: string,
  options?: PlaceOptions
): Effect.Effect<Source.Findings<Skill>, InvalidConfig> =>
  Effect.flatMap(locate(directory, options), ({ home, user, levels }) => {
    const under = (level: string) => folders.map((folder) => join(level, folder))
    return read([...(home === undefined ? [] : under(home)), join(user, "skills"), ...levels.flatMap(under)])
  })

/** What tells a model which skills there are: their names and descriptions, and no more. */
export const render = (skills: ReadonlyArray<Skill>): string => {
  const lines = skills.flatMap(({ name, description, manual }) =>
    manual ? [] : `- ${name}: ${description.replace(/\s+/g, " ")}`
  )
  const lead = "When a task fits one of these, load it with the skill tool before you start, and follow it."
  return lines.length === 0 ? "" : `# Skills\n\n${lead}\n\n${lines.join("\n")}`
}

const loaded = ({ body, directory }: Skill): string => `${body}\n\n[This skill's folder is ${directory}.]`

const refuse = (message: string) => new ToolFailure({ message })

const resource = ({ name, directory }: Skill, path: string): Effect.Effect<string, ToolFailure> => {
  const real = destination(resolve(directory, path))
  if (real === undefined || !isWithin(directory, real)) return refuse(`${path} is outside the skill's folder.`)
  return Effect.gen(function* () {
    const text =
      (yield* Source.list("skill", real))?.map(({ name }) => name).join("\n") ??
      (yield* Source.read("skill", real))?.text
    return text ?? (yield* refuse(`The skill ${name} has no file ${path}.`))
  }).pipe(Effect.mapError(({ message }) => refuse(message)))
}

/** The `skill` tool. It gives a skill's instructions, or a file from its folder, which may lie outside the sandbox. */
export const tool = (skills: ReadonlyArray<Skill>): Tool.Tool =>
  Tool.make({
    name: "skill",
    description: "Load the instructions of one of the listed skills, or read a file that they refer to.",
    input: Schema.Struct({
      name: Schema.String,
      path: Schema.optional(
        Schema.String.annotations({ description: "A file or folder, relative to the skill's folder" })
      )
    }),
    sideEffect: "none",
    run: ({ name, path }) => {
      const skill = skills.find((one) => one.name === name)
      if (skill === undefined) return refuse(`There is no skill named ${JSON.stringify(name)}.`)
      if (path) return resource(skill, path)
      if (skill.manual) return refuse(`Only the user may start the skill ${name}, as /${name}.`)
      return Effect.succeed(loaded(skill))
    }
  })

/** A skill as something that a person can run with `/name`. @internal */
export const asTemplate = (skill: Skill): Template => ({ ...skill, body: loaded(skill) })
