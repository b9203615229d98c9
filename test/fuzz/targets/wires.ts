import { Effect, Layer, Schema } from "effect"
import { Run, Session } from "surefoot"
import * as Model from "surefoot/providers/Model"
import { Transport } from "surefoot/providers/Transport"
import { Scripted } from "surefoot/testing"
import { wires } from "../../providers/ask.js"
import { agentWith, tool } from "../../support/agents.js"
import { chat as chatDialect } from "../../support/dialects/chat.js"
import { gemini as geminiDialect } from "../../support/dialects/gemini.js"
import { messages as messagesDialect } from "../../support/dialects/messages.js"
import { responses as responsesDialect } from "../../support/dialects/responses.js"
import { damaged, pick } from "../mutate.js"

const agent = agentWith(tool("look", () => Effect.succeed("seen"), { input: Schema.Struct({ at: Schema.String }) }))

const framesOf = (dialect, calls) => {
  const usage = { input: 10, output: 5, cached: 2 }
  const { content, ending } = dialect.write({
    model: "m",
    text: ["a", "b"],
    reasoning: "hm",
    sources: ["https://example.com/a"],
    calls,
    finish: "stop",
    usage
  })
  return [...content, ...ending]
}

const events = (texts) => texts.map((text) => `data: ${text.replace('"[DONE]"', "[DONE]")}\n\n`).join("")

/** A turn whose first response is the case's. Whatever that leaves in the journal must be sent on, and read back. */
const turns = (model, dialect, responseFor) =>
  Effect.gen(function* () {
    const plain = {
      status: 200,
      headers: {},
      body: Buffer.from(events(framesOf(dialect, []).map((one) => JSON.stringify(one))))
    }
    let next
    const send = (_, listener) =>
      Effect.sync(() => {
        const { status, headers, body, cut = 0 } = next ?? plain
        let open = true
        next = undefined
        queueMicrotask(() => {
          listener.head(status, headers)
          for (const chunk of [body.subarray(0, cut), body.subarray(cut)]) if (open) listener.data(chunk)
          listener.end()
        })
        return { resume: () => {}, close: () => void (open = false) }
      })
    const layer = Model.layer(model, { baseUrl: "http://localhost/v1", retries: 0 })
    const provider = yield* Layer.build(Layer.provide(layer, Layer.succeed(Transport, { send })))
    return (given) => {
      next = responseFor(given)
      next.cut = given.sample % (next.body.length + 1)
      return Run.prompt(agent, "Go", { session: "s" }).pipe(
        Effect.ensuring(Effect.orDie(Session.get("s"))),
        Effect.provide(provider),
        Effect.provide(Scripted.make([]).layer)
      )
    }
  })

const stream = (model, dialect, whole) => {
  const frames = framesOf(dialect, [{ id: "c1", name: "look", arguments: '{"at":"x"}' }])
  const setUp = turns(model, dialect, (given) => ({
    status: 200,
    headers: {},
    body: given.sample % 4 === 0 ? damaged(given, [whole(frames)]) : damaged(given, frames, events)
  }))
  return { runs: 40, setUp }
}

const call = { id: "c1", type: "function", function: { name: "look", arguments: "{}" } }

export const chat = stream(wires.chat, chatDialect, () => ({
  choices: [
    {
      message: { content: "a", reasoning_details: [{ type: "t", text: "r" }], tool_calls: [call] },
      finish_reason: "tool_calls"
    }
  ],
  usage: { prompt_tokens: 1, completion_tokens: 1, total_tokens: 2, cost: 1 }
}))

export const responses = stream(wires.responses, responsesDialect, (frames) => frames.at(-1).response)

export const messages = stream(wires.messages, messagesDialect, () => ({
  type: "message",
  content: [
    { type: "thinking", thinking: "hm", signature: "s" },
    { type: "redacted_thinking", data: "d" },
    { type: "tool_use", id: "c1", name: "look", input: { at: "x" } }
  ],
  stop_reason: "tool_use",
  usage: { input_tokens: 1, output_tokens: 1 }
}))

export const gemini = stream(wires.gemini, geminiDialect, (frames) => frames)

const refusals = [
  {
    error: {
      message: "maximum context length is 8192 tokens, however you requested 9000",
      code: "context_length_exceeded"
    }
  },
  { type: "error", error: { type: "overloaded_error", message: "Overloaded" } },
  {
    error: {
      code: 429,
      status: "RESOURCE_EXHAUSTED",
      details: [{ retryDelay: "3s", violations: [{ quotaId: "PerDay" }] }]
    }
  },
  { error: { code: 400, message: "Try again in 2s", n_ctx: 10, n_prompt_tokens: 20, metadata: { raw: "{}" } } },
  { detail: [{ msg: "wrong" }] }
]

export const errorBodies = {
  refusesAll: true,
  runs: 50,
  setUp: turns(wires.chat, chatDialect, (given) => {
    const [{ from, text }] = given.edits
    const status = pick([200, 200, 302, 400, 400, 401, 404, 413, 429, 500], from)
    const body = damaged(given, [pick(refusals, given.sample)], status === 200 ? events : undefined)
    return { status, body, headers: { "retry-after": text, "retry-after-ms": pick(["1e999", "-1", text], from) } }
  })
}
