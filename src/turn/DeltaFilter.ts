import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import { encode, type HookFailed, type Refused } from "../domain/Errors.js"
import type { RunEvent } from "../domain/Event.js"
import type { Delta, ReplyPart } from "../domain/Model.js"
import { type Held, Hooks } from "../services/Hooks.js"
import { consult, refusal } from "./hooks.js"
import type { Turn } from "./Turn.js"

type Kind = "text" | "reasoning"

type Filtered<A> = Effect.Effect<A, HookFailed | Refused>

const tags = { text: "TextDelta", reasoning: "ReasoningDelta" } as const

/** One kind of a reply's text: how much the provider has streamed, what hooks made of it, and what they still hold. */
const noFlow = () => ({ received: 0, published: "", held: {} satisfies Held })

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
  private flows = { text: noFlow(), reasoning: noFlow() }
  private readonly isHooked: boolean

  constructor(
    private readonly turn: Turn,
    private readonly step: number
  ) {
    this.isHooked = turn.stages.has("onDeltas")
  }

  readonly emit = (deltas: ReadonlyArray<Delta>): Filtered<void> =>
    this.isHooked
      ? this.filterRuns(deltas)
      : Effect.suspend(() => this.turn.journal.publish(deltas.map((delta) => this.receive(delta))))

  private receive(delta: Delta): RunEvent {
    if (delta._tag === "TextDelta") this.flows.text.received += delta.text.length
    else if (delta._tag === "ReasoningDelta") this.flows.reasoning.received += delta.text.length
    else if (delta._tag === "Restart") {
      this.flows = { text: noFlow(), reasoning: noFlow() }
      const { error, delayMs } = delta
      return { _tag: "StepRetried", step: this.step, error: encode(error), ...(delayMs !== undefined && { delayMs }) }
    }
    return delta
  }

  /** Hooks see each run of deltas of one kind as one text. */
  private filterRuns(deltas: ReadonlyArray<Delta>): Filtered<void> {
    return Effect.gen(this, function* () {
      let text = ""
      for (const [index, delta] of deltas.entries()) {
        const event = this.receive(delta)
        if (event._tag !== "TextDelta" && event._tag !== "ReasoningDelta") yield* this.turn.journal.publish([event])
        else if (deltas[index + 1]?._tag === event._tag) text += event.text
        else {
          yield* this.filter(event._tag === "TextDelta" ? "text" : "reasoning", text + event.text, false)
          text = ""
        }
      }
    })
  }

  private filter(kind: Kind, received: string, final: boolean): Filtered<void> {
    const { turn, step } = this
    const hooks = Context.get(turn.services, Hooks)
    const flow = this.flows[kind]
    const asked = consult(turn, "onDeltas", (context) => ({
      ...context,
      step,
      kind,
      text: received,
      final,
      held: flow.held
    }))
    return Effect.flatMap(
      Effect.provideService(asked, Hooks, hooks),
      ({ hook, refuse, text = received, held = {} }) => {
        if (refuse !== undefined) return refusal(hook, refuse)
        flow.held = held
        flow.published += text
        return text === "" ? Effect.void : turn.journal.publish([{ _tag: tags[kind], text }])
      }
    )
  }

  /** Voids what readers were given, and gives them these parts as they stand. */
  replace(parts: ReadonlyArray<{ readonly type: string; readonly text?: string }>): Effect.Effect<void> {
    const deltas = parts.flatMap(({ type, text }): Array<RunEvent> =>
      text && (type === "text" || type === "reasoning") ? [{ _tag: tags[type], text }] : []
    )
    return this.turn.journal.publish([{ _tag: "StepRetried", step: this.step }, ...deltas])
  }

  /** Publishes what the provider never streamed and what hooks still hold, and gives the reply as it was read. */
  finish(reply: ReadonlyArray<ReplyPart>): Filtered<ReadonlyArray<ReplyPart>> {
    const whole = { reasoning: "", text: "" }
    for (const part of reply) if (part.type !== "call") whole[part.type] += part.text
    const kinds = ["reasoning", "text"] as const
    if (!this.isHooked && kinds.every((kind) => this.flows[kind].received === whole[kind].length))
      return Effect.succeed(reply)
    return Effect.gen(this, function* () {
      if (kinds.some((kind) => ![0, whole[kind].length].includes(this.flows[kind].received))) {
        this.flows = { text: noFlow(), reasoning: noFlow() }
        yield* this.replace([])
      }
      let parts = reply
      for (const kind of kinds) {
        const flow = this.flows[kind]
        const unstreamed = flow.received === 0 ? whole[kind] : ""
        if (whole[kind] === "" || !(this.isHooked || unstreamed)) continue
        yield* this.filter(kind, unstreamed, true)
        if (flow.published !== whole[kind]) parts = replaceText(parts, kind, flow.published)
      }
      return parts
    })
  }
}
