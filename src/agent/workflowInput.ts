import * as Effect from "effect/Effect"
import { InvalidAgent, InvalidInput } from "../domain/Errors.js"
import { canonicalJson, type Json, parseJsonOrText } from "../domain/Json.js"
import { type Content, textOf } from "../domain/Message.js"
import { type Codec, codecOf, type Issues } from "../schema/Codec.js"
import type { Agent } from "./Agent.js"
import type { Input } from "./input.js"

// A workflow's prompt is its input as JSON text, so that every host which can prompt an agent can start one.

const misfit = (name: string) => (issues: Issues) =>
  new InvalidInput({
    reason: "content",
    message: `The input of ${name} does not fit its schema: ${issues.join("; ")}.`
  })

/** The prompt for a workflow's input, or an agent's prompt as it is. */
export const promptFor = (
  { name, workflow }: Pick<Agent<unknown, unknown, unknown>, "name" | "workflow">,
  input: unknown
): Effect.Effect<Input, InvalidAgent | InvalidInput> =>
  workflow === undefined
    ? // Its turn checks a prompt.
      Effect.succeed(input as Input)
    : codecOf(workflow.input).pipe(
        Effect.mapError((why) => {
          const message = `The input of ${name} cannot be used: ${why}.`
          return new InvalidAgent({ message, diagnostics: [{ code: "input.schema", message }] })
        }),
        Effect.flatMap((codec) => Effect.mapError(codec.encode(input), misfit(name))),
        Effect.map(canonicalJson)
      )

/** The input that a prompt gives a workflow. Text that is not JSON is a string. */
export const inputIn = (
  name: string,
  codec: Codec,
  prompt: ReadonlyArray<Content>
): Effect.Effect<Json, InvalidInput> =>
  Effect.gen(function* () {
    if (prompt.some(({ type }) => type !== "text")) return yield* Effect.fail(["it takes JSON, and no image or file"])
    const parsed = parseJsonOrText(textOf(prompt))
    if (parsed._tag === "Left") return yield* Effect.fail([parsed.left])
    return yield* Effect.as(codec.decodeExact(parsed.right), parsed.right)
  }).pipe(Effect.mapError(misfit(name)))
