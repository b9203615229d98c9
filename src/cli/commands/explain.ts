import { InvalidInput } from "../../domain/Errors.js"
import * as Command from "../Command.js"
import { entries, type Entry } from "../reference.js"
import * as Screen from "../terminal/Screen.js"
import { columns, jsonLine, oneLine } from "../terminal/text.js"

const retry = (retryable: boolean): string => (retryable ? "retryable" : "not retryable")

const describe = ({ tag, family, about, remedy, retryable, exitStatus, fields, reasons }: Entry): string => {
  const traits = [family, ...(reasons.length === 0 ? [retry(retryable)] : []), `exit status ${exitStatus}`]
  const rows = reasons.map((each) => [`  ${each.reason}`, retry(each.retryable), each.remedy])
  return [
    `${Screen.paintResult("bold", tag)} ${Screen.paintResult("dim", `· ${traits.join(" · ")}`)}`,
    about,
    "",
    `Remedy: ${remedy}`,
    ...(fields.length > 0 ? [`Fields: ${fields.join(", ")}`] : []),
    ...(rows.length > 0 ? ["Reasons:", ...columns(rows)] : [])
  ].join("\n")
}

export const command: Command.Command = Command.make({
  args: ["[TAG]"],
  flags: {},
  run: ([tag], { json }) => {
    if (tag === undefined) {
      const lines = json ? entries.map(jsonLine) : columns(entries.map((entry) => [entry.tag, entry.about]))
      return Screen.print(lines.join("\n"))
    }
    const wanted = tag.toLowerCase().replace(/[^a-z]/g, "")
    const found = entries.find((entry) => entry.tag.toLowerCase() === wanted)
    if (found) return Screen.result(json, found, describe(found))
    const near = entries.filter((entry) => wanted && entry.tag.toLowerCase().includes(wanted)).map(({ tag }) => tag)
    return new InvalidInput({
      reason: "options",
      message: `There is no error ${oneLine(tag, 60)}.`,
      remedy: near.length > 0 ? `Try ${near.join(" or ")}.` : "`surefoot explain` lists them all."
    })
  }
})
