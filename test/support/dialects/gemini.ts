import { type Dialect, eachSchema, must, only, type SeenMessage, type Sent, sign } from "./Dialect.js"

const keywords =
  "$id $defs $ref $anchor type format title description enum items prefixItems minItems maxItems minimum maximum " +
  "anyOf oneOf properties additionalProperties required propertyOrdering"

const checkSchema = (root: Sent) =>
  eachSchema(root, (schema) => only(schema, schema.$ref ? "$ref" : keywords, "a schema"))

const signature = sign("gemini", "")
const unsigned = "skip_thought_signature_validator"

const contentOf = (parts: Array<Sent>) => {
  const media = parts.flatMap((part) => part.inlineData?.mimeType ?? [])
  return {
    text: parts.map((part) => (part.thought ? "" : (part.text ?? ""))).join(""),
    ...(media.length > 0 && { media })
  }
}

export const gemini: Dialect = {
  path: /\/models\/[^/]+:streamGenerateContent\?alt=sse/,
  idPrefix: "",
  read: (body, { path }) => {
    only(body, "contents systemInstruction tools toolConfig generationConfig safetySettings", "the request")
    const messages: Array<SeenMessage> = []
    for (const [index, { role, parts }] of body.contents.entries()) {
      must(["user", "model"].includes(role) && parts.length > 0, "a content needs a role and parts")
      for (const part of parts) {
        must(part.text !== "" || part.thoughtSignature, "a text part is empty")
        must([undefined, signature, unsigned].includes(part.thoughtSignature), "a thought signature is corrupted")
      }
      // Calls and results are paired by position.
      const called: Array<Sent> = parts.filter((part: Sent) => part.functionCall)
      const results: Array<Sent> = parts.flatMap((part: Sent) => part.functionResponse ?? [])
      if (role === "model") {
        must(
          called.length === 0 || body.contents[index - 1]?.role === "user",
          "a call must come right after a user's turn"
        )
        must(
          !/gemini-3/.test(path) || called.length === 0 || called[0].thoughtSignature,
          "a call has no thought signature"
        )
        const calls = called.map(({ functionCall: { name, args } }, at) => ({
          id: `${index}.${at}`,
          name,
          input: args
        }))
        const signed = parts.flatMap((part: Sent) => (part.thoughtSignature === signature ? signature : []))
        messages.push({
          role: "assistant",
          ...contentOf(parts),
          ...(calls.length > 0 && { calls }),
          ...(signed.length > 0 && { signed })
        })
        continue
      }
      const calls = messages.at(-1)?.calls ?? []
      must(
        String(results.map(({ name }) => name)) === String(calls.map(({ name }) => name)),
        "each call needs its response, in order"
      )
      for (const [at, { response, parts = [] }] of results.entries()) {
        messages.push({ role: "tool", id: calls[at]!.id, ...contentOf(parts), text: response.output ?? response.error })
      }
      if (results.length < parts.length) messages.push({ role: "user", ...contentOf(parts) })
    }
    const declared = body.tools?.[0].functionDeclarations
    must(!body.tools || declared.length > 0, "tools is empty")
    const tools = (declared ?? []).map(({ name, parametersJsonSchema }: Sent) => ({
      name,
      input: parametersJsonSchema
    }))
    const output = body.generationConfig?.responseJsonSchema
    must(!output || body.generationConfig.responseMimeType === "application/json", "a schema needs the JSON MIME type")
    must(!output || !declared || /gemini-3/.test(path), "function calling with a JSON response is unsupported")
    for (const { input } of tools) checkSchema(input)
    checkSchema(output)
    const { mode, allowedFunctionNames } = body.toolConfig?.functionCallingConfig ?? {}
    must(!output || mode !== "ANY", "forced function calling with a JSON response is unsupported")
    return {
      instructions: contentOf(body.systemInstruction?.parts ?? []).text,
      messages,
      tools,
      toolChoice: mode === "ANY" ? (allowedFunctionNames?.[0] ?? "required") : mode === "NONE" ? "none" : undefined,
      output
    }
  },
  write: ({ model, text, reasoning, sources, calls, finish, usage }) => {
    const chunk = (part: object, finishReason?: string) => ({
      candidates: [
        { content: { role: "model", parts: [part] }, finishReason, ...(finishReason && { groundingMetadata }) }
      ],
      usageMetadata: {
        promptTokenCount: usage.input,
        candidatesTokenCount: usage.output,
        cachedContentTokenCount: usage.cached
      },
      modelVersion: model
    })
    const groundingMetadata =
      sources.length > 0 ? { groundingChunks: sources.map((uri) => ({ web: { uri, title: "A page" } })) } : undefined
    const signed = reasoning ? { thoughtSignature: signature } : {}
    return {
      content: [
        ...(reasoning ? [chunk({ text: reasoning, thought: true })] : []),
        ...text.map((text) => chunk({ text })),
        ...calls.map(({ name, arguments: input }, index) =>
          chunk({ functionCall: { name, args: JSON.parse(input || "{}") }, ...(index === 0 && signed) })
        )
      ],
      ending: [
        chunk(
          { text: "", ...(calls.length === 0 && signed) },
          { stop: "STOP", length: "MAX_TOKENS", filter: "SAFETY" }[finish]
        )
      ]
    }
  }
}
