import { createAnthropic } from "@ai-sdk/anthropic"
import { createDeepSeek } from "@ai-sdk/deepseek"
import { createGoogleGenerativeAI } from "@ai-sdk/google"
import { createGroq } from "@ai-sdk/groq"
import { createMistral } from "@ai-sdk/mistral"
import { createOpenAI } from "@ai-sdk/openai"
import { createXai } from "@ai-sdk/xai"
import { isDeepStrictEqual } from "node:util"
import type { ModelRequest } from "surefoot"
import { expect, it } from "vitest"
import { chat } from "../support/dialects/chat.js"
import { checkConversation, type Dialect, type Sent } from "../support/dialects/Dialect.js"
import { gemini } from "../support/dialects/gemini.js"
import { messages as anthropic } from "../support/dialects/messages.js"
import { responses } from "../support/dialects/responses.js"
import { explained } from "./explained.js"
import { catalogues, input, messages, ours, tools, variants } from "./requests.js"

// The AI SDK is given the same conversation for each model in its catalogues, and both requests are read by the rules of
// our strict test server. It has no common setting for reasoning, so it is given the one that we sent, and drops or
// changes one that it knows the model to refuse.

interface Route {
  dialect: Dialect
  model: (settings: object, id: string) => { doStream: (call: never) => PromiseLike<unknown> }
  options: (ours: Sent) => object
}

const effort = (name: string) => (body: Sent) => ({ [name]: { reasoningEffort: body.reasoning_effort } })

const routes: Record<keyof typeof catalogues, Route> = {
  openai: {
    dialect: responses,
    model: (settings, id) => createOpenAI(settings).responses(id),
    options: ({ reasoning }) => ({
      openai: { store: false, reasoningEffort: reasoning?.effort, reasoningSummary: reasoning?.summary }
    })
  },
  compatible: { dialect: chat, model: (settings, id) => createOpenAI(settings).chat(id), options: effort("openai") },
  anthropic: {
    dialect: anthropic,
    model: (settings, id) => createAnthropic(settings)(id),
    options: ({ thinking, output_config }) => ({
      anthropic: {
        thinking: thinking && { ...thinking, budgetTokens: thinking.budget_tokens },
        effort: output_config?.effort
      }
    })
  },
  gemini: {
    dialect: gemini,
    model: (settings, id) => createGoogleGenerativeAI(settings)(id),
    options: ({ generationConfig }) => ({ google: { thinkingConfig: generationConfig.thinkingConfig } })
  },
  groq: { dialect: chat, model: (settings, id) => createGroq(settings)(id), options: effort("groq") },
  mistral: { dialect: chat, model: (settings, id) => createMistral(settings)(id), options: effort("mistral") },
  xai: { dialect: chat, model: (settings, id) => createXai(settings).chat(id), options: effort("xai") },
  deepseek: {
    dialect: chat,
    model: (settings, id) => createDeepSeek(settings)(id),
    options: ({ thinking, reasoning_effort }) => ({ deepseek: { thinking, reasoningEffort: reasoning_effort } })
  }
}

const turns = [
  { role: "system", content: "Be brief." },
  ...messages.map((message) => ({
    role: message.role,
    content: message.content.map((part: Sent) => {
      if (message.role === "tool") {
        const output = { type: message.isError ? "error-text" : "text", value: part.text }
        return { type: "tool-result", toolCallId: message.call, toolName: message.name, output }
      }
      if (part.type === "call")
        return { type: "tool-call", toolCallId: part.id, toolName: part.name, input: part.input }
      return part.type === "image" ? { ...part, type: "file" } : part
    })
  }))
]

// The SDK has a step's results in one message.
const prompt = turns.toSpliced(3, 2, { role: "tool", content: [...turns[3]!.content, ...turns[4]!.content] })

const theirs = async (route: Route, id: string, request: Partial<ModelRequest>, ourBody: Sent) => {
  let body: Sent
  const fetch = async (_: unknown, init: RequestInit) => (
    (body = JSON.parse(String(init.body))),
    new Response("{}", { status: 400 })
  )
  const { toolChoice, forbiddenTools, temperature, maxOutputTokens, output } = request
  const choice =
    typeof toolChoice === "object" ? { type: "tool", toolName: toolChoice.name } : toolChoice && { type: toolChoice }
  const call = {
    prompt,
    temperature,
    maxOutputTokens,
    tools: output ? undefined : tools.map(({ input, ...tool }) => ({ type: "function", ...tool, inputSchema: input })),
    toolChoice: forbiddenTools ? { type: "none" } : choice,
    responseFormat: output && { type: "json", name: "output", schema: output },
    providerOptions: route.options(ourBody)
  }
  const failure = await route
    .model({ apiKey: "key", baseURL: "http://127.0.0.1/v1", fetch }, id)
    .doStream(call as never)
    .then(undefined, (error) => error)
  if (body === undefined) throw failure
  return body
}

const flat = (value: Sent, path: string, into: Map<string, unknown>) => {
  if (typeof value !== "object" || value === null) return value === undefined ? into : into.set(path, value)
  for (const [key, inner] of Object.entries(value)) flat(inner, path ? `${path}.${key}` : key, into)
  return into
}

/** The SDK's spellings that our strict server does not read, in the form that it does. Each means the same to the vendor. */
const respelt = (body: Sent) => {
  const text = JSON.stringify(body, (key, value) => {
    if (value?.role === "developer") return { ...value, role: "system" }
    if (value?.functionResponse?.response?.content)
      return {
        functionResponse: { ...value.functionResponse, response: { output: value.functionResponse.response.content } }
      }
    // It sends Gemini the older OpenAPI form of a schema, whose objects are always closed.
    if (key === "generationConfig" && value.responseSchema)
      return {
        ...value,
        responseSchema: undefined,
        responseJsonSchema: { ...value.responseSchema, additionalProperties: false }
      }
    if (body.contents && value?.parameters)
      return { name: value.name, parametersJsonSchema: { ...value.parameters, additionalProperties: false } }
    if (key === "image_url" && typeof value === "string" && body.messages) return { url: value }
    if (value?.role === "tool" || value?.role === "assistant") return { ...value, name: undefined, prefix: undefined }
    return key === "tool_choice" && value === "any" ? "required" : value
  })
  const copy = JSON.parse(text)
  if (copy.input?.[0].role === "system") copy.instructions = copy.input.shift().content
  return copy
}

const conversationFields =
  /^(messages|input|instructions|system|contents|systemInstruction|tools|tool_choice|toolConfig)$/

/** What a request says, by path: its conversation and tools as the vendor reads them, and every other field as it is. */
const meaningOf = (dialect: Dialect, body: Sent, http: Sent) => {
  const seen = dialect.read(body, http)
  checkConversation(seen)
  const { output, ...conversation } = seen
  const settings = Object.fromEntries(Object.entries(body).filter(([key]) => !conversationFields.test(key)))
  return flat({ ...conversation, ...settings }, "", new Map())
}

const used = new Set<object>()

it.each(Object.entries(routes))("each difference from the AI SDK on %s is explained", async (name, route) => {
  const unexplained = new Map<string, Array<string>>()
  const all = { ...variants, output: { tools: [], output: input, maxOutputTokens: 4000 } }
  for (const id of catalogues[name]) {
    for (const [variant, request] of Object.entries(all)) {
      const { body, nativeOutput, ...http } = await ours(`${name}/${id}`, request)
      if (variant === "output" && !nativeOutput) continue
      const mine = meaningOf(route.dialect, body, http)
      const other = meaningOf(route.dialect, respelt(await theirs(route, id, request, body)), http)
      for (const path of new Set([...mine.keys(), ...other.keys()])) {
        if (isDeepStrictEqual(mine.get(path), other.get(path))) continue
        const difference = `${path}: ${JSON.stringify(mine.get(path))}, not ${JSON.stringify(other.get(path))}`
        const where = `${name}/${id} ${variant}`
        const reason = explained.find((one) => one.where.test(where) && one.what.test(difference))
        if (reason) used.add(reason)
        else unexplained.set(difference, [...(unexplained.get(difference) ?? []), where])
      }
    }
  }
  expect(catalogues[name].length).toBeGreaterThan(3)
  expect([...unexplained].map(([what, where]) => `${what} (${where.length}: ${where[0]} … ${where.at(-1)})`)).toEqual(
    []
  )
})

it("no explanation is left over", () => {
  expect(explained.filter((one) => !used.has(one))).toEqual([])
  console.log(`${Object.values(catalogues).flat().length} models were compared.`)
})
