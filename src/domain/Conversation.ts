import { isJsonArray, isJsonObject, type Json } from "./Json.js"
import type { Message } from "./Message.js"

const isWellFormed = (value: Json | undefined): boolean =>
  typeof value === "string"
    ? value.isWellFormed()
    : !(isJsonArray(value) || isJsonObject(value)) || Object.values(value).every(isWellFormed)

const isEmpty = (message: Message): boolean =>
  message.content.every((part) => part.type === "reasoning") ||
  message.content.some((part) => part.type === "text" && part.text.trim() === "")

/** The first thing in a conversation that a vendor would refuse, if there is one. */
export const conversationProblem = (messages: ReadonlyArray<Message>): string | undefined => {
  const seen = new Set<string>()
  const open = new Set<string>()
  for (const [index, message] of messages.entries()) {
    const where = `message ${index} (${message.role})`
    if (isEmpty(message)) return `${where} is empty, or holds empty text`
    if (!isWellFormed(message)) return `${where} holds a lone surrogate`
    if (message.role === "tool") {
      if (!open.delete(message.call)) return `${where} is a result for ${message.call}, which is not an open call`
      continue
    }
    if (open.size > 0) break
    for (const part of message.content) {
      if (part.type !== "call") continue
      if (seen.has(part.id)) return `${where} repeats the call id ${part.id}`
      seen.add(part.id)
      open.add(part.id)
    }
  }
  return open.size > 0 ? `call ${[...open].join(", ")} has no result directly after it` : undefined
}
