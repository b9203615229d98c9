import { sourcesOf } from "./Citation.js"
import type { JsonObject } from "./Json.js"
import type { ModelRequest, ReplyPart, ToolSpec } from "./Model.js"

/** The tool through which a model without native typed output gives its answer. */
export const answerTool = "final_answer"

/** Asks for an answer that fits `input` through a forced tool. */
export const offerAnswerTool = (
  tools: ReadonlyArray<ToolSpec>,
  input: JsonObject
): Pick<ModelRequest, "tools" | "toolChoice"> => ({
  tools: [
    ...tools,
    { name: answerTool, description: "Gives your final answer. Call it alone, when you are done.", input }
  ],
  toolChoice: tools.length === 0 ? { name: answerTool } : "required"
})

/** A lone call of that tool becomes the reply's text, so that the journal is the same for every model. */
export const withAnswerAsText = (parts: ReadonlyArray<ReplyPart>): ReadonlyArray<ReplyPart> => {
  const [call, ...others] = parts.filter((part) => part.type === "call")
  if (call?.name !== answerTool || call.rounded || others.some(({ name }) => name !== answerTool)) return parts
  const answer = { type: "text", text: call.arguments, ...sourcesOf(parts) } as const
  return [...parts.filter((part) => part.type === "reasoning"), answer]
}
