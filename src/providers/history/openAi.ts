import { type Content, textOf, textPart } from "../../domain/Message.js"
import type { Source } from "../wire/Sources.js"
import { type Draft, type Fields, fieldsOf, partsOf, textAt } from "./Draft.js"

const contentOf = (draft: Draft, content: unknown): ReadonlyArray<Content> =>
  partsOf(content).flatMap((part): Content | [] => {
    switch (part.type) {
      case "text":
      case "input_text":
      case "output_text":
      case "refusal":
        return textPart(textAt(part.text ?? part.refusal))
      case "image_url":
      case "input_image":
        return draft.media(fieldsOf(part.image_url).url ?? part.image_url ?? part.file_id)
      case "file":
      case "input_file": {
        const { file_data, file_url, file_id, filename } = fieldsOf(part.file ?? part)
        return draft.media(file_data ?? file_url ?? file_id, undefined, filename)
      }
      case "input_audio": {
        const { data, format } = fieldsOf(part.input_audio)
        return draft.media(data, format === "mp3" ? "audio/mpeg" : `audio/${textAt(format)}`)
      }
      default:
        return draft.leaveOut(part.type)
    }
  })

const sourceOf = (annotation: Fields): Source => {
  const { url, title, filename } = fieldsOf(annotation.url_citation ?? annotation)
  return { url: textAt(url), title: textAt(title ?? filename) }
}

const readAssistant = (draft: Draft, message: Fields): void => {
  const { content, refusal, reasoning_content = message.reasoning, tool_calls, function_call, audio } = message
  draft.say({ type: "reasoning", text: textAt(reasoning_content) })
  for (const part of [...contentOf(draft, content), textPart(textAt(refusal))]) {
    if (part.type === "text") draft.say(part)
    else draft.leaveOut(`the model's ${part.type}`)
  }
  draft.cite([message, ...partsOf(content)].flatMap(({ annotations }) => partsOf(annotations).map(sourceOf)))
  if (audio) draft.leaveOut("audio")
  for (const call of partsOf(tool_calls)) {
    const { name, arguments: input, input: text } = fieldsOf(call.function ?? call.custom)
    draft.call(call.id, name, call.custom ? { input: text } : input)
  }
  const { name, arguments: input } = fieldsOf(function_call)
  if (name) draft.call(name, name, input)
}

const readItem = (draft: Draft, item: Fields): void => {
  switch (item.type) {
    case "function_call":
      return draft.call(item.call_id, item.name, item.arguments)
    case "custom_tool_call":
      return draft.call(item.call_id, item.name, { input: item.input })
    case "function_call_output":
    case "custom_tool_call_output":
      draft.endReply()
      return draft.result(item.call_id, contentOf(draft, item.output))
    case "reasoning":
      return draft.say({
        type: "reasoning",
        text: partsOf(item.summary)
          .map(({ text }) => textAt(text))
          .join("\n\n")
      })
    default:
      draft.leaveOut(item.type)
  }
}

/** Reads a message of Chat Completions, or an item of Responses. */
export const readOpenAi = (draft: Draft, message: Fields): boolean => {
  const { role, content } = message
  if (message.parts !== undefined) return false
  if (role === "system" || role === "developer") draft.instructions.push(textOf(contentOf(draft, content)))
  else if (role === "user") draft.user(contentOf(draft, content))
  else if (role === "assistant") readAssistant(draft, message)
  else if (role === "tool" || role === "function") {
    draft.endReply()
    draft.result(message.tool_call_id ?? message.name, contentOf(draft, content))
  } else if (role === undefined && typeof message.type === "string") readItem(draft, message)
  else return false
  return true
}
