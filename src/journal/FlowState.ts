import type { Fact, FactOf } from "../domain/Fact.js"
import { isJsonObject, type Json, type JsonObject } from "../domain/Json.js"
import type { CallResult } from "../domain/Result.js"

/** A step of a workflow, a call or child that it made, or a compensation. */
export interface MutableFlowStep {
  /** Its latest intent. */
  started: FactOf<"FlowStepStarted">
  /** A try has begun, and has no recorded end. */
  running: boolean
  /** How many of its tries have ended. */
  tries: number
  /** The failed tries that its schedule allowed another after. */
  retries: ReadonlyArray<{ readonly error: Json; readonly failedAt: number; readonly retryAt: number }>
  result: CallResult | undefined
  /** A person gave the result. */
  reconciled: boolean
  /** The workflow stopped waiting for it, as for the loser of a race. */
  dropped: boolean
  /** How long the code ran before it did so, which a timeout takes again in a replay. */
  droppedAfterMs: number | undefined
  compensated: boolean
}

/** What a workflow has done in its turn, which is one call. */
export class MutableFlow {
  /** By name, in the order in which they last began or ended. */
  readonly steps = new Map<string, MutableFlowStep>()
  /** The order in which its steps and pauses began and gave their results, which a replay keeps. */
  readonly history = new Set<string>()
  /** Why it will never go forward again. */
  unwinding: FactOf<"FlowUnwinding"> | undefined
  /** All that had to be compensated has been. */
  unwound = false

  constructor(
    readonly call: string,
    readonly input: Json
  ) {}
}

export type FlowStep = Readonly<MutableFlowStep>

export interface FlowState extends Readonly<Omit<MutableFlow, "steps" | "history">> {
  readonly steps: ReadonlyMap<string, FlowStep>
  readonly history: ReadonlySet<string>
}

/** A call's input is an object, and a workflow's need not be. */
export const asCallInput = (input: Json): JsonObject => (isJsonObject(input) ? input : { value: input })

export const beginningOf = (name: string): string => `+${name}`

export const resultOf = (name: string): string => `-${name}`

/** A request's name in a history. No step's name begins with a lone `#`. */
export const pauseName = (request: string): string => `#${request}`

const stepStarted = ({ steps, history }: MutableFlow, started: FactOf<"FlowStepStarted">): void => {
  const { name } = started
  const { tries = 0, retries = [], droppedAfterMs } = steps.get(name) ?? {}
  const fresh = { running: true, result: undefined, reconciled: false, dropped: false, compensated: false }
  steps.set(name, { started, tries, retries, droppedAfterMs, ...fresh })
  if (started.undoes !== undefined) return
  history.add(beginningOf(name))
  history.delete(resultOf(name))
}

const stepEnded = ({ steps, history }: MutableFlow, fact: FactOf<"FlowStepEnded">): void => {
  const { name, result, retry, reconciled = false } = fact
  const step = steps.get(name)
  if (step === undefined) return
  step.running = false
  step.tries++
  step.result = retry ? undefined : result
  step.reconciled = reconciled
  if (retry && result) step.retries = [...step.retries, { ...retry, error: result.output }]
  steps.delete(name)
  steps.set(name, step)
  const { undoes } = step.started
  const undone = undoes === undefined ? undefined : steps.get(undoes)
  if (undone) undone.compensated = step.result !== undefined
  else if (step.result === undefined || step.dropped) history.delete(resultOf(name))
  else history.add(resultOf(name))
}

export const applyToFlow = (
  flow: MutableFlow,
  fact: Extract<Fact, { readonly _tag: `FlowStep${string}` | "FlowUnwound" }>
): void => {
  if (fact._tag === "FlowStepStarted") return stepStarted(flow, fact)
  if (fact._tag === "FlowStepEnded") return stepEnded(flow, fact)
  if (fact._tag === "FlowUnwound") flow.unwound = true
  else {
    const step = flow.steps.get(fact.name)
    if (step === undefined) return
    step.dropped = true
    step.droppedAfterMs = fact.afterMs ?? step.droppedAfterMs
    flow.history.delete(resultOf(fact.name))
  }
}

/** Whether a step that is not running now may have taken effect, and must not run again. */
export const isStepInDoubt = ({ running, started }: FlowStep): boolean => running && started.once === true

/** Whether a workflow that gives this step up must still find out what became of it, or compensate it. */
export const needsUnwinding = ({ started, running, result, compensated }: FlowStep): boolean =>
  running
    ? started.once === true || started.compensable === true || started.transactional === true
    : started.compensable === true && result?.isError === false && !compensated

export const hasWorkToUndo = (flow: FlowState | undefined): boolean =>
  flow !== undefined && !flow.unwound && Array.from(flow.steps.values()).some(needsUnwinding)

export const isCancelling = (flow: FlowState | undefined): boolean => flow?.unwinding?.cancelled === true

/** It failed with an error of its own, and has been compensated. A resume only gives that error again. */
export const hasFailedForGood = (flow: FlowState | undefined): boolean => flow?.unwound === true && !isCancelling(flow)
