import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import { resolve } from "node:path"
import { InvalidConfig } from "../domain/Errors.js"
import * as Model from "../providers/Model.js"
import * as Agent from "../run/Agent.js"
import { Hooks } from "../services/Hooks.js"
import type { Provider } from "../services/Provider.js"
import type { Sandbox } from "../services/Sandbox.js"
import type { Store } from "../services/Store.js"
import * as Location from "../stores/Location.js"
import * as Coding from "../tools/Coding.js"
import * as Flag from "./Flag.js"
import * as Sandboxes from "./Sandboxes.js"
import { store } from "./store.js"

/** The flags that choose an agent and what it runs on. */
export const flags = {
  model: { ...Flag.text("PROVIDER/ID", "As in ollama/qwen3"), variable: "SUREFOOT_MODEL" },
  "base-url": { ...Flag.text("URL", "Its server, with the /v1"), variable: "SUREFOOT_BASE_URL" },
  store,
  directory: { ...Flag.text("DIR", "The workspace; by default, this directory"), short: "C" },
  sandbox: Flag.choice(Sandboxes.kinds, "KIND", "auto (the default), bubblewrap, container or host"),
  agent: Flag.text("MODULE", "A module whose default export is the agent to run"),
  "output-schema": Flag.text("FILE", "A JSON Schema that the answer must fit"),
  retries: Flag.count(0, "Retries of a failed request; by default, 3"),
  "stall-timeout": Flag.duration("How long the model may send nothing; by default, 2m")
}

export type Services = Provider | Store | Sandbox | Hooks

/** An agent, and everything that it needs. */
export interface Setup {
  readonly agent: Agent.Agent<unknown, unknown, Services>
  readonly layer: Layer.Layer<Services, unknown>
  readonly directory: string
}

const coder = Agent.make({
  name: "coder",
  instructions:
    "You are a coding agent, working on the files of one workspace. Paths are relative to its root. Read the " +
    "relevant code before you change it, make the smallest change that does the job, and run it or its tests to " +
    "check. If a call is denied, do not try to get the same effect another way. End by saying briefly what you did, " +
    "and what you could not do.",
  tools: Coding.all
})

const noModel = new InvalidConfig({
  reason: "missing",
  field: "model",
  message: "No model is named.",
  remedy: "Give --model PROVIDER/ID, as in --model anthropic/claude-sonnet-5-5, or set SUREFOOT_MODEL."
})

/** Turns flags into an agent and its layers. Nothing is opened until the layer is built. */
export const make = (given: Flag.Values<typeof flags>): Effect.Effect<Setup, unknown> =>
  Effect.gen(function* () {
    if (given.model === undefined) return yield* noModel
    const directory = resolve(given.directory ?? ".")
    const provider = Model.layer(given.model, {
      baseUrl: given["base-url"],
      retries: given.retries,
      stallTimeout: given["stall-timeout"]
    })
    // The store comes last, so that a wrong flag leaves no empty database behind.
    const base = Layer.provideMerge(
      Location.layer(given.store),
      Layer.mergeAll(provider, Sandboxes.layer(given.sandbox ?? "auto", directory), Hooks.none)
    )
    const { agent, layer } =
      given.agent === undefined
        ? { agent: coder, layer: base }
        : yield* (yield* Effect.promise(() => import("./AgentModule.js"))).load(given.agent, base)
    const schema = given["output-schema"]
    if (schema === undefined) return { agent, layer, directory }
    const output = yield* (yield* Effect.promise(() => import("./OutputSchema.js"))).load(schema)
    return { agent: { ...agent, output }, layer, directory }
  })
