import {
  type ElicitRequestFormParams,
  inputRequired,
  type InputRequiredResult,
  inputResponse
} from "@modelcontextprotocol/server"
import * as Either from "effect/Either"
import { isJsonObject, type JsonObject, parseJson, toJson } from "../../domain/Json.js"
import { Answer, type InputRequest } from "../../domain/Request.js"

const isScalar = (schema: JsonObject | undefined): boolean =>
  ["string", "number", "integer", "boolean"].some((type) => type === schema?.type)

/** MCP's forms hold only flat fields, so any other answer is typed as JSON. */
const formOf = ({ kind, name, input, message, schema }: InputRequest) => {
  if (kind === "approval") {
    return {
      message: message ?? `Allow ${name} with ${JSON.stringify(input)}?`,
      requestedSchema: { type: "object", properties: {} }
    }
  }
  const { type, enum: choices } = schema ?? {}
  const answer = isScalar(schema)
    ? { type, ...(type === "string" && choices && { enum: choices }) }
    : { type: "string", description: `JSON that fits ${JSON.stringify(schema)}` }
  return { message: message ?? "", requestedSchema: { type: "object", properties: { answer }, required: ["answer"] } }
}

/** Puts a suspended turn's requests to the client's user. The client sends the session back with the answers. */
export const ask = (session: string, requests: ReadonlyArray<InputRequest>): InputRequiredResult =>
  inputRequired({
    requestState: session,
    inputRequests: Object.fromEntries(
      // Each form has at most one field, of a type that MCP allows.
      requests.map((request) => [request.request, inputRequired.elicit(formOf(request) as ElicitRequestFormParams)])
    )
  })

const answerTo = ({ kind, schema }: InputRequest, content: unknown): Answer => {
  if (kind === "approval") return Answer.allow()
  const form = Either.getOrNull(toJson(content))
  const given = (isJsonObject(form) ? form.answer : undefined) ?? null
  return Answer.reply(
    typeof given === "string" && !isScalar(schema) ? Either.getOrElse(parseJson(given), () => given) : given
  )
}

export const answersIn = (
  responses: Record<string, unknown> | undefined,
  requests: ReadonlyArray<InputRequest>
): Record<string, Answer> =>
  Object.fromEntries(
    requests.flatMap((request) => {
      const response = inputResponse(responses, request.request)
      if (response.kind !== "elicit") return []
      return [[request.request, response.action === "accept" ? answerTo(request, response.content) : Answer.deny()]]
    })
  )
