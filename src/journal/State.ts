import type { EncodedError } from "../domain/Errors.js"
import type { FactOf } from "../domain/Fact.js"
import type { Json, JsonObject } from "../domain/Json.js"
import type { Content, Message } from "../domain/Message.js"
import type { PartialReport } from "../domain/Report.js"
import { type Answer, type CallInDoubt, type InputRequest, needsPerson } from "../domain/Request.js"
import type { CallResult } from "../domain/Result.js"
import type { Status, Summary } from "../domain/Stored.js"
import { addCost, addUsage, type Cost, noUsage, type Usage } from "../domain/Usage.js"
import { effectId, idempotencyKey, isWithin } from "./ids.js"

/** A call of the current step, or one that such a call made with `invoke`. */
export interface MutableCall {
  readonly id: string
  readonly providerId?: string | undefined
  readonly parent?: string | undefined
  readonly name: string
  input: JsonObject
  /** `gate`: hooks and approval are still to come. `paused`: it stopped cleanly, and waits for an answer. */
  phase: "gate" | "ready" | "started" | "paused"
  /** It began at least once, so it may have had an effect. */
  began: boolean
  once: boolean
  /** What a person made of the gate's request. */
  verdict?: Answer | undefined
  result?: CallResult | undefined
  /** What the tool did in earlier runs, by keys that the tool makes again when it runs from its top. */
  memo?: Memo
}

export interface Memo {
  /** `undefined` marks an effect that started and did not end. */
  readonly effects: Map<string, FactOf<"OnceEnded"> | undefined>
  readonly requests: Map<string, string>
  readonly calls: Map<string, string>
  readonly children: Map<string, string>
}

export type OpenRequest = Omit<FactOf<"Requested">, "_tag">

export interface MutableTurn {
  readonly number: number
  readonly digest: string | undefined
  input: ReadonlyArray<Content>
  agent: string
  /** The agent that was prompted. After a handoff it is not the one that has the turn. */
  readonly prompted: string
  status: Status
  maxSteps: number | undefined
  deadlineMs: number | undefined
  providerOptions: Readonly<Record<string, JsonObject>> | undefined
  /** What `beforeTurn` decided, for the agent that now has the turn. */
  prepared: FactOf<"Prepared"> | undefined
  steps: number
  /** How often the turn has changed hands. */
  handoffs: number
  corrections: number
  /** Time spent running. */
  elapsedMs: number
  /** The model has given its answer, and nothing has been said since. */
  answered: boolean
  usedSandbox: boolean
  text: string
  finish: string | undefined
  usage: Usage
  cost: Cost
  /** What each child session has spent so far. */
  childSpending?: Map<string, { readonly usage: Usage; readonly cost: Cost }>
  output: Json | undefined
  error: EncodedError | undefined
  /** The calls in doubt inside child sessions, as the turn last found them. */
  childDoubts: ReadonlyArray<CallInDoubt>
  /** When a reconciliation made a blocked turn ready to go on. */
  reconciledAt: number | undefined
  /** The turn's last entry. */
  lastSeq: number
}

/** All that is known of a session: a fold over its entries, and nothing else. */
export interface MutableState {
  readonly session: string
  seq: number
  at: number
  nonce: string
  title: string
  workspace: string | undefined
  owner: string | undefined
  parent: string | undefined
  depth: number
  /** The whole conversation. */
  readonly messages: Array<Message>
  /** The conversation as it is sent, after compaction. */
  context: Array<Message>
  /** The provider's own count of the first `messages` of the context. */
  measured: { readonly tokens: number; readonly messages: number } | undefined
  /** User messages that must wait for the open calls' results. */
  deferred: Array<ReadonlyArray<Content>>
  hookState: JsonObject
  readonly turns: Array<MutableTurn>
  readonly keys: Map<string, MutableTurn>
  readonly calls: Map<string, MutableCall>
  /** How many of the model's own calls have no result. */
  unfinished: number
  callCount: number
  readonly providerIds: Set<string>
  readonly requests: Map<string, OpenRequest>
  readonly answers: Map<string, { readonly answer: Answer; readonly turn: TurnState }>
  readonly grants: Set<string>
  readonly signals: Map<string, Array<Json>>
  readonly children: Array<string>
}

type Frozen<T> =
  T extends Map<infer K, infer V>
    ? ReadonlyMap<K, Frozen<V>>
    : T extends Set<infer V>
      ? ReadonlySet<V>
      : T extends Array<infer V>
        ? ReadonlyArray<Frozen<V>>
        : T extends MutableState | MutableTurn | MutableCall | Memo
          ? { readonly [K in keyof T]: Frozen<T[K]> }
          : T

// Only the fold has the mutable types. These are views of the same objects, so they follow the journal as it grows.
export type State = Frozen<MutableState>
export type TurnState = Frozen<MutableTurn>
export type CallState = Frozen<MutableCall>

export const newTurn = (
  number: number,
  agent = "",
  input: ReadonlyArray<Content> = [],
  digest?: string
): MutableTurn => ({
  number,
  digest,
  input,
  agent,
  prompted: agent,
  status: "running",
  maxSteps: undefined,
  deadlineMs: undefined,
  providerOptions: undefined,
  prepared: undefined,
  steps: 0,
  handoffs: 0,
  corrections: 0,
  elapsedMs: 0,
  answered: false,
  usedSandbox: false,
  text: "",
  finish: undefined,
  usage: noUsage,
  cost: 0,
  output: undefined,
  error: undefined,
  childDoubts: [],
  reconciledAt: undefined,
  lastSeq: 0
})

const beforeFirst: TurnState = { ...newTurn(0), status: "completed" }

/** The latest turn. Before the first there is a blank one, numbered 0 and already completed. */
export const turnOf = (state: State): TurnState => state.turns.at(-1) ?? beforeFirst

export const isClosed = (state: State, turn = turnOf(state)): boolean =>
  turn.status === "completed" || turn.status === "cancelled" || turn.number < state.turns.length

export const openCalls = (state: State): Array<CallState> =>
  Array.from(state.calls.values()).filter((call) => call.result === undefined)

export const openRequests = (state: State): Array<InputRequest> =>
  Array.from(state.requests.values(), ({ request }) => request)

/** The open requests of a call, and of the calls that it made. */
export const requestsOf = (state: State, call: CallState): Array<OpenRequest> =>
  Array.from(state.requests.values()).filter(({ holder }) => isWithin(holder, call.id))

/** Something that started and has no recorded end: a `once` call, or the effect of a `call.once` with this name. */
export interface Doubt {
  readonly id: string
  readonly call: CallState
  readonly name?: string
}

/** What a call that is not running now may have done, and must not do again. */
export const doubtsOf = (call: CallState): Array<Doubt> => {
  const doubts: Array<Doubt> = []
  if (call.result !== undefined) return doubts
  for (const [name, ended] of call.memo?.effects ?? []) {
    if (ended === undefined) doubts.push({ id: effectId(call.id, name), call, name })
  }
  if (call.phase === "started" && call.once) doubts.push({ id: call.id, call })
  return doubts
}

export const isInDoubt = (call: CallState): boolean => doubtsOf(call).length > 0

export const callsInDoubt = (state: State): Array<CallInDoubt> =>
  openCalls(state)
    .flatMap(doubtsOf)
    .map(({ id, call }) => ({
      call: id,
      name: call.name,
      input: call.input,
      idempotencyKey: idempotencyKey(state.nonce, call.id)
    }))

export const reportOf = (state: State, turn = turnOf(state)): PartialReport => {
  let { usage, cost } = turn
  for (const child of turn.childSpending?.values() ?? []) {
    usage = addUsage(usage, child.usage)
    cost = addCost(cost, child.cost)
  }
  const { number, text, steps, finish } = turn
  return { session: state.session, turn: number, text, usage, cost, steps, ...(finish !== undefined && { finish }) }
}

const wakeAtOf = (state: State, turn: TurnState): number | undefined => {
  if (turn.status === "failed") return turn.reconciledAt
  const times = openRequests(state).flatMap(({ wakeAt }) => wakeAt ?? [])
  return turn.status === "suspended" && times.length > 0 ? Math.min(...times) : undefined
}

export const summaryOf = (state: State): Summary => {
  const turn = turnOf(state)
  const blocked = turn.status === "failed" && turn.childDoubts.length + callsInDoubt(state).length > 0
  return {
    status: turn.status,
    agent: turn.agent,
    title: state.title,
    needsPerson: blocked || (state.requests.size > 0 && openRequests(state).some(needsPerson)),
    workspace: state.workspace,
    parent: state.parent,
    owner: state.owner,
    wakeAt: blocked ? undefined : wakeAtOf(state, turn)
  }
}

/** What a turn does next. It sees only the journal, so it is the same for a first run, a resume and a recovery. */
export const nextAction = (state: State, maxSteps: number): "Prepare" | "Work" | "Conclude" | "GiveUp" | "Step" => {
  const turn = turnOf(state)
  if (turn.prepared === undefined) return "Prepare"
  if (state.unfinished > 0) return "Work"
  if (turn.answered) return "Conclude"
  return turn.steps >= maxSteps ? "GiveUp" : "Step"
}

/** What a call that is not running does next. */
export const nextCallAction = (state: State, call: CallState): "Done" | "Doubt" | "Wait" | "Gate" | "Execute" => {
  if (call.result !== undefined) return "Done"
  if (isInDoubt(call)) return "Doubt"
  if ((call.phase === "paused" && requestsOf(state, call).length > 0) || state.requests.has(call.id)) return "Wait"
  return call.phase === "gate" ? "Gate" : "Execute"
}
