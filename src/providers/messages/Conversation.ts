import { crc32 } from "node:zlib"
import type { Json } from "../../domain/Json.js"
import type { AssistantPart, Content, Message } from "../../domain/Message.js"
import { type Blocks, byIdentity, items, opening, textIn } from "../wire/Body.js"
import { objectAt } from "../wire/Fields.js"
import { callId } from "../wire/Tools.js"

/** A message as it is sent. */
export interface Sent extends Blocks {
  readonly digest: number
  /** The media type of an image or file in it that the wire does not take. */
  readonly unsupported?: string | undefined
  /** The same message with its thinking, and the history that the signatures were made after. */
  readonly signed?: { readonly history: Json | undefined; readonly sent: Sent } | undefined
  readonly thinks?: boolean
}

const [user, assistant] = [opening("user", "content"), opening("assistant", "content")]
const ids = /^[\w-]{1,64}$/

const textBlocks = (text: string): ReadonlyArray<Json> => (text.trim() === "" ? [] : [{ type: "text", text }])

const contentBlocks = (part: Content): ReadonlyArray<Json> => {
  if (part.type === "text") return textBlocks(part.text)
  const text = part.type === "file" && textIn(part)
  if (text) return textBlocks(text)
  const source = { type: "base64", media_type: part.mediaType, data: part.data }
  return [
    part.type === "file" && part.mediaType === "application/pdf"
      ? { type: "document", source, title: part.name }
      : { type: "image", source }
  ]
}

const unsupportedIn = (content: ReadonlyArray<Content>): string | undefined =>
  content
    .filter((part) => part.type !== "text")
    .find(
      (part) =>
        !/^(image\/(jpeg|png|gif|webp)|application\/pdf)$/.test(part.mediaType) &&
        !(part.type === "file" && textIn(part))
    )?.mediaType

const sent = (opening: Uint8Array, blocks: ReadonlyArray<Json>): Sent => {
  const own = items(blocks)
  return { opening, own, digest: crc32(own) }
}

/** Encodes each message once, for the vendor whose signatures are under `signer`. */
export const messageEncoder = (signer: string): ((message: Message) => Sent) => {
  const assistantBlocks = (part: AssistantPart): ReadonlyArray<Json> => {
    if (part.type === "text") return textBlocks(part.text)
    if (part.type === "call")
      return [{ type: "tool_use", id: callId(ids, part.id, part.providerId), name: part.name, input: part.input }]
    const { signature, redacted } = objectAt(part.providerData?.[signer])
    if (redacted !== undefined) return [{ type: "redacted_thinking", data: redacted }]
    return signature === undefined ? [] : [{ type: "thinking", thinking: part.text, signature }]
  }

  return byIdentity((message: Message): Sent => {
    if (message.role === "assistant") {
      const said = message.content.filter((part) => part.type !== "reasoning").flatMap(assistantBlocks)
      const data = message.content.find(
        (part) => part.type === "reasoning" && part.providerData?.[signer]
      )?.providerData
      const plain = sent(assistant, said)
      if (data === undefined || said.length === 0) return plain
      const whole = { ...sent(assistant, message.content.flatMap(assistantBlocks)), thinks: true }
      return { ...plain, signed: { history: objectAt(data[signer]).history, sent: whole } }
    }
    const content = message.content.flatMap(contentBlocks)
    const blocks =
      message.role === "user"
        ? content
        : [
            {
              type: "tool_result",
              tool_use_id: callId(ids, message.call, message.providerId),
              content,
              is_error: message.isError || undefined
            }
          ]
    return { ...sent(user, blocks), unsupported: unsupportedIn(message.content) }
  })
}
