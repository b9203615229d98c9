import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import { isUtf8 } from "node:buffer"
import type { SandboxError, ToolFailure } from "../../domain/Errors.js"
import * as Tool from "../../agent/Tool.js"
import type { Box, FileError, Sandbox } from "../../services/Sandbox.js"
import { asBuffer, isBinary, notText } from "./bytes.js"
import { refuse, tellModel } from "./failures.js"

export const EditInput = Schema.Struct({
  path: Schema.String.annotations({ description: "Relative to the workspace" }),
  old_text: Schema.String.annotations({ description: "The exact text to replace. It must occur exactly once." }),
  new_text: Schema.String.annotations({ description: "The text to put in its place" })
})

const maxCounted = 1000

/** One character for each byte, so that bytes which are not UTF-8 come through unchanged, and LF for CRLF. */
const comparable = (bytes: Buffer): string => bytes.toString("latin1").replaceAll("\r\n", "\n")

/** Overlapping ones count, since each is a place that the model might have meant. */
const occurrences = (text: string, part: string): number => {
  let count = 0
  for (let at = text.indexOf(part); at !== -1 && count < maxCounted; at = text.indexOf(part, at + 1)) count++
  return count
}

/** The place in a file of a place in its comparable form. */
const placeIn = (file: Buffer, index: number): number => {
  let place = index
  for (let at = file.indexOf("\r\n"); at !== -1 && at < place; at = file.indexOf("\r\n", at + 2)) place++
  return place
}

/** How much two different texts share at their start and, beyond that, at their end. */
const sharedEnds = (a: string, b: string): readonly [start: number, end: number] => {
  const most = Math.min(a.length, b.length)
  let start = 0
  let end = 0
  while (start < most && a[start] === b[start]) start++
  while (start + end < most && a[a.length - 1 - end] === b[b.length - 1 - end]) end++
  return [start, end]
}

/** Replaces a range. New lines end as the lines that they replace did, and any further ones as their neighbour does. */
const splice = (file: Buffer, from: number, to: number, text: string): Buffer => {
  const endings = file.toString("latin1", from, to).match(/\r?\n/g) ?? []
  const next = file.indexOf(10, from)
  const usual = file[(next === -1 ? file.lastIndexOf(10) : next) - 1] === 13 ? "\r\n" : "\n"
  let line = 0
  const ended = text.replaceAll("\n", () => endings[line++] ?? usual)
  return Buffer.concat([file.subarray(0, from), Buffer.from(ended, "latin1"), file.subarray(to)])
}

/** A file's bytes before and after an edit, which is not written. */
export const planEdit = (
  box: Box,
  { path, old_text, new_text }: typeof EditInput.Type
): Effect.Effect<{ readonly before: Buffer; readonly after: Buffer }, FileError | ToolFailure> =>
  Effect.gen(function* () {
    const wanted = comparable(Buffer.from(old_text))
    const replacement = comparable(Buffer.from(new_text))
    if (wanted === "") return yield* refuse("old_text is empty. Use write to create a file.")
    if (wanted === replacement) return yield* refuse("old_text and new_text are the same, line endings aside.")
    const before = asBuffer((yield* box.read(path)).bytes)
    if (isBinary(before)) return yield* refuse(notText(path, before, before.length))
    if (!isUtf8(before) && /\P{ASCII}/u.test(old_text + new_text)) {
      return yield* refuse(`${path} is not UTF-8, so old_text and new_text must be ASCII. Nothing was changed.`)
    }
    const text = comparable(before)
    const count = occurrences(text, wanted)
    if (count === 0) return yield* refuse(`old_text is not in ${path}. Read the file, and copy its whitespace exactly.`)
    if (count > 1) {
      const times = count === maxCounted ? `at least ${count}` : count
      return yield* refuse(`old_text occurs ${times} times in ${path}. Add nearby lines so that it occurs once.`)
    }
    const at = text.indexOf(wanted)
    const [start, end] = sharedEnds(wanted, replacement)
    const changed = replacement.slice(start, replacement.length - end)
    const after = splice(before, placeIn(before, at + start), placeIn(before, at + wanted.length - end), changed)
    return { before, after }
  })

/** Replaces one occurrence of a text, and keeps every other byte of the file. It needs approval. */
export const edit: Tool.Tool<SandboxError, Sandbox> = Tool.make({
  name: "edit",
  description: "Replace one exact piece of text in a file. The file keeps its own line endings.",
  input: EditInput,
  approval: true,
  sequential: true,
  run: (input, call) =>
    Effect.flatMap(call.sandbox, (box) =>
      tellModel(Effect.flatMap(planEdit(box, input), ({ after }) => box.write(input.path, after)))
    ).pipe(Effect.as(`Edited ${input.path}.`))
})
