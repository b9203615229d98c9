import type * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import type * as Scope from "effect/Scope"
import type * as Stream from "effect/Stream"
import {
  ActorForbidden,
  type InvalidAgent,
  type InvalidConfig,
  InvalidInput,
  NoSuchSession,
  ServerUnavailable,
  type StoreUnavailable,
  type SurefootError
} from "../domain/Errors.js"
import { countSetting, durationSetting } from "../domain/Settings.js"
import type { Listed } from "../domain/Stored.js"
import { excerpt } from "../domain/Text.js"
import type * as Agent from "../agent/Agent.js"
import { compile, type Manifest } from "../agent/compile.js"
import type { Input } from "../agent/input.js"
import { type PromptOptions, promptStart, type ResumeOptions, resumeStart } from "../run/options.js"
import { byMemberName } from "../run/hosted.js"
import { agentOf, listingOf } from "../host/sessions.js"
import { Store } from "../services/Store.js"
import type { Actor } from "./Authenticator.js"
import type { Started } from "./http/bodies.js"
import type { Until } from "./live/feed.js"
import { parsePosition } from "./live/Position.js"
import type { Numbered } from "./live/RunLog.js"
import type { Turns } from "./live/Turns.js"
import { alone, type Placed, Placement } from "./Placement.js"

export interface HostOptions {
  /** The most turns that clients may have running. Default 2,000. */
  readonly maxTurns?: number | undefined
  /** The most open event streams. Default 10,000. */
  readonly maxSubscribers?: number | undefined
  /** How long running turns get to end when the server stops. Default 25 seconds. */
  readonly drain?: Duration.DurationInput | undefined
  /** `false` leaves crashed and due sessions alone. */
  readonly wake?: boolean | undefined
}

/** The HTTP server's agents, turns and events. The routes and the front ends' protocols act through it, for an actor. */
export interface Host {
  readonly manifests: ReadonlyArray<Manifest>
  readonly turns: Turns
  readonly forget: Placed["forget"]
  /** Gives the session's listing, if the actor may use it. */
  readonly authorize: (
    actor: Actor,
    session: string
  ) => Effect.Effect<Listed, NoSuchSession | ActorForbidden | StoreUnavailable>
  readonly prompt: (
    actor: Actor,
    agent: string | undefined,
    input: Input,
    options: PromptOptions
  ) => Effect.Effect<Started, SurefootError>
  readonly resume: (
    actor: Actor,
    agent: string | undefined,
    session: string,
    options: ResumeOptions
  ) => Effect.Effect<Started, SurefootError>
  /** Counts against `maxSubscribers` until the scope closes. The stream ends when the server has drained. */
  readonly follow: (
    actor: Actor,
    session: string,
    after: string,
    until: Until
  ) => Effect.Effect<Stream.Stream<Numbered, SurefootError, Store>, SurefootError, Scope.Scope>
}

/** The caller's own signature asks for the services that these agents' runs need. */
export const makeHost = (
  agents: ReadonlyArray<Agent.Any>,
  options: HostOptions
): Effect.Effect<Host, InvalidAgent | InvalidConfig, Store | Scope.Scope> =>
  Effect.gen(function* () {
    const store = yield* Store
    const maxSubscribers = yield* countSetting("maxSubscribers", options.maxSubscribers ?? 10_000)
    const manifests = (yield* Effect.forEach(agents, compile)).map(({ manifest }) => manifest)
    const byName = yield* byMemberName(agents)

    const place = Option.getOrElse(yield* Effect.serviceOption(Placement), () => alone)
    const { turns, events, forget } = yield* place({
      agents,
      maxTurns: yield* countSetting("maxTurns", options.maxTurns ?? 2000),
      drainMs: yield* durationSetting("drain", options.drain ?? 25_000),
      wake: options.wake !== false
    })
    yield* Effect.addFinalizer(() => turns.drain)

    /** A client may name another agent than the session's own, which is how it follows a handoff. */
    const agentFor = (given: string | undefined, listed: Listed | undefined) => {
      if (given === undefined && listed !== undefined) return agentOf(agents, listed)
      const name = given ?? (agents.length === 1 ? manifests[0]?.name : undefined) ?? ""
      return Effect.mapError(Effect.fromNullable(byName.get(name)), () => {
        const message = `The server has no agent ${JSON.stringify(excerpt(name, 100))}. It has: ${[...byName.keys()].join(", ") || "none"}.`
        return new InvalidInput({ reason: "options", message })
      })
    }

    const authorize: Host["authorize"] = (actor, session) =>
      Effect.gen(function* () {
        const listed = yield* Effect.provideService(listingOf(session), Store, store)
        if (listed === undefined)
          return yield* new NoSuchSession({ session, message: `There is no session ${session}.` })
        if (actor.operator || listed.owner === actor.id) return listed
        return yield* new ActorForbidden({ actor: actor.id, message: `Session ${session} is not ${actor.id}'s.` })
      })

    let subscribers = 0
    const subscribe = Effect.acquireRelease(
      Effect.suspend(() =>
        subscribers < maxSubscribers
          ? Effect.succeed(subscribers++)
          : new ServerUnavailable({
              reason: "busy",
              message: `The server has its limit of ${maxSubscribers} subscribers.`
            })
      ),
      () => Effect.sync(() => subscribers--)
    )

    return {
      manifests,
      turns,
      forget,
      authorize,
      prompt: (actor, name, input, given) =>
        Effect.gen(function* () {
          const { session } = given
          const existing =
            session === undefined
              ? undefined
              : yield* Effect.catchTag(authorize(actor, session), "NoSuchSession", () => Effect.succeed(undefined))
          const agent = yield* agentFor(name, existing)
          // The run checks the owner again under its lease, so a session that is made meanwhile is refused too.
          const owner = existing === undefined ? actor.id : existing.owner
          return yield* turns.start(agent, yield* promptStart(agent, input, { ...given, owner }))
        }),
      resume: (actor, name, session, given) =>
        Effect.gen(function* () {
          const listed = yield* authorize(actor, session)
          return yield* turns.start(yield* agentFor(name, listed), yield* resumeStart(session, given))
        }),
      follow: (actor, session, after, until) =>
        Effect.gen(function* () {
          yield* authorize(actor, session)
          const position = parsePosition(after)
          if (position === undefined)
            return yield* new InvalidInput({
              reason: "options",
              message: "The event id is not one that this server gave."
            })
          yield* subscribe
          return events(session, position, until)
        })
    }
  })
