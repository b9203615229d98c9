import { expect, it } from "@effect/vitest"
import { Context, Effect, Exit, Fiber, Layer, Schedule, Scope } from "effect"
import { Store } from "surefoot"
import { Database } from "surefoot/stores/Database"
import * as Postgres from "surefoot/stores/Postgres"
import { Scripted } from "surefoot/testing"
import { barrier } from "../durable/support/scene.js"
import { agentWith, tool } from "../support/agents.js"
import { describePostgres } from "../support/postgres.js"
import { serve } from "./serving.js"

const ask = (url) => Effect.promise(() => fetch(url))

const until = (url, status) =>
  Effect.repeat(ask(url), { schedule: Schedule.spaced(20), until: (response) => response.status === status }).pipe(
    Effect.zipRight(ask(url))
  )

it.scopedLive("a crowd of probes asks the store once, and a server that drains is not ready", () =>
  Effect.gen(function* () {
    const store = yield* Store
    const [listing, working] = [barrier(), barrier()]
    let probes = 0
    const list = (filter, page) =>
      filter.session === ""
        ? Effect.zipRight((probes++, listing.wait), store.list(filter, page))
        : store.list(filter, page)
    const scope = yield* Scope.make()
    const { call, url } = yield* serve([agentWith(tool("wait", () => working.wait))], { drain: 60_000 }).pipe(
      Effect.provideService(Store, { ...store, list }),
      Scope.extend(scope)
    )
    const crowd = yield* listing.start(Effect.all(Array(10).fill(ask(`${url}/v1/ready`)), { concurrency: "unbounded" }))
    yield* ask(`${url}/v1/health`)
    expect(probes).toBe(1)
    yield* listing.open
    expect((yield* Fiber.join(crowd)).map(({ status }) => status)).toEqual(Array(10).fill(200))

    yield* working.start(Effect.zipRight(call("POST", "/v1/turns", { input: "Go" }), Effect.never))
    const closing = yield* Effect.fork(Scope.close(scope, Exit.void))
    const refusal = yield* until(`${url}/v1/ready`, 503)
    expect(yield* Effect.promise(() => refusal.json())).toMatchObject({ _tag: "ServerUnavailable", reason: "draining" })
    yield* Effect.zipRight(working.open, Fiber.join(closing))
  }).pipe(Effect.provide(Scripted.make([Scripted.call("wait", {}), "Done."]).layer))
)

describePostgres("readiness on PostgreSQL", ({ freshUrl, server }) => {
  it.scopedLive("is 503 once a statement has found the disk full", () =>
    Effect.gen(function* () {
      const services = yield* Layer.build(
        Layer.merge(Scripted.make([]).layer, Postgres.layer({ url: yield* freshUrl }))
      )
      const { url } = yield* Effect.provide(serve([], { wake: false }), services)
      expect((yield* ask(`${url}/v1/ready`)).status).toBe(200)
      yield* Effect.flip(Context.get(services, Database).query("DO 'BEGIN RAISE disk_full; END'"))
      const refusal = yield* until(`${url}/v1/ready`, 503)
      expect(yield* Effect.promise(() => refusal.json())).toMatchObject({ _tag: "StoreUnavailable", reason: "full" })
    })
  )

  it.scopedLive("follows the database down and up, and does not say where it is", () =>
    Effect.gen(function* () {
      const store = Postgres.layer({ url: yield* freshUrl, timeout: 200 })
      const services = yield* Layer.build(Layer.merge(Scripted.make([]).layer, store))
      const { url } = yield* Effect.provide(serve([], { wake: false }), services)
      yield* Effect.promise(() => server().stop())
      const refusal = yield* ask(`${url}/v1/ready`)
      const text = yield* Effect.promise(() => refusal.text())
      expect([refusal.status, JSON.parse(text)._tag]).toEqual([503, "StoreUnavailable"])
      expect(text).not.toContain(String(server().port))
      expect((yield* ask(`${url}/v1/health`)).status).toBe(200)
      yield* Effect.promise(() => server().start())
      yield* until(`${url}/v1/ready`, 200)
    })
  )
})
