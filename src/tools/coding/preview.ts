import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import * as Schema from "effect/Schema"
import type { SandboxFailed, SandboxGone, ToolFailure } from "../../domain/Errors.js"
import type { Box, FileError } from "../../services/Sandbox.js"
import { asBuffer } from "./bytes.js"
import { EditInput, planEdit } from "./edit.js"
import { tellModel } from "./failures.js"
import { WriteInput } from "./write.js"

/** What a `write` or an `edit` would do to a file. The texts are the model's and the file's: escape them to show them. */
export interface Change {
  readonly path: string
  /** `null` when the file does not exist yet. */
  readonly before: string | null
  readonly after: string
  /** A unified diff, from its `---` line on. */
  readonly diff: string
}

/** Finding the shortest diff costs the square of this. Past it, the diff replaces the file whole. */
const maxEditLength = 1000

const wholeFile = (before: string, after: string) => {
  const marked = (mark: string, text: string) =>
    text === "" ? [] : Array.from(text.replace(/\n$/, "").split("\n"), (line) => mark + line)
  const [removed, added] = [marked("-", before), marked("+", after)]
  return { oldStart: 1, oldLines: removed.length, newStart: 1, newLines: added.length, lines: removed.concat(added) }
}

const change = (path: string, before: string | null, after: string): Effect.Effect<Change> =>
  Effect.map(
    Effect.promise(() => import("diff")),
    ({ structuredPatch }) => {
      const patch = structuredPatch(path, path, before ?? "", after, "", "", { context: 3, maxEditLength })
      const hunks = (patch?.hunks ?? [wholeFile(before ?? "", after)]).flatMap((hunk) => {
        const range = (start: number, lines: number) => `${lines === 0 ? start - 1 : start},${lines}`
        return [`@@ -${range(hunk.oldStart, hunk.oldLines)} +${range(hunk.newStart, hunk.newLines)} @@`, ...hunk.lines]
      })
      const name = /\p{Cc}/u.test(path) ? JSON.stringify(path) : path
      const diff = [`--- ${before === null ? "/dev/null" : name}`, `+++ ${name}`, ...hunks, ""].join("\n")
      return { path, before, after, diff }
    }
  )

const plan = (name: string, input: unknown, box: Box): Effect.Effect<Change, FileError | ToolFailure> | undefined => {
  if (name === "edit" && Schema.is(EditInput)(input)) {
    return Effect.flatMap(planEdit(box, input), ({ before, after }) => change(input.path, `${before}`, `${after}`))
  }
  if (name === "write" && Schema.is(WriteInput)(input)) {
    return box.read(input.path).pipe(
      Effect.map(({ bytes }) => asBuffer(bytes).toString()),
      Effect.catchTag("PathNotFound", () => Effect.succeed(null)),
      Effect.flatMap((before) => change(input.path, before, input.content))
    )
  }
  return undefined
}

/**
 * The change that a call would make, for a host to show before approval. Nothing is written. It is `None` for any call
 * but a well-formed `write` or `edit`, and fails with a `ToolFailure` when the file cannot be read or the edit does
 * not apply.
 */
export const preview = (
  name: string,
  input: unknown,
  box: Box
): Effect.Effect<Option.Option<Change>, ToolFailure | SandboxGone | SandboxFailed> => {
  const planned = plan(name, input, box)
  return planned === undefined ? Effect.succeedNone : Effect.map(tellModel(planned), Option.some)
}
