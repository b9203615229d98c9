import type { RunEvent } from "../../domain/Event.js"
import { isJsonObject, type Json, type JsonObject } from "../../domain/Json.js"
import { textOf } from "../../domain/Message.js"
import { shownOf } from "../../domain/Result.js"
import type { Paint } from "./Screen.js"
import { oneLine, plain, seconds, widthOf } from "./text.js"

/** Where a transcript goes. */
export interface Page {
  readonly text: (text: string) => void
  readonly line: (line: string) => void
  readonly endLine: () => void
  readonly paint: Paint
  readonly width: () => number
  /** Text is shown as it comes. Otherwise it waits for its step's end, so that a retry never repeats it. */
  readonly streams: boolean
}

interface OpenCall {
  readonly label: string
  progress: string
}

const labelOf = (name: string, input: JsonObject): string => {
  const main = [input.command, input.pattern, input.path].find((value) => typeof value === "string")
  return `${name} ${main ?? (Object.keys(input).length > 0 ? JSON.stringify(input) : "")}`
}

const lastLine = (text: string): string =>
  text
    .slice(-2000)
    .trimEnd()
    .split(/[\r\n]/)
    .at(-1) ?? ""

const progressOf = (progress: Json): string => {
  const text = isJsonObject(progress) ? (progress.text ?? progress) : progress
  return lastLine(typeof text === "string" ? text : JSON.stringify(text))
}

/** A result of one line is its own summary, and a command's output ends by saying how it failed. */
const summaryOf = (output: Json, isError: boolean): string => {
  const text = textOf(shownOf(output)).trim()
  const lines = text.split("\n").length
  if (isError || lines === 1) return text
  return /^\[.*\]$/.test(lastLine(text)) ? lastLine(text) : `${lines} lines`
}

/** Shows a session's events to a person: the model's text as it is, and each call on one line. */
export class Transcript {
  private readonly calls = new Map<string, OpenCall>()
  private doing: string | undefined
  private unwritten = ""
  private spoke = false

  constructor(private readonly page: Page) {}

  /** A line for each thing that is under way. */
  readonly activities = (): ReadonlyArray<string> =>
    this.doing === undefined
      ? Array.from(this.calls.values(), ({ label, progress }) => this.callLine(label, progress))
      : [this.page.paint("dim", this.doing)]

  private callLine(label: string, detail: string): string {
    const { paint, width } = this.page
    const room = width() - 3
    const start = oneLine(label, room - Math.min(widthOf(detail) + 2, Math.floor(room / 3)))
    const [name = ""] = start.split(" ", 1)
    const end = detail && `  ${paint("dim", oneLine(detail, room - widthOf(start) - 2))}`
    return paint("bold", name) + start.slice(name.length) + end
  }

  private remark(text: string): void {
    this.page.line(this.page.paint("yellow", `! ${plain(text)}`))
  }

  private flush(keep = 0): void {
    const end = this.unwritten.length - keep
    const text = this.spoke ? this.unwritten.slice(0, end) : this.unwritten.slice(0, end).replace(/^[\r\n]+/, "")
    this.unwritten = this.unwritten.slice(end)
    this.spoke ||= text !== ""
    this.page.text(plain(text))
  }

  show(event: RunEvent): void {
    const { page } = this
    switch (event._tag) {
      case "TurnStarted":
      case "StepStarted":
        this.spoke = false
        this.doing = "Working"
        return
      case "ReasoningDelta":
        this.doing = "Thinking"
        return
      case "TextDelta":
        this.unwritten += event.text
        if (!page.streams) return
        this.doing = undefined
        // A delta may end between the two halves of a character.
        return this.flush(/[\ud800-\udbff]$/.test(event.text) ? 1 : 0)
      case "StepRetried": {
        const { error, delayMs = 0 } = event
        const voided = this.spoke ? " The text above is void." : ""
        if (error) this.remark(`${error.message} Trying again in ${seconds(delayMs)}.${voided}`)
        else if (voided) this.remark(`The reply was replaced.${voided}`)
        this.unwritten = ""
        this.spoke = false
        this.doing = "Working"
        return
      }
      case "StepEnded":
        this.flush()
        page.endLine()
        if (event.finish === "length") this.remark("The reply was cut off at the model's limit on output.")
        return
      case "ToolCalled":
        this.doing = undefined
        return void this.calls.set(event.call, { label: labelOf(event.name, event.input), progress: "" })
      case "ToolProgress": {
        const call = this.calls.get(event.call)
        if (call) call.progress = progressOf(event.progress) || call.progress
        return
      }
      case "ToolEnded": {
        const label = this.calls.get(event.call)?.label ?? event.name
        this.calls.delete(event.call)
        const mark = event.isError ? page.paint("red", "✗") : page.paint("green", "✓")
        return page.line(`${mark} ${this.callLine(label, summaryOf(event.output, event.isError))}`)
      }
      case "Steered":
        return page.line(page.paint("bold", `› ${plain(textOf(event.input))}`))
      case "Compacted":
        return this.remark(
          `Shortened the conversation from about ${event.tokensBefore} to ${event.tokensAfter} tokens.`
        )
      case "Notice":
        return this.remark(event.message)
      case "TurnEnded":
        this.unwritten = ""
        this.doing = undefined
        return page.endLine()
    }
  }
}
