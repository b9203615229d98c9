import type * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import { optional } from "effect/Schema"
import { createHash, randomUUID } from "node:crypto"
import type { EmptyPrompt, InvalidInput } from "../domain/Errors.js"
import { ModelSettings } from "../domain/Model.js"
import type { Answer } from "../domain/Request.js"
import { positiveMillis } from "../domain/Settings.js"
import type * as Agent from "../agent/Agent.js"
import { TimeBound } from "../agent/compile.js"
import { checked, type HistoryMessage, type Input, Name, toContent, toHistory } from "../agent/input.js"
import { toAnswer } from "../turn/answers.js"
import type { PromptStart, Start } from "../turn/Turn.js"

/** These override the agent's own, and hold for the turn's later runs until a resume changes them. */
interface Bounds {
  readonly maxSteps?: number | undefined
  /** The most time that the turn may spend running. Time spent suspended does not count. */
  readonly deadline?: Duration.DurationInput | undefined
  /** Options that only one provider understands, keyed by its name. They are stored, so put no secret in them. */
  readonly providerOptions?: ModelSettings["providerOptions"]
}

/** Which session a prompt goes to, and the bounds of its turn. */
export interface PromptOptions extends Bounds {
  /** Continues this session, or creates it. By default each prompt gets a new one. */
  readonly session?: string | undefined
  /** Makes the prompt safe to send twice: a key that was used gives that turn's result, or joins it. */
  readonly key?: string | undefined
  /** The conversation so far, for a new session. */
  readonly history?: ReadonlyArray<HistoryMessage> | undefined
  /** Fails with `InvalidState` if the session exists. */
  readonly create?: boolean | undefined
  /** Whom a new session belongs to, for `Session.list`. A session that has another owner is refused. */
  readonly owner?: string | undefined
}

/** Answers to the turn's requests, and new bounds for it. */
export interface ResumeOptions extends Bounds {
  /** Answers by request id. Requests may be answered in any order, over any number of resumes. */
  readonly answers?: Readonly<Record<string, Answer>> | undefined
}

const bounds = {
  maxSteps: optional(Schema.Int.pipe(Schema.positive())),
  deadline: optional(TimeBound),
  providerOptions: ModelSettings.fields.providerOptions
}

const checkPrompt = checked(
  Schema.Struct({
    ...bounds,
    session: optional(Name),
    key: optional(Name),
    history: optional(Schema.Array(Schema.Object)),
    create: optional(Schema.Boolean),
    owner: optional(Name)
  }),
  "An option",
  "options"
)

const checkResume = checked(
  Schema.Struct({ ...bounds, session: Name, answers: optional(Schema.Object) }),
  "An option",
  "options"
)

const boundsOf = ({ maxSteps, deadline, providerOptions }: Bounds) => ({
  maxSteps,
  deadlineMs: deadline === undefined ? undefined : positiveMillis(deadline),
  providerOptions
})

/** A key with no session names one, so that the same prompt sent again finds it. */
const sessionFor = (agent: Agent.Any, { key, owner = "" }: PromptOptions): string =>
  key === undefined
    ? randomUUID()
    : `key-${createHash("sha256")
        .update(JSON.stringify([agent.name, owner, key]))
        .digest("hex")
        .slice(0, 32)}`

export const promptStart = Effect.fnUntraced(function* (
  agent: Agent.Any,
  given: Input,
  options: PromptOptions = {}
): Effect.fn.Return<PromptStart, EmptyPrompt | InvalidInput> {
  yield* checkPrompt(options)
  const { session = sessionFor(agent, options), key, create, owner } = options
  const input = yield* toContent(given)
  const history = options.history && (yield* toHistory(options.history))
  return { session, prompt: { input, key, history, create, owner }, ...boundsOf(options) }
})

export const resumeStart = Effect.fnUntraced(function* (
  session: string,
  options: ResumeOptions = {}
): Effect.fn.Return<Start, InvalidInput> {
  yield* checkResume({ ...options, session })
  const entries = yield* Effect.forEach(Object.entries(options.answers ?? {}), ([id, answer]) =>
    Effect.map(toAnswer(answer), (stored) => [id, stored] as const)
  )
  return { session, answers: options.answers && Object.fromEntries(entries), ...boundsOf(options) }
})
