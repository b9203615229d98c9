import { Buffer } from "node:buffer"
import type { Message } from "./Message.js"
import type { ModelRequest } from "./Model.js"

/** Prose takes about four bytes for a token and code about three, so this errs on the safe side for both. */
export const bytesPerToken = 3

export const textTokens = (text: string): number => Math.ceil(Buffer.byteLength(text) / bytesPerToken)

/** More tokens than a tokenizer makes of any text but random letters: words go by three letters, and all else by bytes. */
export const denseTokens = (text: string): number => {
  let tokens = Buffer.byteLength(text)
  for (const [word] of text.matchAll(/ ?[A-Z]?[a-z]{2,12}(?![A-Za-z\d])/g))
    tokens -= word.length - Math.ceil(word.length / bytesPerToken)
  return tokens
}

const partTokens = (part: Message["content"][number]): number => {
  switch (part.type) {
    case "text":
    case "reasoning":
      return textTokens(part.text)
    case "call":
      return 12 + textTokens(part.name) + textTokens(JSON.stringify(part.input))
    case "image":
      return 1600
    case "file":
      return Math.ceil(part.data.length / (part.mediaType.startsWith("text/") ? 4 : 40))
  }
}

const counted = new WeakMap<object, number>()

const remembered = (key: object, count: () => number): number => {
  const tokens = counted.get(key) ?? count()
  counted.set(key, tokens)
  return tokens
}

/** A guess at the size of messages, made without a tokenizer. */
export const messageTokens = (messages: ReadonlyArray<Message>): number => {
  let tokens = 0
  for (const message of messages) {
    const parts: ReadonlyArray<Message["content"][number]> = message.content
    tokens += remembered(message, () => parts.reduce((sum, part) => sum + partTokens(part), 12))
  }
  return tokens
}

/** A guess at a request's input tokens, made without a tokenizer. */
export const estimateTokens = (
  request: Pick<ModelRequest, "instructions" | "messages" | "tools" | "forbiddenTools">
): number => {
  const tools = request.forbiddenTools ?? request.tools
  return (
    textTokens(request.instructions) +
    remembered(tools, () => textTokens(JSON.stringify(tools))) +
    messageTokens(request.messages)
  )
}
