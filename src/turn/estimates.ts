import type { ProviderError } from "../domain/Errors.js"
import { isJsonObject, type Json, type JsonObject } from "../domain/Json.js"
import { textOf } from "../domain/Message.js"
import { bytesPerToken, denseTokens, estimateTokens, textTokens } from "../domain/Tokens.js"
import { costOf, noUsage } from "../domain/Usage.js"
import type { Spending } from "../services/Budget.js"
import type { Received, Sending } from "../services/Meter.js"

/** What a reply with no bound is taken to need, where the model's window is not known either. */
const unboundedTokens = 1_000_000

/** The provider options that change how much a model may write, in lower case and with no underscores. */
const limits = /^(max(completion|output|new)?tokens|maxtokenstosample|maxgenlen|n(um)?predict)$/
const thinking = /^(budgettokens|thinkingbudget|maxthinkingtokens)$/
const choices = /^(n|candidatecount|bestof)$/
const sections = /^(generationconfig|inferenceconfig|options|extrabody|google|(thinking|reasoning)(config)?)$/

const outputTokensOf = ({ request, options, model }: Sending): number => {
  const most = { limit: request.maxOutputTokens ?? Infinity, thinking: 0, choices: 1 }
  const read = (fields: JsonObject, inThinking: boolean) => {
    for (const [name, value] of Object.entries(fields)) {
      const key = name.toLowerCase().replaceAll("_", "")
      if (value === undefined) continue
      if (thinking.test(key) || (inThinking && limits.test(key)))
        most.thinking = Math.max(most.thinking, countIn(value))
      // A null or a -1 takes the bound away.
      else if (limits.test(key)) most.limit = Math.max(most.limit, countIn(value) || Infinity)
      else if (choices.test(key)) most.choices = Math.max(most.choices, countIn(value))
      else if (sections.test(key) && isJsonObject(value)) read(value, /^(thinking|reasoning)/.test(key))
      else if (key === "generationconfig") most.limit = Infinity
    }
  }
  for (const fields of options) read(fields ?? {}, false)
  // Some vendors count thinking within the limit, and some beside it.
  const each = most.limit === Infinity ? (model.contextWindow ?? unboundedTokens) : most.limit + most.thinking
  return Math.min(each * most.choices, Number.MAX_SAFE_INTEGER)
}

const countIn = (value: Json): number =>
  (typeof value === "number" || typeof value === "string") && Number(value) > 0 ? Math.ceil(Number(value)) : 0

/** Options may hold input too, such as other instructions. */
const inputTokensOf = ({ request, options }: Sending): number =>
  [request.output, ...options].reduce(
    (sum, part) => sum + (part ? textTokens(JSON.stringify(part)) : 0),
    estimateTokens(request)
  )

/** The most that a request can use. */
export const mostOf = (sending: Sending): Spending => {
  // No tokenizer makes more tokens than there are bytes.
  const inputTokens = inputTokensOf(sending) * bytesPerToken
  const outputTokens = outputTokensOf(sending)
  const { price } = sending.model
  const dearest = price && { ...price, input: Math.max(price.input, price.cacheWrite ?? 0) }
  const spending = (inputTokens: number): Spending => ({
    tokens: inputTokens + outputTokens,
    cost: costOf(dearest, { ...noUsage, inputTokens, outputTokens }),
    toolCalls: 0
  })
  const closer = () => {
    const { instructions, messages } = sending.request
    const texts = [instructions, ...messages.map(({ content }) => textOf(content))]
    return spending(texts.reduce((tokens, text) => tokens - Buffer.byteLength(text) + denseTokens(text), inputTokens))
  }
  return Object.defineProperty(spending(inputTokens), "closer", { value: closer })
}

/** A guess at what a vendor bills for a reply that was cut: the input, and as much as had come. */
export const usedByCut = (sending: Sending, { bytes, usage = noUsage }: Received): Spending => {
  const inputTokens = usage.inputTokens || inputTokensOf(sending)
  const written = Math.min(Math.ceil(bytes / bytesPerToken), outputTokensOf(sending))
  const outputTokens = Math.max(usage.outputTokens, written)
  const cost = costOf(sending.model.price, { ...usage, inputTokens, outputTokens })
  return { tokens: inputTokens + outputTokens, cost, toolCalls: 0 }
}

/** Whether the model had begun its work when an attempt failed. One that was turned away costs nothing. */
export const hadBegun = ({ bytes, usage }: Received, error: ProviderError | undefined): boolean =>
  bytes > 0 ||
  usage !== undefined ||
  (error?._tag === "ProviderUnavailable" && (error.reason === "stalled" || error.reason === "truncated"))
