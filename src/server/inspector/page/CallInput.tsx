import { diffLines } from "diff"
import type { VNode } from "preact"
import { useMemo, useState } from "preact/hooks"
import type { JsonObject } from "../../../domain/Json.js"
import { count, readable, revealed } from "./format.js"

/** Past this many changed lines, a diff is all of the old text and then all of the new. */
const maxEditLength = 2000
const shownAtFirst = 20_000

const Diff = ({ before, after }: { readonly before: string; readonly after: string }) =>
  useMemo(() => {
    const changes = diffLines(before, after, { maxEditLength }) ?? [
      { value: before, removed: true, added: false },
      { value: after, removed: false, added: true }
    ]
    return (
      <pre class="diff">
        {changes.map(({ value, added, removed }) => {
          const sign = added ? "+ " : removed ? "- " : "  "
          const lines = sign + revealed(value.replace(/\n$/, "")).replaceAll("\n", `\n${sign}`)
          return value && (added ? <ins>{lines}</ins> : removed ? <del>{lines}</del> : <span>{lines}</span>)
        })}
      </pre>
    )
  }, [before, after])

/** What a call runs with. Nothing is left out, since a person approves what they see here. */
export const CallInput = ({ name, input }: { readonly name: string; readonly input: JsonObject }): VNode => {
  const { path, old_text, new_text, content, command } = input
  const view = (shown: ReadonlyArray<string>, node: VNode | null) => {
    const rest = Object.entries(input).filter(([field]) => !shown.includes(field))
    return (
      <div class="input">
        {node}
        {rest.length > 0 && <pre>{revealed(readable(Object.fromEntries(rest)))}</pre>}
      </div>
    )
  }
  const change = (file: string, note: string, before: string, after: string) => (
    <>
      <p>
        <code>{revealed(file)}</code> <span class="muted">{note}</span>
      </p>
      <Diff before={before} after={after} />
    </>
  )
  if (name === "edit" && typeof path === "string" && typeof old_text === "string" && typeof new_text === "string")
    return view(["path", "old_text", "new_text"], change(path, "", old_text, new_text))
  if (name === "write" && typeof path === "string" && typeof content === "string")
    return view(["path", "content"], change(path, "is created, or replaced whole", "", content))
  if (name === "bash" && typeof command === "string")
    return view(["command"], <pre class="command">{revealed(command)}</pre>)
  return view([], null)
}

/** A call's output. A long one shows its start until the rest is asked for. */
export const CallOutput = ({ text }: { readonly text: string }): VNode => {
  const [whole, setWhole] = useState(false)
  return (
    <>
      <pre class="output">{whole ? text : text.slice(0, shownAtFirst)}</pre>
      {!whole && text.length > shownAtFirst && (
        <button onClick={() => setWhole(true)}>Show all {count(text.length, "character")}</button>
      )}
    </>
  )
}
