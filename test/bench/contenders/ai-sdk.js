import { createOpenAICompatible } from "@ai-sdk/openai-compatible"
import { stepCountIs, tool as defineTool, ToolLoopAgent } from "ai"
import { z } from "zod"

export const prepare = ({ url, instructions, tool, maxSteps }) => {
  const record = defineTool({
    description: tool.description,
    inputSchema: z.object({ step: z.number(), note: z.string() }),
    execute: async (input) => tool.run(input)
  })
  const agent = new ToolLoopAgent({
    model: createOpenAICompatible({ name: "scripted", baseURL: url, includeUsage: true })("scripted"),
    instructions,
    tools: { [tool.name]: record },
    stopWhen: stepCountIs(maxSteps)
  })
  return {
    run: async (prompt, _session, onText) => {
      let answer = ""
      // Only the full stream carries errors.
      for await (const part of (await agent.stream({ prompt })).fullStream) {
        if (part.type === "error") throw part.error
        if (part.type === "start-step") answer = ""
        if (part.type !== "text-delta") continue
        answer += part.text
        onText(part.text)
      }
      return answer
    }
  }
}
