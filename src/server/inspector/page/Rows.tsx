import type { VNode } from "preact"
import { useReducer } from "preact/hooks"
import { distinctSources } from "../../../domain/Citation.js"
import { type Content, textOf } from "../../../domain/Message.js"
import type { Info } from "../../../run/Session.js"
import { linkTo } from "./address.js"
import { CallInput, CallOutput } from "./CallInput.js"
import { count, dollars, readable, spent } from "./format.js"
import { linked, Markdown } from "./Markdown.js"
import { Problem } from "./Problem.js"
import { useQuery } from "./Remote.js"
import type { Call, Reply, Row, Transcript } from "./Transcript.js"

export interface RowProps<R = Row> {
  readonly row: R
  readonly info: Info | undefined
  readonly transcript: Transcript
  readonly fork: (turn: number) => void
}

const Part = ({ part }: { readonly part: Content }) =>
  part.type === "text" ? (
    <div class="plain">{part.text}</div>
  ) : part.type === "image" ? (
    <img src={`data:${part.mediaType};base64,${part.data}`} alt="An image in the prompt" />
  ) : (
    <code>{part.name ?? part.mediaType}</code>
  )

const Subagent = (props: {
  readonly session: string
  readonly live: Transcript | undefined
  readonly done: boolean
}) => {
  const { session, live, done } = props
  const { value } = useQuery((remote) => remote.session.get(session), [session, done, live?.milestones])
  const last = done ? undefined : live?.rows.at(-1)
  const steps = value?.turns.reduce((sum, { report }) => sum + report.steps, 0) ?? 0
  return (
    <div class="subagent">
      <a href={linkTo(session)}>{value?.agent ?? "Subagent"}</a>
      <span class="gist">{last?.kind === "reply" ? last.text.slice(-120) : last?.kind === "call" && last.name}</span>
      <span class="figure">
        {live && live.steps > steps
          ? spent(live.steps, live.tokens, live.cost)
          : value && spent(steps, value.usage.inputTokens + value.usage.outputTokens, value.cost)}
      </span>
    </div>
  )
}

const stateOf = ({ call, result, waiting }: Call, info: Info | undefined) => {
  if (result) return result.isError ? "failed" : "done"
  if (info?.inDoubt.some((doubt) => doubt.call.split(/[/@]/)[0] === call)) return "in doubt"
  return info?.status === "running" ? "running" : waiting || info?.status === "suspended" ? "waiting" : "stopped"
}

const CallRow = ({ row, info }: RowProps<Call>) => {
  const [, redraw] = useReducer<number, void>((draws) => draws + 1, 0)
  const state = stateOf(row, info)
  const output = row.result ? row.result.output : row.progress
  const stored = info?.children.filter((child) => child.includes(`${row.call}-`)) ?? []
  const gist = Object.values(row.input).find((value) => typeof value === "string") ?? JSON.stringify(row.input)
  return (
    <div class="row call">
      <details open={row.expanded} onToggle={(event) => ((row.expanded = event.currentTarget.open), redraw())}>
        <summary>
          <strong>{row.name}</strong>
          <span class="gist">{gist === "{}" ? "" : gist.slice(0, 200)}</span>
          <span class="status" data-status={state}>
            {state}
          </span>
        </summary>
        {row.expanded && <CallInput name={row.name} input={row.input} />}
        {row.expanded && output !== undefined && <CallOutput text={readable(output)} />}
      </details>
      {Array.from(new Set([...stored, ...row.children.keys()]), (session) => (
        <Subagent key={session} session={session} live={row.children.get(session)} done={row.result !== undefined} />
      ))}
    </div>
  )
}

const EndRow = ({ row: { turn, event, resumed }, info, fork }: RowProps<Extract<Row, { kind: "end" }>>) => {
  const { report, error } = event
  // Its remedy has been applied, so it no longer asks for anything.
  if (resumed && error)
    return (
      <div class="row retry">
        Turn {turn} was resumed after {error._tag}: {error.message}
      </div>
    )
  const cancelled = error?._tag === "TurnCancelled"
  return (
    <div class="row">
      {!cancelled && <Problem error={error} past />}
      <div class="end">
        <span>
          Turn {turn} {cancelled ? "cancelled" : error ? "stopped" : event.status}
          {report && ` · ${spent(report.steps, report.usage.inputTokens + report.usage.outputTokens, report.cost)}`}
        </span>
        {(cancelled || !error) && info?.parent === undefined && (
          <button class="quiet" onClick={() => fork(turn)} aria-label={`Fork after turn ${turn}`}>
            Fork
          </button>
        )}
      </div>
    </div>
  )
}

/** One row of the conversation. */
export const TranscriptRow = (props: RowProps): VNode | null => {
  const { row } = props
  switch (row.kind) {
    case "prompt":
      return (
        <div class="row prompt" title={row.title}>
          {row.input.map((part) => (
            <Part part={part} />
          ))}
        </div>
      )
    case "reply":
      return row.ended && !row.text && !row.reasoning ? null : (
        <div class="row reply" aria-busy={!row.ended && !row.cut}>
          {row.reasoning && (
            <details class="muted">
              <summary>Reasoning</summary>
              <div class="plain">{row.reasoning}</div>
            </details>
          )}
          <Markdown text={row.text} />
          {row.ended?.citations && (
            <ol class="muted" aria-label="Sources">
              {distinctSources(row.ended.citations).map(({ url = "", title, quote }) => (
                <li>{linked(url, title ?? quote ?? url)}</li>
              ))}
            </ol>
          )}
          {row.cut && <p class="muted">This reply was cut short, and is not kept.</p>}
        </div>
      )
    case "call":
      return <CallRow {...props} row={row} />
    case "retry":
      return (
        <div class="row retry">
          Step {row.step} is retried after {count(Math.round(row.delayMs))} ms. {row.error._tag}: {row.error.message}
        </div>
      )
    case "note":
      return <div class="row muted plain">{row.text}</div>
    case "end":
      return <EndRow {...props} row={row} />
  }
}

const StepRow = ({ row: { step, ended, cut }, transcript }: RowProps<Reply>) => {
  const share = (tokens = 0) => ({ width: `${(100 * tokens) / transcript.peakTokens}%` })
  const usage = ended?.usage
  return (
    <div class="row step">
      <strong>Step {step}</strong>
      <span class="gist">{ended?.model ?? (cut ? "cut short" : "replying…")}</span>
      <span class="bar" aria-hidden>
        <span style={share(usage?.inputTokens)} />
        <span style={share(usage?.outputTokens)} />
      </span>
      <span
        class="figure"
        title={usage && `${count(usage.cachedTokens)} cached, ${count(usage.reasoningTokens)} reasoning`}
      >
        {usage && `${count(usage.inputTokens)} in · ${count(usage.outputTokens)} out`}
      </span>
      <span class="figure">{ended && dollars(ended.cost)}</span>
    </div>
  )
}

/** One row of the timeline, which has what each step used in place of what it said. */
export const TimelineRow = (props: RowProps): VNode => {
  const { row } = props
  if (row.kind === "reply") return <StepRow {...props} row={row} />
  if (row.kind !== "prompt") return <TranscriptRow {...props} />
  return (
    <div class="row turn">
      <strong>{row.title}</strong>
      <span class="gist">{textOf(row.input).slice(0, 200)}</span>
    </div>
  )
}
