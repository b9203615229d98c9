import * as Either from "effect/Either"
import { crc32 } from "node:zlib"
import type { JsonObject } from "../../domain/Json.js"
import type { ModelRequest, ToolSpec } from "../../domain/Model.js"
import { arrayOf, bodyOf, byIdentity, bytes, items, rejected, turnsOf } from "../wire/Body.js"
import { objectAt } from "../wire/Fields.js"
import { fitted, fittedOrRejected, isCommonFormat, type Subset } from "../wire/SchemaFit.js"
import { offer } from "../wire/Tools.js"
import type { Target, Wire } from "../wire/Wire.js"
import { breakpointsOf } from "./Breakpoints.js"
import { extend, messageEncoder } from "./Conversation.js"
import type { Family } from "./Families.js"

const enforced: Subset = {
  closed: true,
  recursion: "never",
  takes: (keyword, value) =>
    keyword === "enum" ||
    (keyword === "format" && (isCommonFormat(value) || value === "uri")) ||
    (keyword === "minItems" && (value === 0 || value === 1))
}

const outputSchema = byIdentity((output: JsonObject) => fittedOrRejected(output, enforced))

const encodeTool = byIdentity(({ name, description, input }: ToolSpec) => {
  const own = items([{ name, description, input_schema: fitted(input) }])
  return { own, digest: crc32(own) }
})

const budgets = { low: 2048, medium: 8192, high: 24_576 }
const leastBudget = 1024

const thinkingFor = (
  family: Family,
  effort: ModelRequest["reasoning"],
  maxTokens: number
): { readonly thinking?: JsonObject; readonly effort?: string } => {
  if (effort === undefined) return {}
  if (effort === "none") return family.thinking === "always" ? { effort: "low" } : { thinking: { type: "disabled" } }
  if (family.thinking !== "budget") return { effort, thinking: { type: "adaptive", display: "summarized" } }
  const budget_tokens = Math.max(leastBudget, Math.min(budgets[effort], Math.floor(maxTokens * 0.8)))
  return budget_tokens < maxTokens ? { thinking: { type: "enabled", budget_tokens } } : {}
}

/** Writes Messages requests. */
export const encoder = ({ provider, id, preset, signer }: Target, family: Family): Wire["encode"] => {
  const encodeMessage = messageEncoder(signer)

  /** Thinking is sent back only if all that came before it is unchanged. Otherwise the vendor refuses the request. */
  const conversation = (
    { instructions, messages }: ModelRequest,
    tools: ReadonlyArray<{ readonly digest: number }>
  ) => {
    let history =
      family.binds === "everything" ? tools.map(({ digest }) => digest).reduce(extend, crc32(instructions)) : 0
    const sent = messages.map((message) => {
      const plain = encodeMessage(message)
      const chosen = plain.signed && (!family.binds || plain.signed.history === history) ? plain.signed.sent : plain
      history = extend(history, chosen.digest)
      return chosen
    })
    return { sent, history }
  }

  return (request) =>
    Either.gen(function* () {
      const { cache, ...options } = objectAt(request.providerOptions?.[provider])
      const { ttl, places } = yield* breakpointsOf(request, cache)
      const schema = request.output && (yield* outputSchema(request.output))
      const { maxOutputTokens = family.maxTokens, instructions, messages } = request
      const asked = thinkingFor(family, request.reasoning, maxOutputTokens)
      // A model that thinks cannot be made to call a tool, only asked.
      const thinks = asked.thinking !== undefined && asked.thinking.type !== "disabled"
      const offered = offer(request, thinks || family.unforced ? "auto" : preset.toolChoice)
      const tools = offered.tools.map(encodeTool)
      const { sent, history } = conversation(request, tools)
      const unsupported = sent.find((message) => message.unsupported)?.unsupported
      if (unsupported) return yield* rejected("unsupported-content", `${provider} does not take ${unsupported}.`)
      // With a budget, a turn that began without thinking, as at another vendor, must end without it.
      const opener = sent[messages.findLastIndex(({ role }) => role === "user") + 1]
      const thinking = asked.thinking?.type === "enabled" && opener && !opener.thinks ? undefined : asked.thinking

      const control = bytes(`,"cache_control":${JSON.stringify({ type: "ephemeral", ttl })}}`)
      const marked = (own: Uint8Array, here: boolean) =>
        here && own.length > 0 ? Buffer.concat([own.subarray(0, -1), control]) : own
      const { choice } = offered
      const fields = {
        model: id,
        stream: true,
        max_tokens: maxOutputTokens,
        temperature: thinks || family.fixedTemperature ? undefined : request.temperature,
        thinking,
        tool_choice: typeof choice === "object" ? { type: "tool", name: choice.name } : choice && { type: "any" },
        output_config: (asked.effort ?? schema) && {
          effort: asked.effort,
          format: schema && { type: "json_schema", schema }
        }
      }
      const encoded = {
        tools:
          tools.length > 0
            ? arrayOf(
                tools.map(({ own }, index) => marked(own, index === tools.length - 1 && places.includes("tools")))
              )
            : undefined,
        system: instructions.trim()
          ? arrayOf([marked(items([{ type: "text", text: instructions }]), places.includes("system"))])
          : undefined,
        messages: turnsOf(
          sent.map((one, index) => (places.includes(index) ? { ...one, own: marked(one.own, true) } : one))
        )
      }
      return { body: yield* bodyOf(fields, encoded, options), history, longCache: ttl === "1h" }
    })
}
