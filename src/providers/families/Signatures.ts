import { crc32 } from "node:zlib"
import { canonicalJson } from "../../domain/Json.js"
import type { AssistantMessage, Message } from "../../domain/Message.js"
import type { ModelRequest, ReplyPart, ToolSpec } from "../../domain/Model.js"
import { byIdentity } from "../wire/Body.js"
import type { Family } from "./Families.js"

/** Folds one more piece into the number that stands for a request so far. */
export const extend = (history: number, digest: number): number => (Math.imul(history, 0x01000193) ^ digest) >>> 0

const messageDigest = byIdentity((message: Message) => ({ digest: crc32(canonicalJson(message)) }))
const toolDigest = byIdentity((tool: ToolSpec) => ({ digest: crc32(canonicalJson({ ...tool })) }))

const withoutThinking = byIdentity((message: AssistantMessage): Message => ({
  ...message,
  content: message.content.filter((part) => part.type !== "reasoning")
}))

/**
 * Leaves out the thinking whose signature was made after another history than this request's, which the vendor would
 * refuse. `stamp` notes this history on the reply's thinking. The Messages wire does the same with the bytes that it sends.
 */
export const withBoundThinking = (
  { binds }: Family,
  signer: string,
  { instructions, tools, forbiddenTools = tools, messages }: ModelRequest
): { readonly messages: ReadonlyArray<Message>; readonly stamp: (part: ReplyPart) => ReplyPart } => {
  const key = `${signer}#history`
  let history =
    binds === "everything"
      ? forbiddenTools.map((tool) => toolDigest(tool).digest).reduce(extend, crc32(instructions))
      : 0
  const isStale = (part: AssistantMessage["content"][number]) =>
    part.type === "reasoning" && part.providerData?.[key] !== history
  return {
    messages: messages.map((message) => {
      const sent = message.role === "assistant" && message.content.some(isStale) ? withoutThinking(message) : message
      history = extend(history, messageDigest(sent).digest)
      return sent
    }),
    stamp: (part) =>
      part.type === "reasoning" ? { ...part, providerData: { ...part.providerData, [key]: history } } : part
  }
}
