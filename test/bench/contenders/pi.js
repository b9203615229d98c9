import { Agent } from "@earendil-works/pi-agent-core"
import { Type } from "@earendil-works/pi-ai"

export const prepare = ({ url, instructions, tool }) => {
  const model = {
    id: "scripted",
    name: "Scripted",
    api: "openai-completions",
    provider: "scripted",
    baseUrl: url,
    reasoning: false,
    input: ["text"],
    cost: { input: 0, output: 0, cacheRead: 0, cacheWrite: 0 },
    contextWindow: 128_000,
    maxTokens: 32_000
  }
  const record = {
    name: tool.name,
    label: tool.name,
    description: tool.description,
    parameters: Type.Object({ step: Type.Number(), note: Type.String() }),
    execute: async (_id, input) => ({ content: [{ type: "text", text: tool.run(input) }], details: {} })
  }
  return {
    run: async (prompt, _session, onText) => {
      const agent = new Agent({
        initialState: { systemPrompt: instructions, model, tools: [record] },
        getApiKey: () => "none"
      })
      agent.subscribe(({ type, assistantMessageEvent: event }) => {
        if (type === "message_update" && event.type === "text_delta") onText(event.delta)
      })
      await agent.prompt(prompt)
      // pi reports a failure in its state, and does not reject.
      if (agent.state.errorMessage) throw new Error(agent.state.errorMessage)
      return agent.state.messages
        .at(-1)
        .content.map((part) => part.text ?? "")
        .join("")
    }
  }
}
