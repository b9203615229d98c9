import type { Team } from "../agent/compile.js"
import type { RunEvent } from "../domain/Event.js"
import { isJsonObject, type Json } from "../domain/Json.js"
import type { Report } from "../domain/Report.js"
import type { Codec } from "../schema/Codec.js"
import { PartialJson } from "../schema/PartialJson.js"
import { formOf, isWrapped } from "../turn/output.js"

/**
 * What has come of an output whose JSON has the type `T`. Any field may be missing, and text may be unfinished.
 * In Effect 4 a schema's encoded side may hold what is not JSON, which is then sent in another form.
 */
export type PartialOutput<T> = unknown extends T
  ? Json
  : T extends string
    ? Record<never, never> extends Record<T, true>
      ? string
      : T
    : T extends ReadonlyArray<infer Item>
      ? ReadonlyArray<PartialOutput<Item>>
      : T extends Date | bigint
        ? string
        : T extends object
          ? [Extract<T[keyof T], CallableFunction>] extends [never]
            ? { readonly [K in keyof T]?: PartialOutput<T[K]> }
            : Json
          : T

/** The output so far, which takes the place of the one before, and at the end the output itself. */
export type OutputUpdate<Output, Encoded = unknown> =
  | { readonly _tag: "Partial"; readonly partial: PartialOutput<Encoded> }
  | { readonly _tag: "Output"; readonly output: Output; readonly report: Report<Output> }

/** Takes one reply's text piece by piece, and gives its output so far whenever that has grown. */
const readerOf = (codec: Codec | undefined): ((text: string) => Json | undefined) => {
  let said = ""
  if (codec === undefined) return (text) => (said += text)
  const json = new PartialJson(formOf(codec))
  return (text) => {
    const value = json.feed(text)
    return isWrapped(codec) && isJsonObject(value) ? value.value : value
  }
}

/** Turns each batch of a run's events into the output so far, if it has grown. */
export const partialsOf = (team: Team): ((events: ReadonlyArray<RunEvent>) => Json | undefined) => {
  let { output } = team.lead
  let read: ReturnType<typeof readerOf> | undefined
  return (events) => {
    let text = ""
    let partial: Json | undefined
    const flush = () => {
      const grown = text === "" ? undefined : (read ??= readerOf(output))(text)
      if (grown !== undefined) partial = grown
      text = ""
    }
    for (const event of events) {
      if (event._tag === "TextDelta") text += event.text
      else if (event._tag === "TurnStarted" || event._tag === "StepStarted" || event._tag === "StepRetried") {
        flush()
        read = undefined
        if (event._tag === "TurnStarted") output = team.members.get(event.agent)?.output
      }
    }
    flush()
    return partial
  }
}
