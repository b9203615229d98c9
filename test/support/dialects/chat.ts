import {
  checkInput,
  checkRoot,
  type Dialect,
  halves,
  mediaTypeIn,
  must,
  only,
  type SeenMessage,
  type Sent
} from "./Dialect.js"

const contentOf = (content: Sent) => {
  const parts: Array<Sent> = typeof content === "string" ? [{ type: "text", text: content }] : (content ?? [])
  const urls = parts.flatMap((part) => part.image_url?.url ?? part.file?.file_data ?? [])
  return {
    text: parts.map((part) => part.text ?? "").join(""),
    ...(urls.length > 0 && { media: urls.map(mediaTypeIn) })
  }
}

export const chat: Dialect = {
  path: /\/chat\/completions(\?|$)/,
  idPrefix: "call_",
  read: (body) => {
    must(body.model && body.stream === true, "model and stream are required")
    must(body.tools?.length !== 0, "tools is empty")
    must(
      !(/^(gpt-5(?!-chat)|o\d)/.test(body.model) && "max_tokens" in body),
      "max_tokens is not supported with this model"
    )
    const ids = /mistral/.test(body.model) ? /^[a-zA-Z\d]{9}$/ : /^.{1,40}$/
    const system = body.messages[0]?.role === "system" ? body.messages[0] : undefined
    const isClaude = /claude/.test(body.model)
    must(JSON.stringify(body).split('"cache_control":').length <= (isClaude ? 5 : 1), "cache_control is out of place")
    if (/mistral/.test(body.model)) {
      const roles = body.messages.map(({ role }: Sent) => role).join(" ")
      must(!/tool user|user user|assistant assistant|^(system )?assistant/.test(roles), `unexpected role in: ${roles}`)
    }
    must(system?.content !== "", "the system message is empty")
    const messages = body.messages.slice(system ? 1 : 0).map((message: Sent): SeenMessage => {
      only(message, "role content tool_calls tool_call_id reasoning_content reasoning reasoning_details", "a message")
      const { role, content, tool_calls, reasoning_content } = message
      must(["user", "assistant", "tool"].includes(role), `the role ${role} is out of place`)
      must(role !== "tool" || typeof content === "string" || isClaude, "a tool message holds only text")
      must(tool_calls?.length !== 0, "tool_calls is empty")
      must(
        !/deepseek(?!-r1-distill)/.test(body.model) || !tool_calls || reasoning_content !== undefined,
        "reasoning_content is missing"
      )
      const calls = tool_calls?.map(({ id, function: call }: Sent) => {
        must(ids.test(id ?? ""), `the call id ${id} is not valid`)
        return { id, name: call.name, input: JSON.parse(call.arguments) }
      })
      return {
        role,
        ...contentOf(content),
        ...(role === "tool" && { id: message.tool_call_id }),
        ...(calls && { calls }),
        ...(reasoning_content && { signed: [reasoning_content] })
      }
    })
    const tools = (body.tools ?? []).map(({ function: tool }: Sent) => ({ name: tool.name, input: tool.parameters }))
    for (const { input } of tools) checkRoot(input)
    for (const { input } of tools) checkInput(body.model, input)
    return {
      instructions: contentOf(system?.content).text,
      messages,
      tools,
      toolChoice: body.tool_choice?.function?.name ?? body.tool_choice,
      output: body.response_format?.json_schema.schema
    }
  },
  write: ({ model, text, reasoning, sources, calls, finish, usage }) => {
    const chunk = (delta: object, finish_reason: string | null = null) => ({
      object: "chat.completion.chunk",
      model,
      choices: [{ index: 0, delta, finish_reason }]
    })
    const reason = { stop: calls.length > 0 ? "tool_calls" : "stop", length: "length", filter: "content_filter" }[
      finish
    ]
    const { input: prompt_tokens, output: completion_tokens, cached: cached_tokens } = usage
    return {
      content: [
        chunk({ role: "assistant", content: "" }),
        ...(reasoning ? halves(reasoning) : []).map((reasoning_content) => chunk({ reasoning_content })),
        ...text.map((content) => chunk({ content })),
        ...sources.map((url) =>
          chunk({ annotations: [{ type: "url_citation", url_citation: { url, title: "A page" } }] })
        ),
        ...calls.flatMap(({ id, name, arguments: input }, index) => [
          chunk({ tool_calls: [{ index, id, type: "function", function: { name, arguments: "" } }] }),
          ...halves(input).map((piece) => chunk({ tool_calls: [{ index, function: { arguments: piece } }] }))
        ])
      ],
      ending: [
        chunk({}, reason),
        { model, choices: [], usage: { prompt_tokens, completion_tokens, prompt_tokens_details: { cached_tokens } } },
        "[DONE]"
      ]
    }
  }
}
