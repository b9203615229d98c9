import * as Effect from "effect/Effect"
import { encode, type HookFailed, type Refused } from "../domain/Errors.js"
import type { RunEvent } from "../domain/Event.js"
import type { Delta, ReplyPart } from "../domain/Model.js"
import type { Held, Hooks } from "../services/Hooks.js"
import { consult, contextOf, refusal } from "./hooks.js"
import type { Turn } from "./Turn.js"

type Kind = "text" | "reasoning"

type Filtering<A> = Effect.Effect<A, HookFailed | Refused, Hooks>

const tags = { text: "TextDelta", reasoning: "ReasoningDelta" } as const

/** One kind of a reply's text: how much the provider has streamed, what readers were given, and what hooks hold. */
interface Flow {
  received: number
  published: string
  rewritten: boolean
  held: Held
}

const noFlows = (): Record<Kind, Flow> => ({
  text: { received: 0, published: "", rewritten: false, held: {} },
  reasoning: { received: 0, published: "", rewritten: false, held: {} }
})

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

/** Carries one step's deltas through `onDeltas` to the reader, and keeps what is recorded equal to what was read. */
export class DeltaFilter {
  private flows = noFlows()

  constructor(
    private readonly turn: Turn,
    private readonly step: number
  ) {}

  /** Hooks see each run of deltas of one kind as one text. */
  accept(deltas: ReadonlyArray<Delta>): Filtering<void> {
    return Effect.gen(this, function* () {
      let run: Array<Exclude<Delta, { _tag: "Restart" | "Notice" }>> = []
      for (const [index, delta] of deltas.entries()) {
        if (delta._tag === "Restart") yield* this.restart(delta)
        else if (delta._tag === "Notice") yield* this.turn.journal.publish([delta])
        else if (run.push(delta) && deltas[index + 1]?._tag !== delta._tag) {
          const kind = delta._tag === "TextDelta" ? "text" : "reasoning"
          yield* this.filter(kind, run, false)
          run = []
        }
      }
    })
  }

  private restart({ error, delayMs }: Extract<Delta, { _tag: "Restart" }>): Effect.Effect<void> {
    this.flows = noFlows()
    const retried = { _tag: "StepRetried", step: this.step, error: encode(error) } as const
    return this.turn.journal.publish([delayMs === undefined ? retried : { ...retried, delayMs }])
  }

  private filter(kind: Kind, deltas: ReadonlyArray<RunEvent & { text: string }>, final: boolean): Filtering<void> {
    const flow = this.flows[kind]
    const received = deltas.map(({ text }) => text).join("")
    flow.received += received.length
    const event = { ...contextOf(this.turn), step: this.step, kind, text: received, final, held: flow.held }
    return Effect.flatMap(consult("onDeltas", event), ({ hook, refuse, text, held = {} }) => {
      if (refuse !== undefined) return refusal(hook, refuse)
      flow.held = held
      flow.published += text ?? received
      flow.rewritten ||= text !== undefined
      const events = text === undefined ? deltas : text === "" ? [] : [{ _tag: tags[kind], text }]
      return events.length > 0 ? this.turn.journal.publish(events) : Effect.void
    })
  }

  /** Voids what readers were given, and gives them these parts as they stand. */
  replace(parts: ReadonlyArray<{ readonly type: string; readonly text?: string }>): Effect.Effect<void> {
    const deltas = parts.flatMap(({ type, text }): Array<RunEvent> =>
      text && (type === "text" || type === "reasoning") ? [{ _tag: tags[type], text }] : []
    )
    return this.turn.journal.publish([{ _tag: "StepRetried", step: this.step }, ...deltas])
  }

  /** Publishes what the provider never streamed and what hooks still hold, and gives the reply as it was read. */
  finish(reply: ReadonlyArray<ReplyPart>): Filtering<ReadonlyArray<ReplyPart>> {
    return Effect.gen(this, function* () {
      const whole = { reasoning: "", text: "" }
      for (const part of reply) if (part.type !== "call") whole[part.type] += part.text
      const kinds = ["reasoning", "text"] as const
      if (kinds.some((kind) => ![0, whole[kind].length].includes(this.flows[kind].received))) {
        this.flows = noFlows()
        yield* this.replace([])
      }
      let parts = reply
      for (const kind of kinds) {
        if (whole[kind] === "") continue
        const flow = this.flows[kind]
        yield* this.filter(kind, flow.received === 0 ? [{ _tag: tags[kind], text: whole[kind] }] : [], true)
        if (flow.rewritten && flow.published !== whole[kind]) parts = replaceText(parts, kind, flow.published)
      }
      return parts
    })
  }
}
