import * as Predicate from "effect/Predicate"
import type { ModelReply, ReplyPart } from "./Model.js"
import { noUsage } from "./Usage.js"

const isCount = (value: unknown): value is number => typeof value === "number" && value >= 0

const counts = Object.keys(noUsage)

const plainPart = (part: unknown): ReplyPart | undefined => {
  if (!Predicate.isRecord(part) || "providerData" in part || "rounded" in part || "citations" in part) return undefined
  const { type, text, id, name, arguments: input } = part
  if (type === "text" || type === "reasoning") return typeof text === "string" ? { type, text } : undefined
  return type === "call" && typeof id === "string" && typeof name === "string" && typeof input === "string"
    ? { type, id, name, arguments: input }
    : undefined
}

const isUsage = (usage: unknown): usage is ModelReply["usage"] =>
  Predicate.isRecord(usage) && counts.every((name) => isCount(usage[name]))

/**
 * Accepts a reply of the commonest shape without its schema, which would be about 1% of the CPU of a crowd of runs. It refuses
 * nothing: whatever it does not recognise goes to the schema.
 */
export const plainReply = (given: unknown): ModelReply | undefined => {
  if (!Predicate.isRecord(given) || !Array.isArray(given.content)) return undefined
  const { finish, model, usage, cost } = given
  const content = Array.from(given.content, plainPart)
  return typeof finish === "string" &&
    typeof model === "string" &&
    isUsage(usage) &&
    (cost === null || isCount(cost)) &&
    content.every((part) => part !== undefined)
    ? { content, finish, model, usage, cost }
    : undefined
}
