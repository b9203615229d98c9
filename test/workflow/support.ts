import { expect, it } from "@effect/vitest"
import { Effect, Layer, Logger, Schema } from "effect"
import { Answer, Hooks, Run, Sandbox, Session, Workflow } from "surefoot"
import * as InMemory from "surefoot/stores/InMemory"

export { barrier, fails, session, until } from "../durable/support/scene.js"

export class BankDown extends Schema.TaggedError<BankDown>()("BankDown", { status: Schema.Number }) {}

export const text = { success: Schema.String }

/** There is no `Provider` among them. */
export const services = Layer.mergeAll(InMemory.layer, Sandbox.none, Hooks.none, Logger.remove(Logger.defaultLogger))

/** A list of effects. `did` adds one and gives its name, and `undo` makes a compensation that adds one. */
const ledger = () => {
  const log: Array<string> = []
  const did = (name) => Effect.sync(() => (log.push(name), name))
  return { log, did, undo: { ...text, compensate: (value) => did(`undo ${value}`) } }
}

/** A test with no model, a store in memory and `TestClock`. */
export const test = (name: string, body) =>
  it.scoped(name, () =>
    Effect.provide(
      Effect.gen(() => body(ledger())),
      services
    )
  )

/** A workflow with no input, whose output is any JSON. */
export const flowOf = (body, settings = {}) =>
  Workflow.make({
    name: "flow",
    output: Schema.Unknown,
    replayTimeout: 30,
    run: (_, flow) => Effect.gen(() => body(flow)),
    ...settings
  })

export const run = (workflow, options = {}) => Workflow.run(workflow, undefined, { session: "s", ...options })

export const resume = (workflow, answers?) => Run.resume(workflow, "s", { answers })

/** Gives the requests that a run stops for. */
export const waits = (effect) =>
  Effect.map(Effect.flip(effect), (error) => (expect(error).toMatchObject({ _tag: "Suspended" }), error.requests))

/** Allows the session's one request, and resumes it. */
export const allow = (workflow) =>
  Effect.flatMap(Session.get("s"), ({ requests: [{ request }] }) => resume(workflow, { [request]: Answer.allow() }))

/** A workflow that does one thing. */
export const only = (verb, settings = {}) =>
  flowOf(function* (flow) {
    return yield* verb(flow)
  }, settings)
