import * as Duration from "effect/Duration"
import type { Survey } from "../../workspace/Workspace.js"
import { counted } from "../terminal/text.js"
import { type Finding, ok, trouble } from "./Finding.js"

const shown = (name: string, value: unknown): string => {
  // The rest of a URL may hold a credential.
  if (name === "baseUrl") return URL.canParse(String(value)) ? new URL(String(value)).origin : "not a URL"
  return Duration.isDuration(value) ? Duration.format(value) : String(value)
}

const settingsOf = ({ settings, origins }: Survey): ReadonlyArray<Finding> => {
  const { rules = {}, ...rest } = settings
  const from = new Map(Object.entries(origins))
  return [
    ...Object.entries(rest).map(([name, value]) => {
      const file = from.get(name)
      return ok("setting", `${name}: ${shown(name, value)}`, file === "options" ? {} : { file })
    }),
    ...(["deny", "ask", "allow"] as const).flatMap((kind) =>
      (rules[kind] ?? []).map((rule) => ok("rule", `${kind} ${rule}`))
    )
  ]
}

/** What the workspace's files hold, and all that is wrong with them. */
export const inFiles = (found: Survey): ReadonlyArray<Finding> => [
  ok("workspace", found.directory),
  ...settingsOf(found),
  ...found.instructions.map((one) => ok("instructions", counted(one.text.length, "character"), one)),
  ...found.skills.map((one) => ok("skill", one.name, one)),
  ...found.templates.map((one) => ok("template", `/${one.name}`, one)),
  ...found.memories.map((one) => ok("memory", one.name, one)),
  ...found.hooks.map((one) => ok("hook", `${one.name}: ${one.summary}`, one)),
  ...found.tools.map((one) => ok("tool", `${one.name}: ${one.summary}`, one)),
  ...(found.trusted ? [] : found.grants).map((one): Finding => ({
    ...ok("trust", `wants to ${one.what}`, one),
    status: "warning"
  })),
  ...[...found.errors, ...found.warnings].map((error) => ({
    ...trouble(error.reason, error, error.reason === "untrusted" ? "warning" : "problem"),
    file: error.file,
    line: error.line
  }))
]
