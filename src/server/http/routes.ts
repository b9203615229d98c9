import * as HttpApiBuilder from "@effect/platform/HttpApiBuilder"
import type * as HttpApiGroup from "@effect/platform/HttpApiGroup"
import * as HttpServerResponse from "@effect/platform/HttpServerResponse"
import * as Effect from "effect/Effect"
import type * as Layer from "effect/Layer"
import { randomUUID } from "node:crypto"
import * as Batches from "../../domain/Batches.js"
import { encode, InvalidInput } from "../../domain/Errors.js"
import type { HistoryMessage } from "../../agent/input.js"
import * as Session from "../../run/Session.js"
import { archiveOf } from "../../run/session/transfer.js"
import type { Store } from "../../services/Store.js"
import type { api } from "../Api.js"
import type { AuthenticatorService } from "../Authenticator.js"
import type { SessionAction } from "../Policy.js"
import * as AgUi from "../frontEnds/AgUi.js"
import * as AiSdk from "../frontEnds/AiSdk.js"
import { converse, type Exchange } from "../frontEnds/Thread.js"
import type { Host } from "../Host.js"
import { type AccessOptions, json } from "./exchange.js"
import { CurrentAccess, CurrentSession, makeGuard } from "./guard.js"
import { mount, privateApi } from "./mount.js"
import { readiness } from "./readiness.js"
import { eventStream, frame } from "./sse.js"

const noContent = HttpServerResponse.empty()

const flag = (text: string | undefined) => (text === "true" ? true : text === "false" ? false : text)

const download = (archive: string) =>
  HttpServerResponse.text(archive, { contentType: "application/x-ndjson", headers: { "cache-control": "no-store" } })

/** Does something to the session in the path, if the policy allows it. */
const act = <A, E>(
  action: SessionAction,
  work: (session: string, options: { readonly actor: string }) => Effect.Effect<A, E, Store>
) =>
  Effect.flatMap(CurrentSession, ({ access, permit, use }) =>
    Effect.zipRight(
      permit(action),
      use((session) => work(session, { actor: access.actor.id }))
    )
  )

/** What each route does, once `guard.ts` has let the request in. */
const handlers = (host: Host) => {
  const ready = readiness(host.turns.accepting)

  const frontEnd = (agent: string, exchange: Exchange) =>
    Effect.gen(function* () {
      const frames = yield* converse(host, yield* CurrentAccess, agent, exchange)
      return yield* eventStream((write) => Batches.drain(frames, write), exchange.headers)
    })

  return HttpApiBuilder.group(privateApi, "surefoot", (routes) =>
    routes
      .handle("health", () => Effect.as(host.turns.accepting, json({ status: "ok" })))
      .handle("ready", () => ready)
      .handle("agents", () => Effect.map(Effect.flatMap(CurrentAccess, host.manifests), json))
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
          return json(yield* host.prompt(yield* CurrentAccess, agent, input, options), 202)
        })
      )
      .handle("resume", ({ payload: { agent, deadlineMs, ...rest } }) =>
        Effect.gen(function* () {
          const options = { ...rest, deadline: deadlineMs }
          return json(yield* host.resume(yield* CurrentSession, agent, options), 202)
        })
      )
      .handle("events", ({ headers, urlParams: { after = "0.0", until = "never" } }) =>
        Effect.gen(function* () {
          if (until !== "now" && until !== "end" && until !== "never") {
            return yield* new InvalidInput({ reason: "options", message: "until must be now, end or never." })
          }
          const events = yield* host.follow(yield* CurrentSession, headers["last-event-id"] ?? after, until)
          const { view } = yield* CurrentAccess
          return yield* eventStream((write) =>
            Batches.drain(events, (batch) => write(batch.map(({ id, event }) => frame(event, id)))).pipe(
              Effect.catchAll((error) => write([`event: failure\n${frame(view.error(encode(error)))}`]))
            )
          )
        })
      )
      .handle("list", ({ urlParams: { needsPerson, due, limit, ...rest } }) => {
        const options = { ...rest, needsPerson: flag(needsPerson), due: flag(due), limit: limit && Number(limit) }
        // Session.list checks its options itself.
        return Effect.flatMap(CurrentAccess, (access) => Effect.map(access.list(options as Session.ListOptions), json))
      })
      .handle("spending", ({ urlParams: { by, ...rest } }) => {
        // Session.spending checks its options itself.
        const options = { ...rest, by: by?.split(",").filter(Boolean) } as Session.SpendingOptions
        return Effect.flatMap(CurrentAccess, (access) => Effect.map(access.spending(options), json))
      })
      .handle("get", () =>
        Effect.flatMap(CurrentSession, ({ access, use }) =>
          Effect.map(use(Session.get), (info) => json(access.view.info(info)))
        )
      )
      .handle("remove", () =>
        act({ action: "remove" }, (session) => Effect.zipRight(Session.remove(session), host.forget(session))).pipe(
          Effect.as(noContent)
        )
      )
      .handle("cancel", () => Effect.as(act({ action: "cancel" }, Session.cancel), noContent))
      .handle("steer", ({ payload: { input } }) =>
        act({ action: "steer", input }, (session) => Session.steer(session, input)).pipe(Effect.as(noContent))
      )
      .handle("signal", ({ payload: { name, payload = null } }) =>
        act({ action: "signal", name, payload }, (session, by) => Session.signal(session, name, payload, by)).pipe(
          Effect.as(noContent)
        )
      )
      .handle("revoke", ({ payload: { tool } }) =>
        act({ action: "revoke", tool }, (session, by) => Session.revoke(session, tool, by)).pipe(Effect.as(noContent))
      )
      .handle("reconcile", ({ payload: { call, ...outcome } }) =>
        Effect.flatMap(CurrentSession, (opened) => Effect.as(host.reconcile(opened, call, outcome), noContent))
      )
      .handle("fork", ({ payload: { turn, as: id = randomUUID() } }) =>
        Effect.flatMap(CurrentAccess, (access) =>
          act({ action: "fork" }, (session) =>
            Effect.flatMap(access.newId(id), (as) => Session.fork(session, { turn, as }))
          ).pipe(Effect.as(json({ session: id })))
        )
      )
      .handle("export", () =>
        Effect.map(
          act({ action: "export" }, (session) => archiveOf(session)),
          download
        )
      )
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
