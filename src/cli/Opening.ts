import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import { relative } from "node:path"
import { type InvalidConfig, TurnCancelled } from "../domain/Errors.js"
import { chain } from "../services/HookChain.js"
import { type Hook, Hooks } from "../services/Hooks.js"
import type { Settings, SurveyOptions, TrustRequest } from "../workspace/Workspace.js"
import * as Flag from "./Flag.js"
import * as Keyboard from "./terminal/Keyboard.js"
import { paint } from "./terminal/Screen.js"
import { exact } from "./terminal/text.js"

/** The flags that say how far a workspace's files count. */
export const flags = {
  trust: Flag.toggle("Trust what the repository's files now run and allow"),
  "no-discovery": Flag.toggle("Read no instructions, skills, settings or servers")
}

const askTrust = ({ root, grants, changed }: TrustRequest): Effect.Effect<boolean, TurnCancelled> =>
  Keyboard.ask(
    [
      `${paint("yellow", "?")} ${paint("bold", exact(root))} ${changed ? "has changed since you trusted it, and " : ""}wants to:`,
      ...grants.map(
        ({ file, line, what }) =>
          `  ${exact(what).replaceAll("\n", "␊")} ${paint("dim", exact(`(${relative(root, file)}:${line})`))}`
      ),
      paint("dim", "Its programs run with your rights, outside the sandbox. With no, Surefoot goes on without these.")
    ],
    "Trust it? [y/N] "
  ).pipe(
    Effect.filterOrFail(
      (entered) => entered !== Keyboard.ctrlC,
      () => new TurnCancelled({ message: "The turn was cancelled before it began." })
    ),
    Effect.map((entered) => typeof entered === "string" && /^\s*y(es)?\s*$/i.test(entered))
  )

/** The flags that beat the environment and the files. */
export interface Given
  extends Flag.Values<typeof flags>, Pick<Settings, "model" | "sandbox" | "approve" | "retries" | "deadline"> {
  readonly "base-url": string | undefined
  readonly "stall-timeout"?: number | undefined
  readonly "max-steps"?: number | undefined
}

/** `--trust` is remembered as a yes at the prompt is, so a later `resume` needs neither. */
export const optionsOf = (given: Given, mayAsk = Keyboard.isPresent()): SurveyOptions<TurnCancelled> => {
  const { model, sandbox, approve, retries, deadline } = given
  const [baseUrl, stallTimeout, maxSteps] = [given["base-url"], given["stall-timeout"], given["max-steps"]]
  return {
    discovery: !given["no-discovery"],
    trust: given.trust ? () => Effect.succeed(true) : mayAsk ? askTrust : undefined,
    settings: { model, baseUrl, sandbox, approve, retries, stallTimeout, maxSteps, deadline }
  }
}

/** Runs a workspace's hooks after those that are there, so that an agent's module cannot displace its rules. */
export const hooksAfter = (hooks: ReadonlyArray<Hook>): Layer.Layer<Hooks, InvalidConfig, Hooks> =>
  Layer.effect(
    Hooks,
    Effect.zipWith(Hooks, chain(hooks), (own, last) => ({
      ...own,
      beforeTurn: (event) =>
        Effect.zipWith(own.beforeTurn(event), last.beforeTurn(event), (first, { context = [], state }) =>
          context.length === 0
            ? first
            : { ...first, context: [...(first.context ?? []), ...context], state: { ...first.state, ...state } }
        ),
      beforeStep: (event) =>
        Effect.zipWith(own.beforeStep(event), last.beforeStep(event), (first, { notices = [], state }) =>
          notices.length === 0
            ? first
            : { ...first, notices: [...notices, ...(first.notices ?? [])], state: { ...first.state, ...state } }
        ),
      beforeTool: (event) =>
        Effect.flatMap(own.beforeTool(event), (first) =>
          (first.deny ?? first.refuse)
            ? Effect.succeed(first)
            : Effect.map(last.beforeTool({ ...event, input: first.input ?? event.input }), (second) => ({
                ...first,
                ...second,
                ...(first.approval === "required" && { approval: first.approval })
              }))
        ),
      afterTool: (event) =>
        Effect.flatMap(own.afterTool(event), (first) => {
          const { output = event.output, isError = event.isError } = first
          return Effect.map(last.afterTool({ ...event, output, isError }), (second) => ({ ...first, ...second }))
        })
    }))
  )
