import * as Effect from "effect/Effect"
import * as FiberId from "effect/FiberId"
import * as Redacted from "effect/Redacted"
import { createContext } from "preact"
import { useContext, useEffect, useRef, useState } from "preact/hooks"
import { type EncodedError, encode, type SurefootError } from "../../../domain/Errors.js"
import type { Answer } from "../../../domain/Request.js"
import * as Client from "../../Client.js"
import { sendFor, sessionPath } from "../../client/Connection.js"
import { Started } from "../../http/bodies.js"
import { beginSettling } from "./settling.js"

export type Work<A = unknown> = Effect.Effect<A, SurefootError>

/** The server. `start` and `resume` return once the turn has begun, since the page follows its events anyway. */
export interface Remote extends Pick<Client.ClientService, "agents" | "session"> {
  readonly start: (agent: string | undefined, input: string, session?: string) => Work<Started>
  readonly resume: (session: string, answers?: Readonly<Record<string, Answer>>) => Work
}

export const connect = (token: string): Remote => {
  const options = { url: new URL(".", location.href).href, token: Redacted.make(token) }
  const post = (path: string, body: object) => sendFor(options, { method: "POST", path, body }, Started)
  return {
    ...Client.make({ ...options, reconnectFor: "365 days" }),
    start: (agent, input, session) => post("/turns", { agent, input, session }),
    resume: (session, answers) =>
      Effect.catchTag(post(sessionPath(session, "/resume"), { answers }), "Suspended", () => Effect.void)
  }
}

/** The server, and a way to have every query asked again. */
export const Link = createContext({ remote: connect(""), refreshes: 0, refresh: () => {} })

export interface Query<A> {
  readonly value?: A | undefined
  readonly error?: EncodedError | undefined
}

/** Runs an effect until the component goes or `inputs` change. */
export const useFiber = (work: (remote: Remote) => Effect.Effect<unknown>, inputs: ReadonlyArray<unknown>): void => {
  const { remote } = useContext(Link)
  useEffect(() => {
    const fiber = Effect.runFork(work(remote))
    return () => fiber.unsafeInterruptAsFork(FiberId.none)
  }, [remote, ...inputs])
}

const pollMillis = 2000

/** Asks until the server answers, or with `poll` for ever. The last value stays while the server is away. */
export const useQuery = <A>(
  ask: (remote: Remote) => Work<A>,
  inputs: ReadonlyArray<unknown>,
  poll = false
): Query<A> => {
  const [query, setQuery] = useState<Query<A>>({})
  const { refreshes } = useContext(Link)
  useFiber(
    (remote) =>
      Effect.gen(function* () {
        while (true) {
          const again = yield* Effect.match(ask(remote), {
            onSuccess: (value) => (setQuery({ value }), poll),
            onFailure: (error) => (setQuery(({ value }) => ({ value, error: encode(error) })), poll || error.retryable)
          })
          if (!again) return
          yield* Effect.sleep(pollMillis)
        }
      }),
    [refreshes, poll, ...inputs]
  )
  return query
}

export interface Action {
  readonly busy: boolean
  readonly error: EncodedError | undefined
  readonly run: <A>(work: (remote: Remote) => Work<A>, then?: (value: A) => void) => void
}

/** Something that a person does. While it is under way, a second press does nothing. */
export const useAction = (): Action => {
  const { remote, refresh } = useContext(Link)
  const [error, setError] = useState<EncodedError>()
  const [busy, setBusy] = useState(false)
  // State lags behind two presses in one frame.
  const underWay = useRef(false)
  const run: Action["run"] = (work, then) => {
    if (underWay.current) return
    setBusy((underWay.current = true))
    setError(undefined)
    const endSettling = beginSettling()
    work(remote).pipe(
      Effect.match({ onSuccess: (value) => then?.(value), onFailure: (error) => setError(encode(error)) }),
      Effect.ensuring(Effect.sync(() => (setBusy((underWay.current = false)), refresh(), endSettling()))),
      Effect.runFork
    )
  }
  return { busy, error, run }
}
