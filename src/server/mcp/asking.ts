import {
  type ElicitRequestFormParams,
  inputRequired,
  type InputRequiredResult,
  inputResponse
} from "@modelcontextprotocol/server"
import * as Either from "effect/Either"
import { isJsonObject, type JsonObject, parseJsonOrText, toJson } from "../../domain/Json.js"
import { Answer, type InputRequest } from "../../domain/Request.js"
import { roundingMarkedIn } from "./digits.js"

const isScalar = (schema: JsonObject | undefined): boolean =>
  ["string", "number", "integer", "boolean"].some((type) => type === schema?.type)

/** MCP's forms hold only flat fields, so any other answer is typed as JSON. */
const formOf = ({ kind, name, input, message, schema }: InputRequest) => {
  if (kind === "approval") {
    return {
      message: [message, `Allow ${name} with ${JSON.stringify(input)}?`].filter(Boolean).join("\n"),
      requestedSchema: { type: "object", properties: {} }
    }
  }
  const { type, enum: choices } = schema ?? {}
  const answer = isScalar(schema)
    ? { type, ...(type === "string" && choices && { enum: choices }) }
    : { type: "string", description: `JSON that fits ${JSON.stringify(schema)}` }
  return { message: message ?? "", requestedSchema: { type: "object", properties: { answer }, required: ["answer"] } }
}

/** A client that names no mode of elicitation takes forms. */
export const takesForms = (capabilities: unknown): boolean => {
  const json = Either.getOrNull(toJson(capabilities))
  const modes = isJsonObject(json) ? json.elicitation : undefined
  return isJsonObject(modes) && (modes.form !== undefined || modes.url === undefined)
}

/** Why answers were not taken, by request. */
export type Refusals = ReadonlyMap<string, string>

/** Puts a suspended turn's requests to the client's user. The client sends the session back with the answers. */
export const ask = (session: string, requests: ReadonlyArray<InputRequest>, refusals?: Refusals): InputRequiredResult =>
  inputRequired({
    requestState: session,
    inputRequests: Object.fromEntries(
      requests.map((request) => {
        const form = formOf(request)
        const why = refusals?.get(request.request)
        const message = why === undefined ? form.message : `${form.message}\nThe last answer was refused: ${why}.`
        // Each form has at most one field, of a type that MCP allows.
        return [request.request, inputRequired.elicit({ ...form, message } as ElicitRequestFormParams)]
      })
    )
  })

const answerTo = ({ kind, schema }: InputRequest, content: unknown): Either.Either<Answer, string> => {
  if (kind === "approval") return Either.right(Answer.allow())
  const form = Either.getOrNull(toJson(content))
  const given = (isJsonObject(form) ? form.answer : undefined) ?? null
  const rounding = roundingMarkedIn(given)
  if (rounding) return Either.left(rounding)
  const value = typeof given === "string" && !isScalar(schema) ? parseJsonOrText(given) : Either.right(given)
  return Either.map(value, Answer.reply)
}

export const answersIn = (
  responses: Record<string, unknown> | undefined,
  requests: ReadonlyArray<InputRequest>
): { readonly answers: Record<string, Answer> | undefined; readonly refusals: Refusals } => {
  const answers = new Map<string, Answer>()
  const refusals = new Map<string, string>()
  for (const request of requests) {
    const response = inputResponse(responses, request.request)
    if (response.kind !== "elicit") continue
    const answer = response.action === "accept" ? answerTo(request, response.content) : Either.right(Answer.deny())
    if (Either.isRight(answer)) answers.set(request.request, answer.right)
    else refusals.set(request.request, answer.left)
  }
  return { answers: answers.size === 0 && refusals.size > 0 ? undefined : Object.fromEntries(answers), refusals }
}
