import { createTwoFilesPatch, FILE_HEADERS_ONLY } from "diff"
import * as Effect from "effect/Effect"
import { isUtf8 } from "node:buffer"
import type { Difference, Entry } from "../../workspace/StoredWorkspaces.js"
import { quote } from "../terminal/text.js"

const maxTextBytes = 1024 * 1024
/** Finding the shortest diff costs the square of this. */
const maxEditLength = 2000

const described = ({ kind, mode, content }: Entry): string =>
  kind === "link" ? `link to ${quote(content)}` : `${kind} ${mode.toString(8)}`

/** One line that says what became of a path. */
export const headline = ({ path, before, after }: Difference): string => {
  const states = new Set([before, after].flatMap((entry) => (entry ? described(entry) : [])))
  return `${!before ? "added" : !after ? "removed" : "changed"} ${quote(path)} (${Array.from(states).join(" -> ")})`
}

/** A headline and, for text that changed, a unified diff. `read` gives the file as one side has it. */
export const patchOf = <E>(
  difference: Difference,
  read: (side: "before" | "after") => Effect.Effect<Uint8Array, E>
): Effect.Effect<string, E> =>
  Effect.gen(function* () {
    const textOf = (side: "before" | "after") => {
      const entry = difference[side]
      if (entry?.kind !== "file") return Effect.succeed("")
      if (entry.size > maxTextBytes) return Effect.succeed(undefined)
      return Effect.map(read(side), (bytes) =>
        isUtf8(bytes) && !bytes.includes(0) ? Buffer.from(bytes).toString() : undefined
      )
    }
    if (difference.before?.content === difference.after?.content) return headline(difference)
    const [before, after] = [yield* textOf("before"), yield* textOf("after")]
    if (before === after && before !== undefined) return headline(difference)
    const name = (side: "before" | "after", prefix: string) =>
      difference[side]?.kind === "file" ? quote(prefix + difference.path) : "/dev/null"
    const options = { context: 3, maxEditLength, headerOptions: FILE_HEADERS_ONLY }
    const patch =
      before === undefined || after === undefined
        ? undefined
        : createTwoFilesPatch(name("before", "a/"), name("after", "b/"), before, after, undefined, undefined, options)
    return `${headline(difference)}\n${patch?.replace(/\n$/, "") ?? "The contents are binary or too large to compare."}`
  })
