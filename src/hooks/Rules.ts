import * as Effect from "effect/Effect"
import { basename } from "node:path"
import type { InvalidConfig } from "../domain/Errors.js"
import type { Decision, StageEvents } from "../domain/HookStages.js"
import { invalidSetting } from "../domain/Settings.js"
import type { Hook } from "../services/Hooks.js"
import { fits, namesTool, syntax, syntaxInWords } from "./RulesPattern.js"
import type { Words } from "./RulesShell.js"

/**
 * Each rule is a tool's name, in which `*` stands for anything, or `bash(the first words of a command)`. `deny` wins
 * over `ask`, and `ask` over `allow`.
 */
export interface Rules {
  /** Runs without approval. */
  readonly allow?: ReadonlyArray<string> | undefined
  /** Needs approval, even where the tool does not ask for it. */
  readonly ask?: ReadonlyArray<string> | undefined
  /** Never runs. */
  readonly deny?: ReadonlyArray<string> | undefined
}

interface Rule {
  readonly text: string
  readonly tool: string
  readonly words: ReadonlyArray<string> | undefined
}

/** `test:*` is how other agents write "and whatever follows", so it fits `test` as well as `test:unit`. */
const fitsWord = (pattern: string, word: string): boolean => fits(pattern, word) || `${word}:*` === pattern

const parse = (text: string): Rule => {
  const [tool = "", command] = text.trim().split(/[()]/)
  const words = command?.trim().split(/\s+/)
  if (words?.at(-1) === "*") words.pop()
  return { text: text.trim(), tool, words: words?.length ? words : undefined }
}

const startsWith = (command: Words, prefix: ReadonlyArray<string>): boolean =>
  prefix.every((pattern, index) => command[index] !== undefined && fitsWord(pattern, command[index]))

/** Errs towards yes: the program may have any path, options may come anywhere, and an unknown word may be anything. */
const mayBe = (command: Words, [program = "", ...rest]: ReadonlyArray<string>): boolean => {
  if (command.length === 0) return false
  const [name, ...args] = command
  if (name === undefined) return true
  if (!fitsWord(program, name) && !fitsWord(basename(program), basename(name))) return false
  const could = (pattern: string, word: string | undefined) => word === undefined || fitsWord(pattern, word)
  const operands = rest.filter((pattern) => !pattern.startsWith("-"))
  let matched = 0
  for (const [index, word] of args.entries()) {
    const wanted = operands[matched]
    if (wanted === undefined || word === undefined) matched = operands.length
    else if (fitsWord(wanted, word)) matched++
    else if (!word.startsWith("-") && !args[index - 1]?.startsWith("-")) break
  }
  const options = rest.filter((pattern) => pattern.startsWith("-"))
  return matched === operands.length && options.every((pattern) => args.some((word) => could(pattern, word)))
}

type Parsed = Record<keyof Rules, ReadonlyArray<Rule>>

const decide = (rules: Parsed, { name, input }: StageEvents["beforeTool"]): Effect.Effect<Decision<"beforeTool">> =>
  Effect.gen(function* () {
    const about = (list: ReadonlyArray<Rule>) => list.filter((rule) => namesTool(rule.tool, name))
    const [allow, ask, deny] = [about(rules.allow), about(rules.ask), about(rules.deny)]
    const { plain, possible } =
      typeof input.command === "string" && [...allow, ...ask, ...deny].some(({ words }) => words)
        ? (yield* Effect.promise(() => import("./RulesShell.js"))).read(input.command)
        : { plain: undefined, possible: [[undefined]] }
    const catches = ({ words }: Rule) => words === undefined || possible.some((command) => mayBe(command, words))

    const denial = deny.find(catches)
    if (denial !== undefined) {
      const { words, text } = denial
      const unsure = words && !possible.some((command) => !command.includes(undefined) && mayBe(command, words))
      const advice = " Part of the command is only known when it runs; if it is something else, write it out in full."
      return { deny: `The rule ${text} forbids it.${unsure ? advice : ""}` }
    }
    if (ask.some(catches)) return { approval: "required" }
    const allowed = (command: Words) => allow.some(({ words }) => words && startsWith(command, words))
    const waived = allow.some(({ words }) => words === undefined) || (plain?.length && plain.every(allowed))
    return waived ? { approval: "waived" } : {}
  })

/** A hook that applies the rules. Put it last, so that it judges a call after other hooks have changed it. */
export const make = (rules: Rules): Effect.Effect<Hook, InvalidConfig> =>
  Effect.gen(function* () {
    const stray = Object.keys(rules).find((key) => !["allow", "ask", "deny"].includes(key))
    if (stray !== undefined) return yield* invalidSetting(`rules.${stray}`, "is not allow, ask or deny")
    const list = (key: keyof Rules) =>
      Effect.forEach(rules[key] ?? [], (text, index) =>
        syntax.test(text) ? Effect.succeed(parse(text)) : invalidSetting(`rules.${key}[${index}]`, syntaxInWords)
      )
    const parsed = { allow: yield* list("allow"), ask: yield* list("ask"), deny: yield* list("deny") }
    return { name: "surefoot/rules", beforeTool: (event) => decide(parsed, event) }
  })
