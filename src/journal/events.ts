import type { EncodedError } from "../domain/Errors.js"
import type { RunEvent } from "../domain/Event.js"
import type { Fact, FactOf, JournalEntry } from "../domain/Fact.js"
import { reportOf, type State, turnOf, type TurnState } from "./State.js"

const replyEvents = (fact: FactOf<"Replied">, step: number): Array<RunEvent> => {
  const { content, model, finish, usage, cost } = fact
  const events: Array<RunEvent> = [{ _tag: "StepStarted", step }]
  for (const part of content) {
    if (part.type === "call" || part.text === "") continue
    events.push({ _tag: part.type === "text" ? "TextDelta" : "ReasoningDelta", text: part.text })
  }
  events.push({ _tag: "StepEnded", step, model, finish, usage, cost })
  for (const part of content) {
    if (part.type === "call") events.push({ _tag: "ToolCalled", call: part.id, name: part.name, input: part.input })
  }
  return events
}

const endEvent = (
  state: State,
  turn: TurnState,
  { status, output, error }: Omit<FactOf<"TurnEnded">, "_tag">
): Extract<RunEvent, { _tag: "TurnEnded" }> => {
  const report = { ...reportOf(state, turn), ...(output !== undefined && { output }) }
  const withReport = (error: EncodedError): EncodedError => (error._tag === "Downstream" ? error : { ...error, report })
  return {
    _tag: "TurnEnded",
    status: status === "cancelled" ? "failed" : status,
    report,
    ...(error && { error: withReport(error) })
  }
}

/** What a fact tells a reader, given the state just before it. */
export const eventsOf = (state: State, fact: Fact): ReadonlyArray<RunEvent> => {
  const { session } = state
  switch (fact._tag) {
    case "TurnStarted": {
      const { agent, input } = fact
      return [{ _tag: "TurnStarted", session, turn: state.turns.length + 1, agent, input, resumed: false }]
    }
    case "TurnResumed":
      return [{ _tag: "TurnStarted", session, turn: state.turns.length, agent: fact.agent, input: [], resumed: true }]
    case "Replied":
      return replyEvents(fact, turnOf(state).steps + 1)
    case "CallAdded":
      return [{ _tag: "ToolCalled", call: fact.call, name: fact.name, input: fact.input }]
    case "CallEnded": {
      const { call, output, isError } = fact
      const name = state.calls.get(call)?.name
      return name === undefined ? [] : [{ _tag: "ToolEnded", call, name, output, isError }]
    }
    case "Requested":
      return [{ _tag: "InputRequested", ...fact.request }]
    case "Steered":
      return [{ _tag: "Steered", input: fact.input }]
    case "Compacted": {
      const { tokensBefore, tokensAfter, summary } = fact
      return [{ _tag: "Compacted", tokensBefore, tokensAfter, summarised: summary !== undefined }]
    }
    case "TurnEnded":
      return [endEvent(state, turnOf(state), fact)]
    default:
      return []
  }
}

const cursors = new WeakMap<RunEvent, string>()

/** Notes that a live event is the `count`th that its entry gives when it is replayed. */
export const place = (event: RunEvent, seq: number, count: number): void => void cursors.set(event, `${seq}.${count}`)

/** The cursor that a live event has in the journal, if it is stored. A host can change between the two sources there. */
export const storedAt = (event: RunEvent): string | undefined => cursors.get(event)

/** What an entry tells a reader who is following the run that writes it. */
export const liveEventsOf = (state: State, { seq, fact }: JournalEntry): ReadonlyArray<RunEvent> => {
  // The end is told only once the lease is free, so that a reader can resume at once.
  if (fact._tag === "TurnEnded") return []
  const events = eventsOf(state, fact)
  events.forEach((event, index) => place(event, seq, index + 1))
  // A reply has been told already, piece by piece.
  return fact._tag === "Replied" ? events.slice(events.findIndex(({ _tag }) => _tag === "StepEnded")) : events
}
