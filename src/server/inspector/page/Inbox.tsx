import * as Effect from "effect/Effect"
import type { VNode } from "preact"
import type { Item } from "../../../run/Session.js"
import { linkTo } from "./address.js"
import { count, when } from "./format.js"
import { Problem } from "./Problem.js"
import { type Remote, useAction, useQuery, type Work } from "./Remote.js"
import { stopRepeatedClick, useSettling } from "./settling.js"
import { Waiting } from "./Waiting.js"

const maxShown = 25

/** The sessions that wait for a person, oldest first. A subagent's requests are answered on its root. */
export const waitingSessions = ({ session }: Remote): Work<ReadonlyArray<Item>> =>
  Effect.map(
    // A crashed session's calls may be in doubt before any resume has found them so.
    Effect.all([
      session.list({ needsPerson: true, limit: 1000 }),
      session.list({ status: "crashed", needsPerson: false, limit: 1000 })
    ]),
    (pages) =>
      [...new Map(pages.flatMap(({ items }) => items.map((item) => [item.session, item] as const))).values()]
        .filter(({ parent }) => parent === undefined)
        .sort((a, b) => a.createdAt - b.createdAt)
  )

const Entry = ({ item }: { readonly item: Item }) => {
  const { session, title, agent, updatedAt, status } = item
  const { value: info, error } = useQuery((remote) => remote.session.get(session), [updatedAt, status])
  const action = useAction()
  const isSettling = useSettling()
  return (
    <section class="entry">
      <h2>
        <a href={linkTo(session)}>{title || session}</a>
        <span class="figure">
          {agent} · {when(updatedAt)}
        </span>
      </h2>
      {info && <Waiting info={info} />}
      {info && info.inDoubt.length + info.requests.length === 0 && ["crashed", "failed"].includes(info.status) && (
        <div class="controls" onClickCapture={stopRepeatedClick}>
          <span class="muted">Its turn has {info.status}.</span>
          <button disabled={isSettling} onClick={() => action.run((remote) => remote.resume(session))}>
            Resume
          </button>
        </div>
      )}
      <Problem error={action.error ?? error} />
    </section>
  )
}

export const Inbox = ({ items }: { readonly items: ReadonlyArray<Item> | undefined }): VNode => (
  <>
    <header>
      <h1>Inbox</h1>
    </header>
    <div class="scroller">
      <div class="column">
        {items?.slice(0, maxShown).map((item) => (
          <Entry key={item.session} item={item} />
        ))}
        {items?.length === 0 && <p class="empty">Nothing waits for you.</p>}
        {items && items.length > maxShown && (
          <p class="empty">Behind these: {count(items.length - maxShown, "more session")}.</p>
        )}
      </div>
    </div>
  </>
)
