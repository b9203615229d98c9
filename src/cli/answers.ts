import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import { InvalidInput } from "../domain/Errors.js"
import { canonicalJson, parseJsonOrText } from "../domain/Json.js"
import { Answer, type InputRequest } from "../domain/Request.js"
import { codecOf } from "../schema/Codec.js"
import * as JsonSchema from "../schema/JsonSchema.js"

const refuse = (message: string) => new InvalidInput({ reason: "unknown-answer", message })

/** Typed text as a reply: as it stands if that fits, and otherwise as JSON. A request is answered once, so it is checked. */
export const replyTo = ({ request, schema = {} }: InputRequest, text: string): Effect.Effect<Answer, InvalidInput> =>
  Effect.gen(function* () {
    const codec = yield* Effect.mapError(codecOf(JsonSchema.make(schema)), refuse)
    if (yield* Effect.isSuccess(codec.decode(text))) return Answer.reply(text)
    const value = yield* Either.mapLeft(parseJsonOrText(text), (why) => refuse(`In the answer to ${request}, ${why}.`))
    yield* Effect.mapError(codec.decode(value), (issues) =>
      refuse(`The answer to ${request} does not fit: ${issues.join(" ")}`)
    )
    return Answer.reply(value)
  })

interface Given {
  readonly allow: ReadonlyArray<string>
  readonly deny: ReadonlyArray<string>
  readonly answer: ReadonlyArray<string>
}

/** The answers that flags give, by request. An id that names nothing open is passed on, for the run to judge. */
export const answersOf = (
  open: ReadonlyArray<InputRequest>,
  given: Given
): Effect.Effect<Readonly<Record<string, Answer>> | undefined, InvalidInput> =>
  Effect.gen(function* () {
    const answers = new Map<string, Answer>()
    const add = (id: string, answerTo: (request?: InputRequest) => Effect.Effect<Answer, InvalidInput>) =>
      Effect.gen(function* () {
        const named = open.filter(({ request }) => request === id)
        const [found, another] = named.length > 0 ? named : open.filter(({ call }) => call === id)
        if (found && another) {
          return yield* refuse(`Call ${id} has several requests: name one, such as ${found.request}.`)
        }
        const answer = yield* answerTo(found)
        const request = found?.request ?? id
        if (canonicalJson(answers.get(request) ?? answer) !== canonicalJson(answer)) {
          return yield* refuse(`Request ${request} is given two different answers.`)
        }
        answers.set(request, answer)
      })
    for (const id of given.allow) {
      // The call's id is also that of its first request, so a command that is run twice would allow an input unseen.
      const again = open.find(({ call, revision }) => call === id && revision !== undefined)
      if (again) {
        const input = JSON.stringify(again.input)
        return yield* refuse(`Call ${id} is asked for again, now with ${input}. To allow that, name ${again.request}.`)
      }
      yield* add(id, () => Effect.succeed(Answer.allow()))
    }
    for (const id of given.deny) yield* add(id, () => Effect.succeed(Answer.deny()))
    for (const pair of given.answer) {
      const [, id, text = ""] = /^([^=]+)=(.*)$/s.exec(pair) ?? []
      if (id === undefined) return yield* refuse("--answer takes REQUEST=TEXT.")
      yield* add(id, (request) => (request ? replyTo(request, text) : Effect.succeed(Answer.reply(text))))
    }
    return answers.size > 0 ? Object.fromEntries(answers) : undefined
  })
