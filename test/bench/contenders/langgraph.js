import { tool as defineTool } from "@langchain/core/tools"
import { MessagesAnnotation, START, StateGraph } from "@langchain/langgraph"
import { ToolNode, toolsCondition } from "@langchain/langgraph/prebuilt"
import { ChatOpenAI } from "@langchain/openai"
import { z } from "zod"

export const prepare = async ({ url, file, sqlite, instructions, tool, maxSteps }) => {
  const record = defineTool(async (input) => tool.run(input), {
    name: tool.name,
    description: tool.description,
    schema: z.object({ step: z.number(), note: z.string() })
  })
  const model = new ChatOpenAI({ model: "scripted", apiKey: "none", configuration: { baseURL: url } }).bindTools([
    record
  ])
  const checkpointer =
    sqlite && (await import("@langchain/langgraph-checkpoint-sqlite")).SqliteSaver.fromConnString(file)
  const graph = new StateGraph(MessagesAnnotation)
    .addNode("model", async ({ messages }) => ({
      messages: [await model.invoke([{ role: "system", content: instructions }, ...messages])]
    }))
    .addNode("tools", new ToolNode([record]))
    .addEdge(START, "model")
    .addConditionalEdges("model", toolsCondition)
    .addEdge("tools", "model")
    .compile({ checkpointer })

  const stream = async (input, thread_id, onText) => {
    const options = { streamMode: "messages", recursionLimit: 2 * maxSteps, configurable: { thread_id } }
    let answer = ""
    for await (const [{ content }, { langgraph_node }] of await graph.stream(input, options)) {
      if (langgraph_node === "tools") answer = ""
      else if (content) {
        answer += content
        onText?.(content)
      }
    }
    return answer
  }
  return {
    run: (prompt, session, onText) => stream({ messages: [{ role: "user", content: prompt }] }, session, onText),
    ...(sqlite && { resume: (session) => stream(null, session) })
  }
}
