import { Effect, Redacted } from "effect"
import { readFileSync } from "node:fs"
import { type Message, type ModelRequest, Provider } from "surefoot"
import * as Model from "surefoot/providers/Model"
import type { HttpRequest } from "surefoot/providers/Transport"
import { intercepted, respond } from "../providers/ask.js"

export const png = "iVBORw0KGgo="

export const input = {
  type: "object",
  properties: { city: { type: "string", description: "Its name" } },
  required: ["city"],
  additionalProperties: false
}

export const tools = ["weather", "time"].map((name) => ({ name, description: `The ${name} in a city`, input }))

const image = { type: "image", mediaType: "image/png", data: png } as const
const call = (id: string, city: string) => ({ type: "call", id, name: "weather", input: { city } }) as const

/** Text, an image, parallel calls, an error result, and a prompt after the answer. */
export const messages: ReadonlyArray<Message> = [
  { role: "user", content: [{ type: "text", text: "Where is this?" }, image] },
  {
    role: "assistant",
    content: [{ type: "text", text: "Let me see." }, call("call00001", "Oslo"), call("call00002", "Atlantis")]
  },
  { role: "tool", call: "call00001", name: "weather", isError: false, content: [{ type: "text", text: "Rain" }] },
  { role: "tool", call: "call00002", name: "weather", isError: true, content: [{ type: "text", text: "Unknown" }] },
  { role: "assistant", content: [{ type: "text", text: "Oslo." }] },
  { role: "user", content: [{ type: "text", text: "Sure?" }] }
]

export const variants = {
  plain: { temperature: 0.5, maxOutputTokens: 4000 },
  "past the limits": { temperature: 1.5, maxOutputTokens: 200_000 },
  none: { reasoning: "none", temperature: 0.5, maxOutputTokens: 4000 },
  low: { reasoning: "low", temperature: 0.5, maxOutputTokens: 4000 },
  medium: { reasoning: "medium", maxOutputTokens: 4000 },
  named: { toolChoice: { name: "time" }, maxOutputTokens: 4000 },
  required: { toolChoice: "required", maxOutputTokens: 4000 },
  forbidden: { tools: [], forbiddenTools: tools, maxOutputTokens: 4000 }
} satisfies Record<string, Partial<ModelRequest>>

/** The request that a model would be sent. It goes to a transport that sends nothing. */
export const ours = async (model: string, request: Partial<ModelRequest>, options: Model.Options = {}) => {
  const sent: Array<HttpRequest> = []
  const layer = Model.layer(model, {
    baseUrl: "http://127.0.0.1/v1",
    apiKey: Redacted.make("key"),
    retries: 0,
    ...options
  })
  const asked = respond({ instructions: "Be brief.", messages, tools, ...request })
  const {
    model: { nativeOutput }
  } = await Effect.runPromise(Effect.provide(Effect.zipRight(Effect.ignore(asked), Provider), intercepted(layer, sent)))
  const [{ url, headers, body }] = sent as [HttpRequest]
  return { nativeOutput, path: url.pathname + url.search, headers, body: JSON.parse(Buffer.from(body).toString()) }
}

/** The ids in one of a package's types of model ids. */
export const catalogueOf = (name: string, type: string): Array<string> => {
  const declarations = readFileSync(new URL(`node_modules/@ai-sdk/${name}/dist/index.d.ts`, import.meta.url), "utf8")
  return [...new RegExp(`type ${type} = (.*);`).exec(declarations)![1]!.matchAll(/'(.+?)'/g)].map(([, id]) => id!)
}

/** For each of our routes, the package of the AI SDK that has the same models. */
export const catalogues = {
  openai: catalogueOf("openai", "OpenAIResponsesModelId"),
  compatible: catalogueOf("openai", "OpenAIChatModelId"),
  anthropic: catalogueOf("anthropic", "AnthropicMessagesModelId"),
  gemini: catalogueOf("google", "GoogleGenerativeAIModelId"),
  groq: catalogueOf("groq", "GroqChatModelId"),
  mistral: catalogueOf("mistral", "MistralChatModelId"),
  xai: catalogueOf("xai", "XaiChatModelId"),
  deepseek: catalogueOf("deepseek", "DeepSeekChatModelId")
}
