import type { JsonObject } from "../../domain/Json.js"
import { paint } from "./Screen.js"
import { exact } from "./text.js"

/** Every line has a bar before it, so that no text can pass for the question that follows it. */
const barred = (lines: ReadonlyArray<string>): Array<string> => lines.map((line) => `${paint("dim", "│")} ${line}`)

export const textLines = (text: string): Array<string> => barred(exact(text).split("\n"))

/** The whole of a call's input, a field at a time. */
export const inputLines = (input: JsonObject): Array<string> =>
  barred(
    Object.entries(input).flatMap(([field, value]) => {
      const name = paint("dim", `${exact(/^[\w-]+$/.test(field) ? field : JSON.stringify(field))}:`)
      const [first, ...rest] = exact(typeof value === "string" ? value : JSON.stringify(value, null, 2)).split("\n")
      return rest.length === 0 ? [`${name} ${first}`] : [name, ...[first, ...rest].map((line) => `  ${line}`)]
    })
  )

const diffStyles = { "+": "green", "-": "red", "@": "cyan" } as const

export const diffLines = (diff: string): Array<string> =>
  barred(
    exact(diff.replace(/\n$/, ""))
      .split("\n")
      .map((line, index) => {
        const mark = line.charAt(0)
        if (index < 2) return paint("dim", line)
        return mark === "+" || mark === "-" || mark === "@" ? paint(diffStyles[mark], line) : line
      })
  )
