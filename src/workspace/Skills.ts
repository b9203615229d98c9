import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import { basename, dirname, join, resolve } from "node:path"
import { type InvalidConfig, type InvalidWorkspace, ToolFailure } from "../domain/Errors.js"
import * as Tool from "../run/Tool.js"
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
    if (!/^[^\p{C}]{1,64}$/u.test(name)) return wrong("name", "the name must be one line of at most 64 characters.")
    if (description === undefined) return wrong("description", "the front matter has no description.")
    if (description.length > maxDescription) {
      return wrong("description", `the description has more than ${maxDescription} characters.`)
    }
    const manual = /^(true|yes)$/i.test(fields["disable-model-invocation"] ?? "")
    return Effect.succeed({ name, description, file, directory, body, manual })
  })

/** Reads the skills under some directories. Of two with one name, the later wins. */
export const read = (directories: ReadonlyArray<string>): Effect.Effect<Source.Findings<Skill>> =>
  Effect.suspend(() => {
    const seen = new Set<string>()
    let visited = 0
    const search = (directory: string, base: string, depth: number): Effect.Effect<Source.Findings<Skill>> =>
      Effect.gen(function* () {
        if (++visited > maxFolders) {
          const what = `is past the limit of ${maxFolders} folders of skills.`
          return visited > maxFolders + 1 ? Source.nothing : yield* Source.problem("skill", directory, undefined, what)
        }
        const real = destination(directory) ?? directory
        if (seen.has(real)) return Source.nothing
        seen.add(real)
        const files = fileNames.map((name) => join(directory, name))
        const source = depth === 0 ? undefined : yield* Source.readMarkdown("skill", files, real)
        if (source !== undefined) return Source.just(yield* parse(source, real))
        // Folders may group skills, but a link upwards would lead the search through the whole repository.
        if (depth === maxDepth || (depth > 0 && isWithin(real, base))) return Source.nothing
        const names = (yield* Source.list("skill", directory))?.names.filter((name) => name !== "node_modules") ?? []
        return Source.joined(yield* Effect.forEach(names, (name) => search(join(directory, name), base, depth + 1)))
      }).pipe(Source.caught)
    return Effect.map(
      Effect.forEach(directories, (directory) => search(resolve(directory), resolve(directory), 0)),
      (all) => Source.lastByName(Source.joined(all))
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
    const text = (yield* Source.list("skill", real))?.names.join("\n") ?? (yield* Source.read("skill", real))?.text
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

/** A skill as something that a person can run with `/name`. */
export const asTemplate = (skill: Skill): Template => ({ ...skill, body: loaded(skill) })
