import type { VNode } from "preact"
import { useState } from "preact/hooks"
import type { Page } from "../../../domain/Stored.js"
import type { Item, ListOptions } from "../../../run/Session.js"
import { linkTo } from "./address.js"
import { when } from "./format.js"

const statuses = ["running", "suspended", "crashed", "failed", "completed", "cancelled"] as const

export const statusOf = (item: Item): string => (item.needsPerson ? "needs you" : item.status)

/** What a list shows of a session's state, in a form that can be compared. */
export const listingOf = (item: Item): string => `${item.status} ${item.needsPerson}`

interface Props {
  readonly page: Page<Item> | undefined
  readonly agents: ReadonlyArray<string>
  readonly current: string | undefined
  readonly filter: ListOptions
  readonly setFilter: (filter: ListOptions) => void
}

/** A page of sessions. The server filters by status and agent, and the page by text. */
export const Sessions = ({ page, agents, current, filter, setFilter }: Props): VNode => {
  const [search, setSearch] = useState("")
  const [subagents, setSubagents] = useState(false)
  const items = page?.items.filter(
    ({ title, session, parent }) =>
      (subagents || parent === undefined) && `${title}\n${session}`.toLowerCase().includes(search.trim().toLowerCase())
  )
  const names = new Set([...agents, ...(page?.items.map(({ agent }) => agent) ?? []), filter.agent ?? ""])
  const narrow = (change: ListOptions) => setFilter({ ...filter, ...change, cursor: undefined })
  return (
    <>
      <div class="filters" role="search">
        <input
          type="search"
          aria-label="Filter by title or id"
          placeholder="Filter by title or id"
          data-key="/"
          value={search}
          onInput={(event) => setSearch(event.currentTarget.value)}
        />
        <select
          aria-label="Status"
          value={filter.status ?? ""}
          onChange={({ currentTarget }) => narrow({ status: statuses.find((one) => one === currentTarget.value) })}
        >
          <option value="">Any status</option>
          {statuses.map((status) => (
            <option>{status}</option>
          ))}
        </select>
        <select
          aria-label="Agent"
          value={filter.agent ?? ""}
          onChange={({ currentTarget }) => narrow({ agent: currentTarget.value || undefined })}
        >
          <option value="">Any agent</option>
          {Array.from(
            names,
            (name) =>
              name && (
                <option key={name} value={name}>
                  {name}
                </option>
              )
          )}
        </select>
        <label class="muted">
          <input type="checkbox" checked={subagents} onChange={() => setSubagents(!subagents)} /> Show subagents
        </label>
      </div>
      <nav class="sessions" aria-label="Sessions">
        {items?.map((item) => (
          <a
            key={item.session}
            href={linkTo(item.session)}
            aria-current={item.session === current ? "page" : undefined}
          >
            <span class="title">{item.title || item.session}</span>
            <span class="status" data-status={statusOf(item)}>
              {statusOf(item)}
            </span>
            <span class="gist">
              {item.agent} · {when(item.updatedAt)}
            </span>
          </a>
        ))}
        {items?.length === 0 && <p class="empty">No sessions here.</p>}
        <div class="controls">
          {filter.cursor !== undefined && <button onClick={() => narrow({})}>Newest</button>}
          {page?.next !== undefined && (
            <button onClick={() => setFilter({ ...filter, cursor: page.next })}>Older</button>
          )}
        </div>
      </nav>
    </>
  )
}
