import * as Effect from "effect/Effect"
import { InvalidConfig } from "../../domain/Errors.js"
import { survey } from "../../workspace/Survey.js"
import * as Command from "../Command.js"
import * as checks from "../doctor/checks.js"
import { inFiles } from "../doctor/files.js"
import type { Finding } from "../doctor/Finding.js"
import * as Opening from "../Opening.js"
import * as Setup from "../Setup.js"
import * as Screen from "../terminal/Screen.js"
import { counted, jsonLine, plain } from "../terminal/text.js"

const marks = { ok: ["green", "✓"], warning: ["yellow", "!"], problem: ["red", "✗"] } as const
const indent = `\n${" ".repeat(15)}`

const describe = ({ status, area, message, file, line, fix }: Finding): string => {
  const [colour, mark] = marks[status]
  const place = file === undefined || message.startsWith(file) ? "" : ` (${file}${line ? `:${line}` : ""})`
  const text = plain(message) + Screen.paintResult("dim", plain(place)) + (fix ? `\nFix: ${plain(fix)}` : "")
  return `${Screen.paintResult(colour, mark)} ${area.padEnd(12)} ${text.replaceAll("\n", indent)}`
}

const { model, store, directory, sandbox } = Setup.flags

export const command: Command.Command = Command.make({
  args: [],
  flags: { model, "base-url": Setup.flags["base-url"], store, directory, sandbox, ...Opening.flags },
  run: (_, flags) =>
    Effect.gen(function* () {
      const show = (findings: ReadonlyArray<Finding>) =>
        Effect.as(Screen.print(findings.map(flags.json ? jsonLine : describe).join("\n")), findings)
      const found = yield* survey(flags.directory ?? ".", Opening.optionsOf(flags, false))
      const { settings } = found
      const read = yield* show(inFiles(found))
      const tried = yield* Effect.flatMap(
        Effect.all(
          [checks.servers(found), checks.model(settings), checks.store(flags.store), checks.sandboxes(settings)],
          {
            concurrency: "unbounded"
          }
        ),
        (all) => show(all.flat())
      )
      const { length } = [...read, ...tried].filter(({ status }) => status === "problem")
      if (length === 0) return
      const message = `Found ${counted(length, "problem")}.`
      return yield* new InvalidConfig({
        reason: "invalid",
        field: "doctor",
        message,
        remedy: "Each has its fix above."
      })
    })
})
