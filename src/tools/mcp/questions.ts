import type { ElicitResult } from "@modelcontextprotocol/client"
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import { ToolFailure } from "../../domain/Errors.js"
import { isJsonObject, type Json, type JsonObject } from "../../domain/Json.js"
import { excerpt } from "../../domain/Text.js"
import type { Call } from "../../agent/Call.js"
import { type AnySchema, codecOf } from "../../schema/Codec.js"
import * as JsonSchema from "../../schema/JsonSchema.js"

/** A schema that is shown, but lets every value through. */
export const unchecked = (schema: JsonObject): AnySchema<Json> => ({
  "~standard": {
    version: 1,
    vendor: "surefoot",
    jsonSchema: { input: () => schema, output: () => schema },
    // It is only ever given what the journal holds.
    validate: (value) => ({ value: value as Json })
  }
})

/** Puts a server's question to a person, as a durable pause. A denial declines it. */
export const elicit = (
  call: Call,
  server: string,
  question: Json | undefined
): Effect.Effect<ElicitResult, ToolFailure> =>
  Effect.gen(function* () {
    const { message, requestedSchema: schema } = isJsonObject(question) ? question : {}
    const unusable = new ToolFailure({
      message: `The MCP server ${server} asked for input in a way that is not supported.`
    })
    if (typeof message !== "string" || !isJsonObject(schema)) return yield* unusable
    // The server's schema may only describe flat fields.
    const form = JsonSchema.make<NonNullable<ElicitResult["content"]>>(schema)
    yield* Effect.mapError(codecOf(form), () => unusable)
    const answer = yield* Effect.option(call.ask(`The MCP server ${server} asks: ${excerpt(message, 10_000)}`, form))
    return Option.isSome(answer) ? { action: "accept", content: answer.value } : { action: "decline" }
  })

/** Answers the requests that come inside a result, on the 2026 revision. */
export const answerAll = (
  call: Call,
  server: string,
  requests: JsonObject
): Effect.Effect<Record<string, ElicitResult>, ToolFailure> =>
  Effect.forEach(Object.entries(requests), ([key, request]) => {
    const question = isJsonObject(request) && request.method === "elicitation/create" ? request.params : undefined
    return Effect.map(elicit(call, server, question), (response) => [key, response] as const)
  }).pipe(Effect.map((entries) => Object.fromEntries(entries)))
