import {
  checkInput,
  checkRoot,
  type Dialect,
  halves,
  must,
  only,
  type SeenMessage,
  type Sent,
  sign
} from "./Dialect.js"

const contentOf = (content: Sent = []) => {
  const blocks: Array<Sent> = typeof content === "string" ? [{ type: "text", text: content }] : content
  for (const { type, text } of blocks)
    must(type !== "text" || text.trim(), "a text block must hold more than white space")
  const media = blocks.flatMap((block) => block.source?.media_type ?? [])
  return { text: blocks.map((block) => block.text ?? "").join(""), ...(media.length > 0 && { media }) }
}

const readUser = (blocks: Array<Sent>): Array<SeenMessage> => {
  const count = blocks.filter((block) => block.type === "tool_result").length
  const results = blocks.slice(0, count).map((block): SeenMessage => {
    must(block.type === "tool_result", "tool_result blocks must come first")
    return { role: "tool", id: block.tool_use_id, ...contentOf(block.content) }
  })
  return count > 0 && count === blocks.length
    ? results
    : [...results, { role: "user", ...contentOf(blocks.slice(count)) }]
}

const readAssistant = (blocks: Array<Sent>): SeenMessage => {
  const thoughts = blocks.filter((block) => block.type === "thinking")
  for (const thought of thoughts) {
    only(thought, "type thinking signature", "a thinking block")
    must(thought.signature === sign("messages", thought.thinking), "a thinking block's signature is not valid")
  }
  const calls = blocks.filter((block) => block.type === "tool_use").map(({ id, name, input }) => ({ id, name, input }))
  for (const { id } of calls) must(/^[\w-]+$/.test(id ?? ""), `the call id ${id} is not valid`)
  return {
    role: "assistant",
    ...contentOf(blocks),
    ...(calls.length > 0 && { calls }),
    ...(thoughts.length > 0 && { signed: thoughts.map(({ signature }) => signature) })
  }
}

export const messages: Dialect = {
  path: /\/messages(\?|$)/,
  idPrefix: "toolu_",
  read: (body, { headers }) => {
    must(headers["anthropic-version"], "anthropic-version is required")
    must(body.model && body.stream === true && body.max_tokens > 0, "model, stream and max_tokens are required")
    must(body.tools?.length !== 0, "tools is empty")
    must(JSON.stringify(body).split('"cache_control":').length <= 5, "at most 4 blocks may have cache_control")
    const seen: Array<SeenMessage> = body.messages.flatMap(({ role, content }: Sent, index: number) => {
      must(role !== body.messages[index - 1]?.role, "roles must alternate")
      return role === "user" ? readUser(content) : readAssistant(content)
    })
    const toolChoice = body.tool_choice?.type === "any" ? "required" : body.tool_choice?.name
    if (body.thinking && body.thinking.type !== "disabled") {
      must(!toolChoice, "thinking may not be enabled when tool_choice forces a tool")
      must((body.temperature ?? 1) === 1, "temperature may only be 1 when thinking is enabled")
    }
    if (body.thinking?.type === "enabled") {
      const budget = body.thinking.budget_tokens
      must(budget >= 1024 && budget < body.max_tokens, "budget_tokens must be from 1024 to under max_tokens")
      const opening = seen[seen.findLastIndex(({ role }) => role === "user") + 1]
      must(!opening?.calls || opening.signed, "the assistant's turn must start with a thinking block")
    }
    const tools = (body.tools ?? []).map(({ name, input_schema }: Sent) => ({ name, input: input_schema }))
    for (const { input } of tools) checkRoot(input)
    for (const { input } of tools) checkInput(body.model, input)
    return {
      instructions: contentOf(body.system).text,
      messages: seen,
      tools,
      toolChoice: body.tool_choice?.type === "none" ? "none" : toolChoice,
      output: body.output_config?.format?.schema
    }
  },
  write: ({ model, text, reasoning, sources, calls, finish, usage }) => {
    const counts = { input_tokens: usage.input - usage.cached, cache_read_input_tokens: usage.cached, output_tokens: 1 }
    const content: Array<object> = [
      { type: "message_start", message: { model, content: [], usage: counts } },
      { type: "ping" }
    ]
    let index = -1
    const add = (content_block: object, deltas: Array<object>) =>
      content.push(
        { type: "content_block_start", index: ++index, content_block },
        ...deltas.map((delta) => ({ type: "content_block_delta", index, delta })),
        { type: "content_block_stop", index }
      )
    if (reasoning) {
      add({ type: "thinking", thinking: "", signature: "" }, [
        ...halves(reasoning).map((thinking) => ({ type: "thinking_delta", thinking })),
        { type: "signature_delta", signature: sign("messages", reasoning) }
      ])
    }
    if (text.length > 0)
      add({ type: "text", text: "" }, [
        ...sources.map((url) => ({ type: "citations_delta", citation: { url, title: "A page" } })),
        ...text.map((text) => ({ type: "text_delta", text }))
      ])
    for (const { id, name, arguments: input } of calls) {
      add(
        { type: "tool_use", id, name, input: {} },
        halves(input).map((partial_json) => ({ type: "input_json_delta", partial_json }))
      )
    }
    const stop_reason = { stop: calls.length > 0 ? "tool_use" : "end_turn", length: "max_tokens", filter: "refusal" }[
      finish
    ]
    return {
      content,
      ending: [
        { type: "message_delta", delta: { stop_reason }, usage: { output_tokens: usage.output } },
        { type: "message_stop" }
      ]
    }
  }
}
