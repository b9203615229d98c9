import type { RunEvent } from "../domain/Event.js"

/** Text to add to what a reader has of the current step, after dropping all of that if `discard` is set. */
export interface TextUpdate {
  readonly kind: "text" | "reasoning"
  readonly discard: boolean
  readonly text: string
}

/**
 * What a reader sees when a step is tried again.
 * - `restart`: its text is discarded at once.
 * - `continue`: its text stands for as long as the new attempt repeats it. For protocols that cannot take text back.
 * - `hold`: nothing, because it gets a step's text only when the step ends.
 */
export type RetryMode = "restart" | "continue" | "hold"

type Updates = ReadonlyArray<TextUpdate>

const stepText = (kind: TextUpdate["kind"], mode: RetryMode) => {
  let text = ""
  /** How much of `text` the current attempt has produced. */
  let matched = 0

  const add = (delta: string): Updates => {
    const expected = matched === text.length ? "" : text.slice(matched, matched + delta.length)
    const discard = !delta.startsWith(expected)
    const added = discard ? text.slice(0, matched) + delta : delta.slice(expected.length)
    text = discard ? added : text + added
    matched += delta.length
    return mode === "hold" || added === "" ? [] : [{ kind, discard, text: added }]
  }

  const end = (): Updates => {
    const final = text.slice(0, matched)
    const discard = mode !== "hold" && matched < text.length
    text = ""
    matched = 0
    return discard || (mode === "hold" && final !== "") ? [{ kind, discard, text: final }] : []
  }

  const retry = (): Updates => {
    matched = 0
    return mode === "continue" ? [] : end()
  }

  return { add, end, retry }
}

/** Folds a session's events into updates that leave a reader with the text and reasoning that were stored. */
export const replyText = (mode: RetryMode): ((event: RunEvent) => Updates) => {
  const [reasoning, text] = [stepText("reasoning", mode), stepText("text", mode)]
  return (event) => {
    switch (event._tag) {
      case "TextDelta":
        return text.add(event.text)
      case "ReasoningDelta":
        return reasoning.add(event.text)
      // A step that starts again without having ended is replayed from the journal, or was taken over.
      case "StepStarted":
      case "StepRetried":
        return [...reasoning.retry(), ...text.retry()]
      case "StepEnded":
        return [...reasoning.end(), ...text.end()]
      // A reply that the end of the turn cut off was never stored.
      case "TurnEnded":
        return [...reasoning.retry(), ...reasoning.end(), ...text.retry(), ...text.end()]
      default:
        return []
    }
  }
}
