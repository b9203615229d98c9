import type { ComponentChildren, VNode } from "preact"
import { useState } from "preact/hooks"
import { Problem } from "./Problem.js"
import { type Remote, useAction, type Work } from "./Remote.js"

interface Props {
  readonly verb: string
  readonly placeholder: string
  readonly send: (remote: Remote, text: string) => Work
  readonly children?: ComponentChildren
}

/** A message box. Its text stays until the server has taken it. */
export const Composer = ({ verb, placeholder, send, children }: Props): VNode => {
  const [text, setText] = useState("")
  const action = useAction()
  const submit = (event: Event) => {
    event.preventDefault()
    if (text.trim() === "") return
    action.run(
      (remote) => send(remote, text),
      () => setText((now) => (now.startsWith(text) ? now.slice(text.length) : now))
    )
  }
  return (
    <form class="composer column" onSubmit={submit}>
      <Problem error={action.error} />
      <div class="controls">
        <textarea
          id="message"
          aria-label="Message"
          rows={1}
          placeholder={placeholder}
          value={text}
          onInput={(event) => setText(event.currentTarget.value)}
          onKeyDown={(event) => event.key === "Enter" && !event.shiftKey && !event.isComposing && submit(event)}
        />
        {children}
        <button class="primary" disabled={action.busy || text.trim() === ""}>
          {verb}
        </button>
      </div>
    </form>
  )
}
