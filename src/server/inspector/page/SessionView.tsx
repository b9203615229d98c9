import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import type { VNode } from "preact"
import { useContext, useEffect, useMemo, useReducer, useState } from "preact/hooks"
import { type EncodedError, encode } from "../../../domain/Errors.js"
import { linkTo } from "./address.js"
import { Composer } from "./Composer.js"
import { spent } from "./format.js"
import { Problem } from "./Problem.js"
import { Link, useAction, useFiber, useQuery } from "./Remote.js"
import { TimelineRow, TranscriptRow } from "./Rows.js"
import { Scroller } from "./Scroller.js"
import { listingOf, statusOf } from "./Sessions.js"
import { Transcript } from "./Transcript.js"
import { Waiting } from "./Waiting.js"

/** Follows a session from its start. However fast events come, the page is drawn once a frame. */
const useTranscript = (session: string) => {
  const transcript = useMemo(() => new Transcript(), [])
  const [, redraw] = useReducer<number, void>((draws) => draws + 1, 0)
  const [error, setError] = useState<EncodedError>()
  useFiber((remote) => {
    let after: string | undefined
    let frame: number | undefined
    return Stream.runForEachChunk(
      Stream.suspend(() => remote.session.events(session, { after })),
      (events) =>
        Effect.sync(() => {
          for (const event of events) {
            transcript.add(event)
            after = event.cursor
          }
          frame ??= requestAnimationFrame(() => ((frame = undefined), redraw()))
        })
    ).pipe(
      Effect.tapError((error) => (error.retryable ? Effect.sleep(2000) : Effect.void)),
      Effect.retry({ while: (error) => error.retryable }),
      Effect.catchAll((error) => Effect.sync(() => setError(encode(error))))
    )
  }, [])
  return { transcript, error }
}

/** One session. A crash tells no event, so `listed` is the status that the lists last gave it. */
export const SessionView = (props: { readonly session: string; readonly listed: string | undefined }): VNode => {
  const { session, listed } = props
  const { transcript, error } = useTranscript(session)
  const query = useQuery((remote) => remote.session.get(session), [transcript.milestones, listed])
  const [timeline, setTimeline] = useState(false)
  const action = useAction()
  const info = query.value
  const { refresh } = useContext(Link)
  // The list and the inbox would otherwise lag behind this view until they are next read.
  useEffect(() => void (info && listed !== listingOf(info) && refresh()), [info && listingOf(info)])
  const isRoot = info !== undefined && info.parent === undefined
  const isOpen = info?.status === "running" || info?.status === "suspended"
  const isStopped = info?.status === "crashed" || info?.status === "failed"
  const fork = (turn: number) =>
    action.run(
      (remote) => remote.session.fork(session, { turn }),
      (copy) => (location.hash = linkTo(copy))
    )
  const View = timeline ? TimelineRow : TranscriptRow
  // The session's own totals have its subagents' too, and the transcript's have the steps since those were read.
  const tokens = Math.max(transcript.tokens, info ? info.usage.inputTokens + info.usage.outputTokens : 0)
  const cost = transcript.cost === null || info?.cost === null ? null : Math.max(transcript.cost, info?.cost ?? 0)
  return (
    <>
      <header>
        <div class="heading">
          <h1>{info?.title || session}</h1>
          {info && (
            <p class="muted">
              <span class="status" role="status" data-status={statusOf(info)}>
                {statusOf(info)}
              </span>{" "}
              · {info.agent} · {spent(transcript.steps, tokens, cost)}
            </p>
          )}
        </div>
        <div class="controls">
          {isRoot && isStopped && info.inDoubt.length === 0 && (
            <button disabled={action.busy} onClick={() => action.run((remote) => remote.resume(session))}>
              Resume
            </button>
          )}
          {isRoot && (isOpen || isStopped) && (
            <button
              class="danger"
              disabled={action.busy}
              onClick={() => action.run((remote) => remote.session.cancel(session))}
            >
              Cancel turn
            </button>
          )}
          <div class="switch">
            <button aria-pressed={!timeline} onClick={() => setTimeline(false)} data-key={timeline ? "t" : undefined}>
              Transcript
            </button>
            <button aria-pressed={timeline} onClick={() => setTimeline(true)} data-key={timeline ? undefined : "t"}>
              Timeline
            </button>
          </div>
        </div>
      </header>
      <Problem error={action.error ?? error ?? (query.error?.retryable ? undefined : query.error)} />
      <Scroller
        key={timeline}
        label={timeline ? "Timeline" : "Transcript"}
        rows={transcript.rows}
        guess={timeline ? 36 : 44}
        show={(row) => <View row={row} info={info} transcript={transcript} fork={fork} />}
      >
        {isRoot && <Waiting info={info} />}
      </Scroller>
      {isRoot && (
        <Composer
          verb={isOpen ? "Steer" : "Send"}
          placeholder={isOpen ? "Add a message to this turn" : `Message ${info.agent}`}
          send={(remote, text) =>
            isOpen ? remote.session.steer(session, text) : remote.start(info.agent, text, session)
          }
        />
      )}
      {info?.parent !== undefined && (
        <p class="empty">
          This subagent is answered and cancelled through <a href={linkTo(info.parent)}>its parent</a>.
        </p>
      )}
    </>
  )
}
