import { Agent, tool as defineTool, OpenAIChatCompletionsModel, Runner, setTracingDisabled } from "@openai/agents"
import OpenAI from "openai"
import { z } from "zod"

export const prepare = ({ url, instructions, tool, maxSteps }) => {
  setTracingDisabled(true)
  const record = defineTool({
    name: tool.name,
    description: tool.description,
    parameters: z.object({ step: z.number(), note: z.string() }),
    execute: async (input) => tool.run(input)
  })
  const model = new OpenAIChatCompletionsModel(new OpenAI({ baseURL: url, apiKey: "none" }), "scripted")
  const agent = new Agent({ name: "bench", instructions, model, tools: [record] })
  const runner = new Runner({ tracingDisabled: true })
  return {
    run: async (prompt, _session, onText) => {
      const result = await runner.run(agent, prompt, { stream: true, maxTurns: maxSteps })
      for await (const { type, data } of result) {
        if (type === "raw_model_stream_event" && data.type === "output_text_delta") onText(data.delta)
      }
      await result.completed
      return result.finalOutput
    }
  }
}
