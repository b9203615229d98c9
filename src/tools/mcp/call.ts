import type { ElicitResult, Tool as Listed } from "@modelcontextprotocol/client"
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import { type McpFailed, ToolFailure } from "../../domain/Errors.js"
import { canonicalJson, type JsonObject } from "../../domain/Json.js"
import type { Call, SideEffect } from "../../agent/Tool.js"
import { awaitTask, goOn, type CallState, Pending, send } from "./exchange.js"
import type { Link } from "./Link.js"
import { answerAll, elicit } from "./questions.js"
import { resultOf } from "./result.js"
import type { Target } from "./Server.js"

/** A connection, whichever link carries it now. */
export interface Line {
  readonly target: Target
  /** A link that works, made anew if need be. */
  readonly current: Effect.Effect<Link, McpFailed>
  readonly latest: () => Link | undefined
}

/** One call of a server's tool. */
export interface Invocation {
  readonly line: Line
  readonly listed: Listed
  readonly sideEffect: SideEffect
  readonly input: JsonObject
  readonly call: Call
}

type NextState = Effect.Effect<CallState, ToolFailure>

const maxRounds = 32

/**
 * Makes a move unless an earlier run of the tool did, and gives what came of it, or `null` if a crash cut it short. The
 * move itself is outside `call.once`, so that a crash in it is judged by the tool's `sideEffect`, and so that a result
 * reaches the journal only after `afterTool`.
 */
const play = (call: Call, round: number, move: NextState): Effect.Effect<CallState | null, ToolFailure> =>
  Effect.gen(function* () {
    let fresh = false
    const mark = Effect.sync(() => ((fresh = true), null))
    yield* call.once(`send ${round}`, Schema.Null, mark)
    const outcome = fresh ? yield* move : null
    if (outcome?._tag === "Done") return outcome
    return yield* call.once(`reply ${round}`, Schema.NullOr(Pending), Effect.succeed(outcome))
  })

/** Takes a call through as many questions as the server has. Each pause runs this again, and no request goes out twice. */
export const callTool = (invocation: Invocation): Effect.Effect<unknown, ToolFailure> =>
  Effect.gen(function* () {
    const { call, line, sideEffect } = invocation
    const { name } = line.target.server
    let given: Array<readonly [question: string, response: ElicitResult]> = []
    let repeats: typeof given = []
    const answered = new Set<string>()
    let move = send(invocation)
    for (let round = 1; round <= maxRounds; round++) {
      const outcome = yield* play(call, round, move)
      switch (outcome?._tag) {
        case "Done":
          return yield* resultOf(outcome.result)
        case "Input":
          move = send(invocation, {
            requestState: outcome.state,
            inputResponses: yield* answerAll(call, name, outcome.requests)
          })
          break
        case "Task": {
          const responses = yield* answerAll(call, name, outcome.requests)
          for (const key of Object.keys(responses)) answered.add(key)
          move = awaitTask(invocation, outcome.id, responses, answered)
          break
        }
        case "Asked": {
          const question = canonicalJson(outcome.question)
          const repeat = repeats.shift()
          const response = repeat?.[0] === question ? repeat[1] : yield* elicit(call, name, outcome.question)
          given.push([question, response])
          move = goOn(invocation, response)
          break
        }
        case "Lost": {
          const lost = `The call to the MCP server ${name} was cut off while it waited for an answer, and part of it may have taken effect.`
          const stopped = new ToolFailure({ message: `${lost} It was not sent again.` })
          if (given.at(-1)?.[1].action !== "accept") return yield* stopped
          if (sideEffect === "once")
            yield* Effect.mapError(call.approve(`${lost} Send it again from its start?`), () => stopped)
          repeats = given
          given = []
          move = send(invocation)
        }
      }
    }
    return yield* new ToolFailure({
      message: `The MCP server ${name} had no result after ${maxRounds} rounds of questions.`
    })
  })
