import * as HttpApiBuilder from "@effect/platform/HttpApiBuilder"
import type * as HttpApiGroup from "@effect/platform/HttpApiGroup"
import * as HttpServerResponse from "@effect/platform/HttpServerResponse"
import * as Effect from "effect/Effect"
import type * as Layer from "effect/Layer"
import type * as Scope from "effect/Scope"
import * as Batches from "../../domain/Batches.js"
import { encode, InvalidInput, type SurefootError } from "../../domain/Errors.js"
import type { HistoryMessage } from "../../agent/input.js"
import * as Session from "../../run/Session.js"
import { archiveOf } from "../../run/session/transfer.js"
import { Store } from "../../services/Store.js"
import type { api } from "../Api.js"
import type { Actor, AuthenticatorService } from "../Authenticator.js"
import * as AgUi from "../frontEnds/AgUi.js"
import * as AiSdk from "../frontEnds/AiSdk.js"
import { converse, type Exchange } from "../frontEnds/Thread.js"
import type { Host } from "../Host.js"
import * as Body from "./bodies.js"
import {
  type AccessOptions,
  authenticate,
  bodyReader,
  checkOrigin,
  failure,
  json,
  type Request,
  type Response
} from "./exchange.js"
import { readiness } from "./readiness.js"
import { eventStream, frame } from "./sse.js"

const done = HttpServerResponse.empty()

const flag = (text: string | undefined) => (text === "true" ? true : text === "false" ? false : text)

type Answer = Effect.Effect<Response, SurefootError, Store | Scope.Scope>

export interface Wiring {
  readonly host: Host
  readonly authenticator: AuthenticatorService
  readonly access: AccessOptions
  readonly maxBodyBytes: number
}

/** Implements the routes. All but the probes are `guarded`, and each that names a session is `owned`. */
export const routes = (
  mounted: typeof api,
  { host, authenticator, access, maxBodyBytes }: Wiring
): Layer.Layer<HttpApiGroup.ApiGroup<"surefoot", "surefoot">, never, Store> => {
  const ready = readiness(host.turns.accepting)
  const reader = bodyReader(maxBodyBytes)
  const read = {
    prompt: reader(Body.Prompt),
    resume: reader(Body.Resume),
    steer: reader(Body.Steer),
    signal: reader(Body.Signal),
    reconcile: reader(Body.Reconcile),
    fork: reader(Body.Fork)
  }

  const guarded =
    <Given extends { readonly request: Request }>(answer: (actor: Actor, given: Given) => Answer) =>
    (given: Given) =>
      Effect.mapError(checkOrigin(given.request, access), failure).pipe(
        Effect.zipRight(authenticate(given.request, authenticator)),
        Effect.flatMap((actor) => Effect.mapError(answer(actor, given), failure)),
        Effect.merge
      )

  const owned = (answer: (session: string, request: Request) => Answer) =>
    guarded((actor, { path, request }: { readonly path: { readonly session: string }; readonly request: Request }) =>
      Effect.zipRight(host.authorize(actor, path.session), answer(path.session, request))
    )

  const frontEnd = <A>(
    readBody: (request: Request) => Effect.Effect<A, InvalidInput, Scope.Scope>,
    exchangeOf: (body: A) => Effect.Effect<Exchange, InvalidInput>
  ) =>
    guarded((actor, { path, request }: { readonly path: { readonly agent: string }; readonly request: Request }) =>
      Effect.flatMap(Effect.flatMap(readBody(request), exchangeOf), (exchange) =>
        Effect.map(converse(host, actor, path.agent, exchange), (frames) =>
          eventStream((write) => Batches.drain(frames, write), exchange.headers)
        )
      )
    )

  return HttpApiBuilder.group(mounted, "surefoot", (handlers) =>
    handlers
      .handleRaw("health", () =>
        Effect.match(host.turns.accepting, { onSuccess: () => json({ status: "ok" }), onFailure: failure })
      )
      .handleRaw("ready", () => ready)
      .handleRaw(
        "agents",
        guarded(() => Effect.succeed(json(host.manifests)))
      )
      .handleRaw("agUi", frontEnd(reader(AgUi.Body), AgUi.exchangeOf))
      .handleRaw("aiSdk", frontEnd(reader(AiSdk.Body), AiSdk.exchangeOf))
      .handleRaw("prompt", (given) =>
        guarded((actor) =>
          Effect.flatMap(
            read.prompt(given.request),
            ({ agent, input, deadlineMs: deadline, history, key, ...rest }) => {
              // The run checks a history's shape itself.
              const options = {
                ...rest,
                deadline,
                key: given.headers["idempotency-key"] ?? key,
                history: history as ReadonlyArray<HistoryMessage> | undefined
              }
              return Effect.map(host.prompt(actor, agent, input, options), (started) => json(started, 202))
            }
          )
        )(given)
      )
      .handleRaw("resume", (given) =>
        guarded((actor) =>
          Effect.flatMap(
            Effect.zipRight(host.authorize(actor, given.path.session), read.resume(given.request)),
            ({ agent, deadlineMs: deadline, ...rest }) =>
              Effect.map(host.resume(actor, agent, given.path.session, { ...rest, deadline }), (started) =>
                json(started, 202)
              )
          )
        )(given)
      )
      .handleRaw("events", (given) =>
        guarded((actor) =>
          Effect.gen(function* () {
            const { after = "0.0", until = "never" } = given.urlParams
            if (until !== "now" && until !== "end" && until !== "never") {
              return yield* new InvalidInput({ reason: "options", message: "until must be now, end or never." })
            }
            const events = yield* host.follow(actor, given.path.session, given.headers["last-event-id"] ?? after, until)
            const store = yield* Store
            return eventStream((write) =>
              Batches.drain(events, (batch) => write(batch.map(({ id, event }) => frame(event, id)))).pipe(
                Effect.catchAll((error) => write([`event: failure\n${frame(encode(error))}`])),
                Effect.provideService(Store, store)
              )
            )
          })
        )(given)
      )
      .handleRaw("list", (given) =>
        guarded((actor) => {
          const { needsPerson, due, limit, owner, ...rest } = given.urlParams
          const options = {
            ...rest,
            needsPerson: flag(needsPerson),
            due: flag(due),
            limit: limit && Number(limit),
            owner: actor.operator ? owner : actor.id
          }
          // Session.list checks its options itself.
          return Effect.map(Session.list(options as Session.ListOptions), json)
        })(given)
      )
      .handleRaw(
        "get",
        owned((session) => Effect.map(Session.get(session), json))
      )
      .handleRaw(
        "remove",
        owned((session) => Effect.as(Effect.zipRight(Session.remove(session), host.forget(session)), done))
      )
      .handleRaw(
        "cancel",
        owned((session) => Effect.as(Session.cancel(session), done))
      )
      .handleRaw(
        "steer",
        owned((session, request) =>
          Effect.flatMap(read.steer(request), ({ input }) => Effect.as(Session.steer(session, input), done))
        )
      )
      .handleRaw(
        "signal",
        owned((session, request) =>
          Effect.flatMap(read.signal(request), ({ name, payload }) =>
            Effect.as(Session.signal(session, name, payload), done)
          )
        )
      )
      .handleRaw(
        "reconcile",
        owned((session, request) =>
          Effect.flatMap(read.reconcile(request), ({ call, ...outcome }) =>
            Effect.as(Session.reconcile(session, call, outcome), done)
          )
        )
      )
      .handleRaw(
        "fork",
        owned((session, request) =>
          Effect.flatMap(read.fork(request), (options) =>
            Effect.map(Session.fork(session, options), (copy) => json({ session: copy }))
          )
        )
      )
      .handleRaw(
        "export",
        owned((session) =>
          Effect.map(archiveOf(session), (text) =>
            HttpServerResponse.text(text, {
              contentType: "application/x-ndjson",
              headers: { "cache-control": "no-store" }
            })
          )
        )
      )
  )
}
