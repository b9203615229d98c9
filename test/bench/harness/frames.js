// A reply as each wire streams it, with the fields that the vendors send on every frame.
import { tool } from "./plays.js"

const data = (value) => `data: ${JSON.stringify(value)}\n\n`
const event = (value) => `event: ${value.type}\n${data(value)}`
const model = "bench/scripted"

const chat = ({ call }) => {
  const head = { id: `chatcmpl-${call?.step ?? 0}`, object: "chat.completion.chunk", created: 1760000000, model }
  const chunk = (delta, finish_reason = null) => data({ ...head, choices: [{ index: 0, delta, finish_reason }] })
  const calling = (fields) => chunk({ tool_calls: [{ index: 0, ...fields }] })
  return {
    opening: [chunk({ role: "assistant", content: "" })],
    delta: (content) => chunk({ content }),
    call: call && [
      calling({ id: `call_${call.step}`, type: "function", function: { name: tool.name, arguments: "" } }),
      ...call.pieces.map((piece) => calling({ function: { arguments: piece } }))
    ],
    ending: [
      chunk({}, call ? "tool_calls" : "stop"),
      data({ ...head, choices: [], usage: { prompt_tokens: 100, completion_tokens: 20, total_tokens: 120 } }),
      "data: [DONE]\n\n"
    ]
  }
}

const messages = ({ call }) => {
  const start = (index, content_block) => event({ type: "content_block_start", index, content_block })
  const delta = (index, delta) => event({ type: "content_block_delta", index, delta })
  return {
    opening: [
      event({ type: "message_start", message: { id: "msg_1", model, content: [], usage: { input_tokens: 100 } } }),
      start(0, { type: "text", text: "" })
    ],
    delta: (text) => delta(0, { type: "text_delta", text }),
    call: call && [
      event({ type: "content_block_stop", index: 0 }),
      start(1, { type: "tool_use", id: `toolu_${call.step}`, name: tool.name, input: {} }),
      ...call.pieces.map((partial_json) => delta(1, { type: "input_json_delta", partial_json }))
    ],
    ending: [
      event({ type: "content_block_stop", index: call ? 1 : 0 }),
      event({
        type: "message_delta",
        delta: { stop_reason: call ? "tool_use" : "end_turn" },
        usage: { output_tokens: 20 }
      }),
      event({ type: "message_stop" })
    ]
  }
}

const responses = ({ text, call }) => {
  const item = (stage, output_index, item) => event({ type: `response.output_item.${stage}`, output_index, item })
  const delta = (kind, output_index, delta) =>
    event({
      type: `response.${kind}.delta`,
      sequence_number: 1,
      item_id: "item_1",
      output_index,
      content_index: 0,
      delta
    })
  const said = {
    type: "message",
    id: "msg_1",
    role: "assistant",
    content: [{ type: "output_text", text: text.join("") }]
  }
  const called = call && {
    type: "function_call",
    call_id: `call_${call.step}`,
    name: tool.name,
    arguments: call.pieces.join("")
  }
  const usage = { input_tokens: 100, output_tokens: 20 }
  return {
    opening: [
      event({ type: "response.created", response: { model, status: "in_progress", output: [] } }),
      item("added", 0, { ...said, content: [] })
    ],
    delta: (text) => delta("output_text", 0, text),
    call: call && [
      item("done", 0, said),
      item("added", 1, { ...called, arguments: "" }),
      ...call.pieces.map((piece) => delta("function_call_arguments", 1, piece))
    ],
    ending: [
      item("done", call ? 1 : 0, called ?? said),
      event({
        type: "response.completed",
        response: { model, status: "completed", output: [said].concat(called ?? []), usage }
      })
    ]
  }
}

const gemini = ({ call }) => {
  const chunk = (part, finishReason) =>
    data({
      candidates: [{ content: { role: "model", parts: [part] }, finishReason, index: 0 }],
      usageMetadata: { promptTokenCount: 100, candidatesTokenCount: 20, totalTokenCount: 120 },
      modelVersion: model
    })
  return {
    opening: [],
    delta: (text) => chunk({ text }),
    // Gemini sends a call whole.
    call: call && [chunk({ functionCall: { name: tool.name, args: { step: call.step, note: call.note } } })],
    ending: [chunk({ text: "" }, "STOP")]
  }
}

/** The frames of a reply, in the wire that a request's path belongs to. */
export const framesFor = (path, reply) => {
  if (path.endsWith("/chat/completions")) return chat(reply)
  return (path.endsWith("/messages") ? messages : path.endsWith("/responses") ? responses : gemini)(reply)
}
