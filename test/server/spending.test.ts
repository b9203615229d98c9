import { expect, it } from "@effect/vitest"
import { Effect, Layer } from "effect"
import { Agent } from "surefoot"
import * as Server from "surefoot/server"
import { given } from "../support/agents.js"
import { serveTo } from "./staff.js"

const test = (name, policy, body) =>
  it.scopedLive(name, () =>
    given(
      () => ({ text: "Hi", cost: 1 }),
      function* () {
        const server = yield* serveTo([Agent.make({ name: "desk" })], policy)
        for (const who of ["clerk", "other", "other", "globex/clerk", "globex/clerk", "none/clerk"]) {
          yield* server.as(who).prompt("desk", "Hi")
        }
        yield* Effect.gen(() => body(server))
      }
    )
  )

const refused = { _tag: "ActorForbidden", message: expect.stringMatching(/the action "spending"\./) }

test(
  "a role reads its own tenant's spending, and no session",
  Server.Policy.byRole({ spending: ["finance"] }),
  function* ({ as, call }) {
    const rowsFor = (who) => Effect.map(as(who).session.spending({ by: ["tenant", "agent"] }), ({ rows }) => rows)
    expect(yield* rowsFor("finance")).toMatchObject([{ tenant: "acme", agent: "desk", cost: 3 }])
    expect(yield* rowsFor("globex/finance")).toMatchObject([{ tenant: "globex", cost: 2 }])
    expect(yield* rowsFor("none/finance")).toMatchObject([{ tenant: null, cost: 1 }])
    expect((yield* call("none/finance", "GET", "/v1/spending?tenant=acme")).text).not.toContain("acme")
    for (const who of ["clerk", "root"]) expect(yield* Effect.flip(rowsFor(who))).toMatchObject(refused)
    expect((yield* as("finance").session.list()).items).toEqual([])
    expect((yield* as("clerk").session.list()).items).toMatchObject([{ tenant: "acme", cost: 1 }])
  }
)

test("the query takes every `by`, and refuses another tenant", Layer.empty, function* ({ call }) {
  const get = (query) => Effect.map(call("root", "GET", `/v1/spending?${query}`), ({ text }) => text)
  const { rows } = JSON.parse(yield* get("by=agent&by=day,tenant&tenant=acme"))
  expect(rows).toMatchObject([{ agent: "desk", day: expect.any(String), tenant: "acme", cost: 3 }])
  expect(yield* get("tenant=globex")).toContain("only the spending of the caller's own tenant")
  expect(yield* get("by=owner")).toContain("one of day, tenant, agent, model")
})

test("with no policy only an operator reads it, and its options are checked", Layer.empty, function* ({ as }) {
  const { spending } = as("root").session
  expect(yield* Effect.flip(as("clerk").session.spending())).toMatchObject(refused)
  const whole = yield* spending({ by: [] })
  expect(whole).toMatchObject({ rows: [whole.total], total: { replies: 3 } })
  expect((yield* spending({ to: "2001-01-01" })).rows).toEqual([])
  for (const options of [{ from: "soon" }, { by: ["owner"] }]) {
    expect(yield* Effect.flip(spending(options))).toMatchObject({ _tag: "InvalidInput", reason: "options" })
  }
})
