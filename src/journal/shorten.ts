import type { FactOf } from "../domain/Fact.js"
import { type Message, textOf, textPart } from "../domain/Message.js"
import { headAndTail } from "../domain/Text.js"

/** A signature can be bound to everything before it, so none survives a change to earlier messages. */
export const unsigned = (message: Message): Message =>
  message.role !== "assistant" || message.content.every((part) => part.providerData === undefined)
    ? message
    : { ...message, content: message.content.map(({ providerData, ...part }) => part) }

const dropped = "[This output was dropped to save space.]"

const isLonger = (message: Message, length: number): boolean =>
  message.content.some((part) => part.type !== "text") || textOf(message.content).length > length

/** The conversation after a compaction. */
export const shorten = (
  context: ReadonlyArray<Message>,
  { before, summary, clip }: Pick<FactOf<"Compacted">, "before" | "summary" | "clip">
): Array<Message> => {
  const head: ReadonlyArray<Message> =
    summary === undefined
      ? context
          .slice(0, before)
          .map((one) => (one.role === "tool" && isLonger(one, 100) ? { ...one, content: [textPart(dropped)] } : one))
      : [{ role: "user", content: [textPart(summary)] }]
  const tail = context
    .slice(before)
    .map((one) =>
      one.role === "tool" && clip !== undefined && isLonger(one, clip)
        ? { ...one, content: [textPart(headAndTail(textOf(one.content), clip) || dropped)] }
        : one
    )
  return [...head, ...tail].map(unsigned)
}
