import * as Effect from "effect/Effect"
import { encode, type HookFailed, type Refused } from "../domain/Errors.js"
import type { RunEvent } from "../domain/Event.js"
import type { Delta, ReplyPart } from "../domain/Model.js"
import type { Held } from "../services/Hooks.js"
import { consult, hasHook, refusal } from "./stages.js"
import type { Turn } from "./Turn.js"

type Kind = "text" | "reasoning"

const tags = { text: "TextDelta", reasoning: "ReasoningDelta" } as const

const blank = () => ({ heard: 0, told: "", held: {} satisfies Held })

/** Puts one text in place of all the parts of a kind, where the first of them stood. */
export const replaceText = <Part extends ReplyPart | { readonly type: "call" }>(
  parts: ReadonlyArray<Part>,
  type: Kind,
  text: string
): Array<Part | { readonly type: Kind; readonly text: string }> => {
  const first = parts.findIndex((part) => part.type === type)
  const at = first >= 0 ? first : parts.filter((part) => part.type === "reasoning").length
  return [...parts.slice(0, at), { type, text }, ...parts.slice(at).filter((part) => part.type !== type)]
}

/** Carries one step's deltas through the hooks to the reader, and keeps what was told equal to what is recorded. */
export class Speech {
  private streams: Record<Kind, { heard: number; told: string; held: Held }> = { text: blank(), reasoning: blank() }
  private readonly hooked: boolean

  constructor(
    private readonly turn: Turn,
    private readonly step: number
  ) {
    this.hooked = hasHook(turn, "onDeltas")
  }

  readonly emit = (deltas: ReadonlyArray<Delta>): Effect.Effect<void, HookFailed | Refused> => {
    if (this.hooked) return this.filter(deltas)
    const { tell } = this.turn.ledger
    if (tell === undefined) return Effect.void
    return Effect.suspend(() => tell(deltas.map((delta) => this.hear(delta))))
  }

  private hear(delta: Delta): RunEvent {
    if (delta._tag === "TextDelta") this.streams.text.heard += delta.text.length
    else if (delta._tag === "ReasoningDelta") this.streams.reasoning.heard += delta.text.length
    else if (delta._tag === "Restart") {
      this.streams = { text: blank(), reasoning: blank() }
      const { error, delayMs } = delta
      return { _tag: "StepRetried", step: this.step, error: encode(error), ...(delayMs !== undefined && { delayMs }) }
    }
    return delta
  }

  private tell(events: ReadonlyArray<RunEvent>): Effect.Effect<void> {
    return events.length > 0 ? (this.turn.ledger.tell?.(events) ?? Effect.void) : Effect.void
  }

  /** Hooks see each run of deltas of one kind as one text. */
  private filter(deltas: ReadonlyArray<Delta>): Effect.Effect<void, HookFailed | Refused> {
    return Effect.gen(this, function* () {
      let text = ""
      for (const [index, delta] of deltas.entries()) {
        const event = this.hear(delta)
        if (event._tag !== "TextDelta" && event._tag !== "ReasoningDelta") yield* this.tell([event])
        else if (deltas[index + 1]?._tag === event._tag) text += event.text
        else {
          yield* this.pass(event._tag === "TextDelta" ? "text" : "reasoning", text + event.text, false)
          text = ""
        }
      }
    })
  }

  private pass(kind: Kind, heard: string, final: boolean): Effect.Effect<void, HookFailed | Refused> {
    const stream = this.streams[kind]
    const event = () => ({ step: this.step, kind, text: heard, final, held: stream.held })
    return Effect.flatMap(consult(this.turn, "onDeltas", event), ({ hook, refuse, text = heard, held = {} }) => {
      if (refuse !== undefined) return refusal(hook, refuse)
      stream.held = held
      stream.told += text
      return this.tell(text === "" ? [] : [{ _tag: tags[kind], text }])
    })
  }

  /** Voids what was told, and tells these parts as they stand. */
  retell(parts: ReadonlyArray<{ readonly type: string; readonly text?: string }>): Effect.Effect<void> {
    const told = parts.flatMap(({ type, text }): Array<RunEvent> =>
      text && (type === "text" || type === "reasoning") ? [{ _tag: tags[type], text }] : []
    )
    return this.tell([{ _tag: "StepRetried", step: this.step }, ...told])
  }

  /** Tells what the provider never streamed, lets hooks give up what they held, and gives the reply as it was told. */
  finish(reply: ReadonlyArray<ReplyPart>): Effect.Effect<ReadonlyArray<ReplyPart>, HookFailed | Refused> {
    if (!this.hooked && this.turn.ledger.tell === undefined) return Effect.succeed(reply)
    return Effect.gen(this, function* () {
      const whole = { reasoning: "", text: "" }
      for (const part of reply) if (part.type !== "call") whole[part.type] += part.text
      const kinds = ["reasoning", "text"] as const
      if (kinds.some((kind) => ![0, whole[kind].length].includes(this.streams[kind].heard))) {
        this.streams = { text: blank(), reasoning: blank() }
        yield* this.retell([])
      }
      let parts = reply
      for (const kind of kinds) {
        const untold = this.streams[kind].heard === 0 ? whole[kind] : ""
        if (whole[kind] === "" || !(this.hooked || untold)) continue
        yield* this.pass(kind, untold, true)
        const { told } = this.streams[kind]
        if (this.hooked && told !== whole[kind]) parts = replaceText(parts, kind, told)
      }
      return parts
    })
  }
}
