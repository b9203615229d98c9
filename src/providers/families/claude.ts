import { offerAnswerTool, withAnswerAsText } from "../../domain/AnswerTool.js"
import type { JsonObject } from "../../domain/Json.js"
import type { ModelRequest, ReplyPart, ToolSpec } from "../../domain/Model.js"
import { byIdentity } from "../wire/Body.js"
import { offer } from "../wire/Tools.js"
import type { Rewritten, Route } from "./adapt.js"
import { claudeOutput } from "./ClaudeOutput.js"
import { effortFor } from "./Families.js"
import { withNames } from "./PropertyNames.js"
import { withBoundThinking } from "./Signatures.js"

const answerOffer = byIdentity((output: JsonObject) => offerAnswerTool([], output))

const renamed = byIdentity((tool: ToolSpec) => withNames(/^[\w.-]{1,64}$/, tool))

const specOf = (tool: ToolSpec): ToolSpec => renamed(tool).spec

const withOwnNames = (tools: ReadonlyArray<ToolSpec>, part: ReplyPart): ReplyPart => {
  const tool = part.type === "call" && tools.find(({ name }) => name === part.name)
  const restore = tool && renamed(tool).restore
  return restore ? { ...part, arguments: restore(part.arguments) } : part
}

/** Rewrites a request for Claude, on whichever route it is reached. */
export const rewriter =
  ({ family, signer, bindsThinking }: Route) =>
  (given: ModelRequest): Rewritten => {
    let request = given
    const throughTool = given.output && claudeOutput(given.output).schema === undefined && answerOffer(given.output)
    if (throughTool) {
      const toolChoice = given.tools.length === 0 ? throughTool.toolChoice : "required"
      request = { ...given, output: undefined, tools: [...given.tools, ...throughTool.tools], toolChoice }
    }
    // While it thinks it cannot be made to call a tool, only asked.
    if (request.toolChoice && (family.unforced || (effortFor(family, request.reasoning) ?? "none") !== "none")) {
      request = { ...request, tools: offer(request, "auto").tools, toolChoice: undefined }
    }
    const { tools, forbiddenTools } = request
    request = { ...request, tools: tools.map(specOf), forbiddenTools: forbiddenTools?.map(specOf) }
    const bound = bindsThinking ? undefined : withBoundThinking(family, signer, request)
    return {
      request: bound ? { ...request, messages: bound.messages } : request,
      restore: (content) => {
        const parts = content.map((part) => withOwnNames(tools, bound ? bound.stamp(part) : part))
        return throughTool ? withAnswerAsText(parts) : parts
      }
    }
  }
