import type { ModelRequest, ToolSpec } from "../../domain/Model.js"
import type { Preset } from "./Presets.js"

/** The id under which a call and its result are sent: the model's own where this wire accepts it, and otherwise ours. */
export const callId = (accepted: RegExp, ours: string, theirs: string | undefined): string =>
  theirs !== undefined && accepted.test(theirs) ? theirs : ours

export interface Offer {
  readonly tools: ReadonlyArray<ToolSpec>
  readonly choice: ModelRequest["toolChoice"] | "none"
}

/** The tools to offer and the choice to demand. A server that cannot be told to call one tool is offered no other. */
export const offer = (
  { tools, toolChoice, forbiddenTools }: ModelRequest,
  most: Preset["toolChoice"] = "named"
): Offer => {
  if (tools.length === 0 && forbiddenTools?.length && most !== "auto") return { tools: forbiddenTools, choice: "none" }
  if (tools.length === 0 || toolChoice === undefined) return { tools, choice: undefined }
  if (most === "named") return { tools, choice: toolChoice }
  return {
    tools: toolChoice === "required" ? tools : tools.filter(({ name }) => name === toolChoice.name),
    choice: most === "required" ? most : undefined
  }
}
