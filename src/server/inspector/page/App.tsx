import * as Effect from "effect/Effect"
import type { VNode } from "preact"
import { useEffect, useMemo, useState } from "preact/hooks"
import type { EncodedError } from "../../../domain/Errors.js"
import type { ListOptions } from "../../../run/Session.js"
import { type Address, linkTo, useAddress } from "./address.js"
import { Composer } from "./Composer.js"
import { Inbox, waitingSessions } from "./Inbox.js"
import { onKey } from "./keys.js"
import { Problem } from "./Problem.js"
import { connect, Link, useQuery } from "./Remote.js"
import { listingOf, Sessions } from "./Sessions.js"
import { SessionView } from "./SessionView.js"

type SetToken = (token: string) => void

const SignIn = ({ setToken, error }: { readonly setToken: SetToken; readonly error?: EncodedError }) => {
  const [token, setText] = useState("")
  return (
    <form class="sign-in" onSubmit={(event) => (event.preventDefault(), setToken(token.trim()))}>
      <h1>Surefoot</h1>
      <p>Open the link that the server printed when it started, or give its token here.</p>
      <Problem error={error} />
      <div class="controls">
        <input
          type="password"
          aria-label="Token"
          placeholder="Token"
          required
          autoFocus
          value={token}
          onInput={(event) => setText(event.currentTarget.value)}
        />
        <button class="primary">Open</button>
      </div>
    </form>
  )
}

const NewSession = ({ agents }: { readonly agents: ReadonlyArray<string> }) => {
  const [chosen, choose] = useState<string>()
  const agent = chosen ?? agents[0]
  useEffect(() => document.getElementById("message")?.focus(), [])
  return (
    <>
      <header>
        <h1>New session</h1>
      </header>
      <div class="scroller">
        <p class="empty">Send a message to start a session. Its turn goes on if you close this page.</p>
      </div>
      <Composer
        verb="Send"
        placeholder={`Message ${agent ?? ""}`}
        send={(remote, text) =>
          Effect.map(remote.start(agent, text), ({ session }) => (location.hash = linkTo(session)))
        }
      >
        {agents.length > 1 && (
          <select aria-label="Agent to message" value={agent} onChange={(event) => choose(event.currentTarget.value)}>
            {agents.map((name) => (
              <option value={name}>{name}</option>
            ))}
          </select>
        )}
      </Composer>
    </>
  )
}

const Shell = ({ address, setToken }: { readonly address: Address; readonly setToken: SetToken }) => {
  const { session, inbox } = address
  const [filter, setFilter] = useState<ListOptions>({ limit: 200 })
  const list = useQuery((remote) => remote.session.list(filter), [filter], true)
  const waiting = useQuery(waitingSessions, [], true).value
  const agents = useQuery((remote) => remote.agents, [list.error?._tag]).value?.map(({ name }) => name)
  const [listOpen, setListOpen] = useState(false)
  const waits = waiting?.length ?? 0
  useEffect(() => setListOpen(false), [address])
  useEffect(() => void (document.title = waits > 0 ? `(${waits}) Surefoot` : "Surefoot"), [waits])

  if (list.error?._tag === "ActorForbidden") return <SignIn setToken={setToken} error={list.error} />
  const listed = [...(list.value?.items ?? []), ...(waiting ?? [])].find((item) => item.session === session)
  const isAway = list.error?._tag === "ServerUnavailable"
  return (
    <div
      class="shell"
      data-list={listOpen}
      onClick={({ target }) => target instanceof Element && target.closest("a") && setListOpen(false)}
    >
      <button class="skip" onClick={() => document.querySelector("main")?.focus()}>
        Skip the list
      </button>
      <nav class="top" aria-label="Pages">
        <strong>Surefoot</strong>
        <button class="quiet" aria-expanded={listOpen} onClick={() => setListOpen(!listOpen)}>
          Sessions
        </button>
        <a href="#inbox" data-key="i" aria-current={inbox ? "page" : undefined}>
          Inbox {waits > 0 && <span class="badge">{waits}</span>}
        </a>
        <a href="#" data-key="n" aria-current={!inbox && session === undefined ? "page" : undefined}>
          New
        </a>
      </nav>
      <aside>
        <Sessions page={list.value} agents={agents ?? []} current={session} filter={filter} setFilter={setFilter} />
      </aside>
      <main tabIndex={-1}>
        {isAway ? (
          <p class="away" role="alert">
            The server cannot be reached. Trying again…
          </p>
        ) : (
          <Problem error={list.error} />
        )}
        {inbox ? (
          <Inbox items={waiting} />
        ) : session === undefined && agents?.length === 0 ? (
          <p class="empty">This server has no agent, so no turn can run here. Choose a session to read it.</p>
        ) : session === undefined ? (
          agents && <NewSession agents={agents} />
        ) : (
          <SessionView key={session} session={session} listed={listed && listingOf(listed)} />
        )}
      </main>
    </div>
  )
}

export const App = (): VNode => {
  const [address, setToken] = useAddress()
  const { token } = address
  const [refreshes, setRefreshes] = useState(0)
  const remote = useMemo(() => connect(token ?? ""), [token])
  const link = useMemo(
    () => ({ remote, refreshes, refresh: () => setRefreshes((count) => count + 1) }),
    [remote, refreshes]
  )
  useEffect(() => {
    addEventListener("keydown", onKey)
    return () => removeEventListener("keydown", onKey)
  }, [])
  return token === undefined ? (
    <SignIn setToken={setToken} />
  ) : (
    <Link.Provider value={link}>
      <Shell key={token} address={address} setToken={setToken} />
    </Link.Provider>
  )
}
