import type * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import { hugeNumberIn, mayBeRounded } from "../../domain/Digits.js"
import { isToolFailure, type RunError, type ToolFailure } from "../../domain/Errors.js"
import { canonicalJson, isJsonObject, type Json, type JsonObject, parseJson, toJson } from "../../domain/Json.js"
import type { Call } from "../../agent/Call.js"
import type { Tool } from "../../agent/Tool.js"
import type { Request } from "./Guest.js"

/** What the guest is told of a call. */
export type Answer = { readonly value: Json } | { readonly error: string }

interface GuestCall<E, R> {
  readonly tool: Tool<E, R> | undefined
  readonly input: Either.Either<JsonObject, string>
}

const concurrency = 8

const inputOf = (text: string) =>
  Either.flatMap(parseJson(text), toJson).pipe(
    Either.filterOrLeft(isJsonObject, () => "it must be an object"),
    Either.flatMap((input) => {
      // The guest is JavaScript too, and has rounded what its code said.
      const huge = hugeNumberIn(input)
      return huge === undefined ? Either.right(input) : Either.left(mayBeRounded(huge))
    })
  )

/**
 * Runs of calls that may overlap. The journal tells equal calls apart by the order in which they reach it, so two of
 * them never share a run: were they to race, a later run of the code could get their results the other way round.
 */
const groupsOf = <E, R>(jobs: ReadonlyArray<GuestCall<E, R>>): Array<Array<GuestCall<E, R>>> => {
  const groups: Array<Array<GuestCall<E, R>>> = []
  const seen = new Set<string>()
  for (const job of jobs) {
    const key = canonicalJson([job.tool?.name ?? "", Either.getOrNull(job.input)])
    const last = groups.at(-1)
    if (last === undefined || seen.has(key) || job.tool?.sequential || last[0]?.tool?.sequential) {
      groups.push([job])
      seen.clear()
    } else last.push(job)
    seen.add(key)
  }
  return groups
}

/** Makes a guest's calls, and gives their answers in the same order. */
export const answer = <E, R>(
  call: Call,
  tools: ReadonlyMap<string, Tool<E, R>>,
  requests: ReadonlyArray<Request>
): Effect.Effect<ReadonlyArray<Answer>, E | RunError | ToolFailure, R> =>
  Effect.gen(function* () {
    let failure: Cause.Cause<E | RunError | ToolFailure> | undefined
    // A failure starts no more calls, but lets the running ones end, since interrupting them would leave them in doubt.
    const one = ({ tool, input }: GuestCall<E, R>): Effect.Effect<Answer, never, R> =>
      Effect.suspend(() => {
        if (failure !== undefined || tool === undefined) return Effect.succeed({ error: "The call was not made." })
        if (Either.isLeft(input)) return Effect.succeed({ error: `The input of ${tool.name} is wrong: ${input.left}.` })
        return call.invoke(tool, input.right).pipe(
          Effect.map((value): Answer => ({ value })),
          Effect.catchAll((error) =>
            isToolFailure(error) ? Effect.succeed({ error: error.message }) : Effect.fail(error)
          ),
          Effect.catchAllCause((cause) => Effect.sync(() => ((failure ??= cause), { error: "" })))
        )
      })
    const jobs = requests.map(([name, text]) => ({ tool: tools.get(name), input: inputOf(text) }))
    const answers = yield* Effect.forEach(groupsOf(jobs), (group) => Effect.forEach(group, one, { concurrency }))
    return failure === undefined ? answers.flat() : yield* Effect.failCause(failure)
  })
