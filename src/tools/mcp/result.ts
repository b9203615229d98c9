import { type CallToolResult, type ContentBlock, isSpecType } from "@modelcontextprotocol/client"
import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import { isDeepStrictEqual } from "node:util"
import { keepDigits } from "../../domain/Digits.js"
import { ToolFailure } from "../../domain/Errors.js"
import { parseJson } from "../../domain/Json.js"
import { type Content, textPart } from "../../domain/Message.js"
import { headAndTail } from "../../domain/Text.js"
import * as Tool from "../../agent/Tool.js"

const maxText = 200_000

/** Only what every vendor takes is passed on: one part that a vendor refuses would spoil each later request. */
const media = (mediaType = "unknown", base64: string): Content => {
  const bytes = Buffer.from(base64, "base64")
  if (bytes.length > 0 && /^image\/(png|jpeg|gif|webp)$/.test(mediaType)) {
    return { type: "image", mediaType, data: bytes.toString("base64") }
  }
  return textPart(`[${bytes.length} bytes of ${mediaType}, which cannot be shown.]`)
}

const partOf = (block: ContentBlock): Content => {
  if (block.type === "text") return textPart(block.text)
  if (block.type === "image" || block.type === "audio") return media(block.mimeType, block.data)
  if (block.type === "resource_link") return textPart(`[${block.name}](${block.uri}) ${block.description ?? ""}`.trim())
  const { resource } = block
  if ("text" in resource) return textPart(`[${resource.uri}]\n${resource.text}`)
  return resource.mimeType?.startsWith("text/")
    ? textPart(`[${resource.uri}]\n${Buffer.from(resource.blob, "base64").toString()}`)
    : media(resource.mimeType, resource.blob)
}

const shown = ({
  content = [],
  structuredContent: data,
  isError
}: { readonly [K in "content" | "structuredContent" | "isError"]?: CallToolResult[K] | undefined }): Effect.Effect<
  unknown,
  ToolFailure
> => {
  // Servers repeat a structured result as text, for older clients.
  const repeats = (part: Content) =>
    data !== undefined &&
    part.type === "text" &&
    isDeepStrictEqual(Either.getOrUndefined(parseJson(keepDigits(part.text))), data)
  const parts = content.map(partOf).filter((part) => !repeats(part))
  const json = data === undefined ? [] : [JSON.stringify(data)]
  const whole = [...parts.flatMap((part) => (part.type === "text" ? part.text : [])), ...json].join("\n")
  const text = headAndTail(whole, maxText)
  if (isError) return new ToolFailure({ message: text.trim() === "" ? "The tool failed, and did not say why." : text })
  const images = parts.filter(({ type }) => type !== "text")
  if (images.length > 0) return Effect.succeed(Tool.content([...(text === "" ? [] : [textPart(text)]), ...images]))
  return Effect.succeed(data !== undefined && parts.length === 0 && whole.length <= maxText ? data : text)
}

/** What a model sees of a server's result: its structured form, its text, or text with images. */
export const resultOf = (result: unknown): Effect.Effect<unknown, ToolFailure> =>
  isSpecType.CallToolResult(result)
    ? shown(result)
    : new ToolFailure({ message: "The call ran, but the server's answer is not a tool's result." })
