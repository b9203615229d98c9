import * as HttpApiBuilder from "@effect/platform/HttpApiBuilder"
import type * as HttpApiGroup from "@effect/platform/HttpApiGroup"
import * as HttpServerResponse from "@effect/platform/HttpServerResponse"
import * as Effect from "effect/Effect"
import type * as Layer from "effect/Layer"
import * as Batches from "../../domain/Batches.js"
import { encode, InvalidInput } from "../../domain/Errors.js"
import type { HistoryMessage } from "../../agent/input.js"
import * as Session from "../../run/Session.js"
import { archiveOf } from "../../run/session/transfer.js"
import { Store } from "../../services/Store.js"
import type { api } from "../Api.js"
import type { AuthenticatorService } from "../Authenticator.js"
import * as AgUi from "../frontEnds/AgUi.js"
import * as AiSdk from "../frontEnds/AiSdk.js"
import { converse, type Exchange } from "../frontEnds/Thread.js"
import type { Host } from "../Host.js"
import { type AccessOptions, json } from "./exchange.js"
import { CurrentActor, makeGuard } from "./guard.js"
import { mount, privateApi } from "./mount.js"
import { readiness } from "./readiness.js"
import { eventStream, frame } from "./sse.js"

const noContent = HttpServerResponse.empty()

const flag = (text: string | undefined) => (text === "true" ? true : text === "false" ? false : text)

const download = (archive: string) =>
  HttpServerResponse.text(archive, { contentType: "application/x-ndjson", headers: { "cache-control": "no-store" } })

/** What each route does, once `guard.ts` has let the request in. */
const handlers = (host: Host) => {
  const ready = readiness(host.turns.accepting)

  const frontEnd = (agent: string, exchange: Exchange) =>
    Effect.gen(function* () {
      const frames = yield* converse(host, yield* CurrentActor, agent, exchange)
      return eventStream((write) => Batches.drain(frames, write), exchange.headers)
    })

  return HttpApiBuilder.group(privateApi, "surefoot", (routes) =>
    routes
      .handle("health", () => Effect.as(host.turns.accepting, json({ status: "ok" })))
      .handle("ready", () => ready)
      .handle("agents", () => Effect.succeed(json(host.manifests)))
      .handle("agUi", ({ path, payload }) =>
        Effect.flatMap(AgUi.exchangeOf(payload), (exchange) => frontEnd(path.agent, exchange))
      )
      .handle("aiSdk", ({ path, payload }) =>
        Effect.flatMap(AiSdk.exchangeOf(payload), (exchange) => frontEnd(path.agent, exchange))
      )
      .handle("prompt", ({ headers, payload: { agent, input, deadlineMs, history, key, ...rest } }) =>
        Effect.gen(function* () {
          const options = {
            ...rest,
            deadline: deadlineMs,
            key: headers["idempotency-key"] ?? key,
            // The run checks a history's shape itself.
            history: history as ReadonlyArray<HistoryMessage> | undefined
          }
          return json(yield* host.prompt(yield* CurrentActor, agent, input, options), 202)
        })
      )
      .handle("resume", ({ path, payload: { agent, deadlineMs, ...rest } }) =>
        Effect.gen(function* () {
          const options = { ...rest, deadline: deadlineMs }
          return json(yield* host.resume(yield* CurrentActor, agent, path.session, options), 202)
        })
      )
      .handle("events", ({ headers, path, urlParams: { after = "0.0", until = "never" } }) =>
        Effect.gen(function* () {
          if (until !== "now" && until !== "end" && until !== "never") {
            return yield* new InvalidInput({ reason: "options", message: "until must be now, end or never." })
          }
          const events = yield* host.follow(yield* CurrentActor, path.session, headers["last-event-id"] ?? after, until)
          const store = yield* Store
          return eventStream((write) =>
            Batches.drain(events, (batch) => write(batch.map(({ id, event }) => frame(event, id)))).pipe(
              Effect.catchAll((error) => write([`event: failure\n${frame(encode(error))}`])),
              Effect.provideService(Store, store)
            )
          )
        })
      )
      .handle("list", ({ urlParams: { needsPerson, due, limit, owner, ...rest } }) =>
        Effect.gen(function* () {
          const actor = yield* CurrentActor
          const options = {
            ...rest,
            needsPerson: flag(needsPerson),
            due: flag(due),
            limit: limit && Number(limit),
            owner: actor.operator ? owner : actor.id
          }
          // Session.list checks its options itself.
          return json(yield* Session.list(options as Session.ListOptions))
        })
      )
      .handle("get", ({ path }) => Effect.map(Session.get(path.session), json))
      .handle("remove", ({ path }) =>
        Session.remove(path.session).pipe(Effect.zipRight(host.forget(path.session)), Effect.as(noContent))
      )
      .handle("cancel", ({ path }) => Effect.as(Session.cancel(path.session), noContent))
      .handle("steer", ({ path, payload }) => Effect.as(Session.steer(path.session, payload.input), noContent))
      .handle("signal", ({ path, payload: { name, payload } }) =>
        Effect.as(Session.signal(path.session, name, payload), noContent)
      )
      .handle("reconcile", ({ path, payload: { call, ...outcome } }) =>
        Effect.as(Session.reconcile(path.session, call, outcome), noContent)
      )
      .handle("fork", ({ path, payload }) =>
        Effect.map(Session.fork(path.session, payload), (session) => json({ session }))
      )
      .handle("export", ({ path }) => Effect.map(archiveOf(path.session), download))
  )
}

export interface Wiring {
  readonly host: Host
  readonly authenticator: AuthenticatorService
  readonly access: AccessOptions
  readonly maxBodyBytes: number
}

/** Implements the routes in `mounted`, each behind the guard. */
export const routes = (
  mounted: typeof api,
  { host, authenticator, access, maxBodyBytes }: Wiring
): Layer.Layer<HttpApiGroup.ApiGroup<"surefoot", "surefoot">, never, Store> =>
  mount(mounted, handlers(host), makeGuard(host, authenticator, access), maxBodyBytes)
