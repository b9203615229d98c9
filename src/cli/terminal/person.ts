import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import * as Option from "effect/Option"
import { Answer, type InputRequest, isGate } from "../../domain/Request.js"
import type * as Agent from "../../agent/Agent.js"
import { replyTo } from "../answers.js"
import { changeOf } from "../change.js"
import * as Interrupts from "../Interrupts.js"
import * as Keyboard from "./Keyboard.js"
import { diffLines, inputLines, textLines } from "./request.js"
import { paint } from "./Screen.js"
import { exact, plain } from "./text.js"

type Request = InputRequest & { readonly session: string }

/** Reads an answer. Ctrl-C cancels the turn, which ends this wait, and Ctrl-D leaves the request for later. */
const answerOf = (
  lines: ReadonlyArray<string>,
  prompt: string,
  parse: (text: string) => Effect.Effect<Answer, string>
): Effect.Effect<Option.Option<Answer>> =>
  Effect.flatMap(Keyboard.ask(lines, prompt), (entered) => {
    if (entered === Keyboard.ctrlD) return Effect.succeedNone
    if (entered === Keyboard.ctrlC) return Effect.zipRight(Effect.sync(Interrupts.raise), Effect.never)
    return Effect.matchEffect(parse(entered.trim()), {
      onSuccess: Effect.succeedSome,
      onFailure: (why) => answerOf([paint("yellow", plain(why))], prompt, parse)
    })
  })

const whatWillRun = (agent: Agent.Any, directory: string | undefined, request: Request): Effect.Effect<Array<string>> =>
  Effect.gen(function* () {
    const { input, message } = request
    const whole = [...(message === undefined ? [] : textLines(message)), ...inputLines(input)]
    const change = yield* Effect.either(changeOf(agent, directory, request))
    if (Either.isLeft(change)) return [...whole, paint("yellow", `No diff: ${plain(change.left.message)}`)]
    return Option.match(change.right, { onNone: () => whole, onSome: ({ diff }) => diffLines(diff) })
  })

const approval = (agent: Agent.Any, directory: string | undefined, request: Request) =>
  Effect.flatMap(whatWillRun(agent, directory, request), (lines) => {
    const name = exact(request.name)
    const grantable = isGate(request)
    const rows = lines.reduce((sum, line) => sum + Math.ceil(line.length / (process.stderr.columns || 80)), 3)
    const scrolled = rows > process.stderr.rows ? [paint("yellow", "This is longer than the screen: scroll up.")] : []
    const choices = `y yes · n [reason] no${grantable ? ` · a always allow ${name} in this session` : ""}`
    return answerOf(
      [`${paint("yellow", "?")} ${paint("bold", name)} needs approval`, ...lines, ...scrolled, paint("dim", choices)],
      "Allow? ",
      (text) => {
        if (/^y(es)?$/i.test(text)) return Effect.succeed(Answer.allow())
        if (grantable && /^a(lways)?$/i.test(text)) return Effect.succeed(Answer.allow({ forSession: true }))
        const denied = /^no?(?:[\s,]+(.+))?$/is.exec(text)
        return denied ? Effect.succeed(Answer.deny(denied[1])) : Effect.fail(choices)
      }
    )
  })

const question = (request: Request) =>
  answerOf(
    [
      `${paint("yellow", "?")} ${paint("bold", exact(request.name))} asks`,
      ...textLines(request.message ?? ""),
      ...(request.schema?.type === "string" ? [] : textLines(`As JSON: ${JSON.stringify(request.schema)}`))
    ],
    "Answer: ",
    (text) =>
      text === ""
        ? Effect.fail("Type an answer, or press Ctrl-D to answer later.")
        : Effect.mapError(replyTo(request, text), ({ message }) => message)
  )

/** Puts a request to the person at the terminal, with the whole of what they would allow. */
export const ask = (
  agent: Agent.Any,
  directory: string | undefined,
  request: Request
): Effect.Effect<Option.Option<Answer>> =>
  request.kind === "approval" ? approval(agent, directory, request) : question(request)
