import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import { relative } from "node:path"
import { type InvalidConfig, TurnCancelled } from "../domain/Errors.js"
import { chain } from "../services/HookChain.js"
import { type Hook, Hooks, type Outgoing, type Shown } from "../services/Hooks.js"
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

/** The flags that switch features on, each of which is also a setting. */
export const features = {
  fallback: Flag.text("PROVIDER/ID", "The model to ask when the first one is out"),
  "fallback-url": Flag.text("URL", "Its server, with the /v1"),
  "max-cost": Flag.dollars("The most that this command may spend"),
  "max-tokens": Flag.count(1, "The most tokens that it may spend"),
  redact: Flag.toggle("Hide secrets and personal data from the model"),
  "run-code": Flag.toggle("Offer run_code, which runs JavaScript in isolation"),
  web: Flag.toggle("Offer web_fetch"),
  "web-allow": Flag.text("RANGES", "Private addresses that it may reach, as in 10.2.0.0/16"),
  search: Flag.choice(
    ["searxng", "brave", "tavily", "firecrawl"],
    "VENDOR",
    "Offer web_search: searxng, brave, tavily or firecrawl"
  ),
  "search-url": Flag.text("URL", "That vendor's server")
}

/** A toggle that is not given leaves the setting as it is. */
const featuresIn = (given: Partial<Flag.Values<typeof features>>): Settings => ({
  fallback: given.fallback,
  fallbackUrl: given["fallback-url"],
  maxCost: given["max-cost"],
  maxTokens: given["max-tokens"],
  redact: given.redact || undefined,
  runCode: given["run-code"] || undefined,
  web: given.web || undefined,
  webAllow: given["web-allow"],
  search: given.search,
  searchUrl: given["search-url"]
})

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
  extends
    Flag.Values<typeof flags>,
    Partial<Flag.Values<typeof features>>,
    Pick<Settings, "model" | "sandbox" | "approve" | "retries" | "deadline"> {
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
    settings: { model, baseUrl, sandbox, approve, retries, stallTimeout, maxSteps, deadline, ...featuresIn(given) }
  }
}

/** The only hook of a workspace that holds text back. */
const redaction = "surefoot/redaction"
const heldByWorkspace = "surefoot/workspace"

/** Runs a workspace's hooks after those that are there, so that an agent's module cannot displace its rules. */
export const hooksAfter = (hooks: ReadonlyArray<Hook>): Layer.Layer<Hooks, InvalidConfig, Hooks> =>
  Layer.effect(
    Hooks,
    Effect.zipWith(Hooks, chain(hooks), (own, last) => ({
      ...own,
      beforeTurn: (event) =>
        Effect.flatMap(own.beforeTurn(event), (first) =>
          Effect.map(
            last.beforeTurn({ ...event, input: first.input ?? event.input }),
            ({ input, context = [], state }) => ({
              ...first,
              ...(input && { input }),
              ...(context.length > 0 && {
                context: [...(first.context ?? []), ...context],
                state: { ...first.state, ...state }
              })
            })
          )
        ),
      beforeStep: (event) =>
        Effect.zipWith(own.beforeStep(event), last.beforeStep(event), (first, { notices = [], state, beforeSend }) => ({
          ...first,
          ...(notices.length > 0 && { notices: [...notices, ...(first.notices ?? [])] }),
          ...(state && { state: { ...first.state, ...state } }),
          ...(beforeSend && {
            beforeSend: (request: Outgoing) =>
              Effect.flatMap(first.beforeSend?.(request) ?? Effect.succeed(request), beforeSend)
          })
        })),
      // Each side's held text is kept apart, since both may have a hook of one name.
      ...(hooks.some(({ onDeltas }) => onDeltas) && {
        onDeltas: ({ held: { [heldByWorkspace]: kept, ...held } = {}, ...event }: Shown<"onDeltas">) =>
          Effect.gen(function* () {
            const first = yield* own.onDeltas({ ...event, held })
            if (first.refuse !== undefined) return first
            const second = yield* last.onDeltas({
              ...event,
              text: first.text ?? event.text,
              held: { [redaction]: kept ?? "" }
            })
            return { ...second, held: { ...first.held, [heldByWorkspace]: second.held?.[redaction] ?? "" } }
          })
      }),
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
