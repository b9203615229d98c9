// @effect/ai has no loop of its own, and speaks Chat Completions through its OpenRouter package.
import * as OpenRouterClient from "@effect/ai-openrouter/OpenRouterClient"
import * as OpenRouterLanguageModel from "@effect/ai-openrouter/OpenRouterLanguageModel"
import * as Chat from "@effect/ai/Chat"
import * as Tool from "@effect/ai/Tool"
import * as Toolkit from "@effect/ai/Toolkit"
import * as FetchHttpClient from "@effect/platform/FetchHttpClient"
import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import * as Layer from "effect/Layer"
import * as ManagedRuntime from "effect/ManagedRuntime"
import * as Redacted from "effect/Redacted"
import * as Schema from "effect/Schema"
import * as Stream from "effect/Stream"

export const prepare = ({ url, instructions, tool }) => {
  const toolkit = Toolkit.make(
    Tool.make(tool.name, {
      description: tool.description,
      parameters: { step: Schema.Number, note: Schema.String },
      success: Schema.String
    })
  )
  const runtime = ManagedRuntime.make(
    OpenRouterLanguageModel.layer({ model: "scripted" }).pipe(
      Layer.provide(OpenRouterClient.layer({ apiUrl: url, apiKey: Redacted.make("none") })),
      Layer.provide(FetchHttpClient.layer),
      Layer.merge(toolkit.toLayer({ [tool.name]: (input) => Effect.sync(() => tool.run(input)) }))
    )
  )
  const loop = (prompt, onText) =>
    Effect.gen(function* () {
      const chat = yield* Chat.fromPrompt([
        { role: "system", content: instructions },
        { role: "user", content: prompt }
      ])
      while (true) {
        let [answer, called] = ["", false]
        yield* Stream.runForEachChunk(chat.streamText({ prompt: [], toolkit }), (parts) => {
          for (const part of parts) {
            called ||= part.type === "tool-call"
            if (part.type !== "text-delta") continue
            answer += part.delta
            onText(part.delta)
          }
          return Effect.void
        })
        if (!called) return answer
      }
    })
  return {
    run: (prompt, _session, onText) =>
      runtime.runPromise(Effect.either(loop(prompt, onText))).then(Either.getOrThrowWith((error) => error))
  }
}
