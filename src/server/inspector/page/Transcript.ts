import type { EncodedError } from "../../../domain/Errors.js"
import type { RunEvent } from "../../../domain/Event.js"
import { isJsonObject, type Json, type JsonObject } from "../../../domain/Json.js"
import type { Content } from "../../../domain/Message.js"

type EventOf<Tag> = Extract<RunEvent, { readonly _tag: Tag }>

export interface Reply {
  readonly kind: "reply"
  readonly step: number
  text: string
  reasoning: string
  /** The turn ended before the reply did, so the journal does not have it. */
  cut?: boolean
  ended?: EventOf<"StepEnded">
}

export interface Call {
  readonly kind: "call"
  readonly call: string
  readonly name: string
  input: JsonObject
  waiting: boolean
  progress?: Json
  result?: EventOf<"ToolEnded">
  /** The subagents that were heard live, by session. */
  readonly children: Map<string, Transcript>
  /** Kept here, because a row that scrolls far away leaves the document. */
  expanded?: boolean
}

export type Row =
  | Reply
  | Call
  | { readonly kind: "prompt"; readonly title: string; readonly input: ReadonlyArray<Content> }
  | { readonly kind: "retry"; readonly step: number; readonly error: EncodedError; readonly delayMs: number }
  | { readonly kind: "note"; readonly text: string }
  | { readonly kind: "end"; readonly turn: number; readonly event: EventOf<"TurnEnded">; resumed?: boolean }

/** A session's events, folded into rows. Each event costs the same however long the session is. */
export class Transcript {
  readonly rows: Array<Row> = []
  /** Counts the events after which the session's status or requests may differ. */
  milestones = 0
  /** The most tokens that one step used. */
  peakTokens = 1
  steps = 0
  tokens = 0
  cost: number | null = 0
  private turn = 0
  private step = 0
  private end: Extract<Row, { kind: "end" }> | undefined
  private streaming: Reply | undefined
  private readonly calls = new Map<string, Call>()

  private reply(): Reply {
    if (this.streaming === undefined)
      this.rows.push((this.streaming = { kind: "reply", step: this.step, text: "", reasoning: "" }))
    return this.streaming
  }

  /** Drops a reply that will come again from its start. */
  private discard(): void {
    if (this.streaming) this.rows.splice(this.rows.lastIndexOf(this.streaming), 1)
    this.streaming = undefined
  }

  private progress(call: Call, progress: Json): void {
    if (isJsonObject(progress) && typeof progress.session === "string" && isJsonObject(progress.event)) {
      const child = call.children.get(progress.session) ?? new Transcript()
      call.children.set(progress.session, child)
      // This is the shape in which a call passes on its subagent's events.
      child.add(progress.event as unknown as RunEvent)
    } else call.progress = progress
  }

  add(event: RunEvent): void {
    const call = "call" in event ? this.calls.get(event.call) : undefined
    switch (event._tag) {
      case "TurnStarted":
        this.discard()
        this.milestones++
        this.turn = event.turn
        if (this.end?.turn === event.turn) this.end.resumed = true
        if (!event.resumed)
          this.rows.push({ kind: "prompt", title: `Turn ${event.turn} · ${event.agent}`, input: event.input })
        return
      case "StepStarted":
        this.discard()
        this.step = event.step
        return void this.reply()
      case "TextDelta":
        return void (this.reply().text += event.text)
      case "ReasoningDelta":
        return void (this.reply().reasoning += event.text)
      case "StepRetried": {
        const { step, error, delayMs = 0 } = event
        this.discard()
        return void (error && this.rows.push({ kind: "retry", step, error, delayMs }))
      }
      case "StepEnded": {
        const tokens = event.usage.inputTokens + event.usage.outputTokens
        this.reply().ended = event
        this.streaming = undefined
        this.steps++
        this.tokens += tokens
        this.cost = this.cost === null || event.cost === null ? null : this.cost + event.cost
        return void (this.peakTokens = Math.max(this.peakTokens, tokens))
      }
      case "ToolCalled": {
        const { name, input } = event
        if (call) return void Object.assign(call, { input, waiting: false })
        const row: Call = { kind: "call", call: event.call, name, input, waiting: false, children: new Map() }
        this.calls.set(event.call, row)
        return void this.rows.push(row)
      }
      case "ToolProgress":
        return call && this.progress(call, event.progress)
      case "ToolEnded":
        return void (call && (call.result = event))
      case "InputRequested":
        this.milestones++
        return void (call && (call.waiting = true))
      case "Steered":
        return void this.rows.push({ kind: "prompt", title: "Steered", input: event.input })
      case "Compacted":
        return void this.rows.push({
          kind: "note",
          text: `Compacted from about ${event.tokensBefore} tokens to ${event.tokensAfter}.`
        })
      case "Notice":
        return void this.rows.push({ kind: "note", text: event.message })
      case "TurnEnded":
        this.milestones++
        if (this.streaming?.text) this.streaming.cut = true
        else this.discard()
        this.streaming = undefined
        if (event.status !== "suspended") this.rows.push((this.end = { kind: "end", turn: this.turn, event }))
    }
  }
}
