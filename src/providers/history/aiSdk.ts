import { type Content, textOf, textPart } from "../../domain/Message.js"
import type { Source } from "../wire/Sources.js"
import { type Draft, type Fields, fieldsOf, partsOf, textAt } from "./Draft.js"

const contentOf = (draft: Draft, parts: ReadonlyArray<Fields>): ReadonlyArray<Content> =>
  parts.flatMap((part): Content | [] => {
    if (part.type === "text") return textPart(textAt(part.text))
    if (!/^(image|file|media)/.test(textAt(part.type))) return draft.leaveOut(part.type)
    // From AI SDK 7, data says what kind it is.
    const { data = part.image ?? part.data ?? part.url, url } = fieldsOf(part.data)
    return draft.media(url ?? data, part.mediaType ?? part.mimeType, part.filename)
  })

const denial = (reason: unknown): Content => textPart(`The call was denied. ${textAt(reason)}`.trim())

const readResult = (draft: Draft, { toolCallId, output, result, isError }: Fields): void => {
  // Before AI SDK 5, a result was any value.
  if (output === undefined) return draft.result(toolCallId, draft.value(result), isError === true)
  const { type, value, reason } = fieldsOf(output)
  if (type === "execution-denied") return draft.result(toolCallId, [denial(reason)], true)
  const content = type === "content" ? contentOf(draft, partsOf(value)) : draft.value(value)
  draft.result(toolCallId, content, textAt(type).startsWith("error"))
}

/** A `UIMessage` holds a call and its result in one part. */
const readUiCall = (draft: Draft, part: Fields): void => {
  const { toolCallId, state } = part
  draft.call(toolCallId, part.toolName ?? textAt(part.type).slice("tool-".length), part.input ?? part.rawInput)
  if (part.preliminary === true) draft.warn("a result that was not yet final was kept as the call's")
  if (state === "output-available") draft.result(toolCallId, draft.value(part.output))
  else if (state === "output-error") draft.result(toolCallId, [textPart(textAt(part.errorText))], true)
  else if (state === "output-denied") draft.result(toolCallId, [denial(fieldsOf(part.approval).reason)], true)
}

const readParts = (draft: Draft, parts: ReadonlyArray<Fields>): void => {
  const sources: Array<Source> = []
  const endStep = () => {
    draft.cite(sources.splice(0))
    draft.endReply()
  }
  for (const part of parts) {
    const type = textAt(part.type)
    if (type === "text" || type === "reasoning") draft.say({ type, text: textAt(part.text) })
    else if (type === "step-start") endStep()
    else if (type.startsWith("source"))
      sources.push({ url: textAt(part.url), title: textAt(part.title ?? part.filename) })
    else if (part.state !== undefined && /^(tool-|dynamic-tool$)/.test(type)) readUiCall(draft, part)
    else if (type === "tool-call") draft.call(part.toolCallId, part.toolName, part.input ?? part.args)
    else if (type === "tool-result") readResult(draft, part)
    // What came of an approval is in the call's result.
    else if (!type.startsWith("tool-approval-")) draft.leaveOut(type)
  }
  endStep()
}

/** Reads a `ModelMessage` or a `UIMessage`. */
export const readAiSdk = (
  draft: Draft,
  { role, content, parts = content, tool_calls, tool_call_id, toolInvocations, experimental_attachments }: Fields
): boolean => {
  if (tool_calls !== undefined || tool_call_id !== undefined) return false
  if (partsOf(toolInvocations).length > 0) draft.leaveOut("AI SDK 4's toolInvocations")
  if (partsOf(experimental_attachments).length > 0) draft.leaveOut("AI SDK 4's experimental_attachments")
  if (role === "system") draft.instructions.push(textOf(contentOf(draft, partsOf(parts))))
  else if (role === "user") draft.user(contentOf(draft, partsOf(parts)))
  else if (role === "assistant" || role === "tool") readParts(draft, partsOf(parts))
  else return false
  return true
}
