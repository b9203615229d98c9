import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import type { ComponentChildren, VNode } from "preact"
import { useState } from "preact/hooks"
import { InvalidInput } from "../../../domain/Errors.js"
import { type Json, parseJson, parseJsonOrText } from "../../../domain/Json.js"
import { Answer, type CallInDoubt, type InputRequest, isGate, needsPerson } from "../../../domain/Request.js"
import type { Info, Outcome } from "../../../run/Session.js"
import { CallInput } from "./CallInput.js"
import { readable, revealed } from "./format.js"
import { Problem } from "./Problem.js"
import { type Action, useAction, type Work } from "./Remote.js"
import { stopRepeatedClick, useSettling } from "./settling.js"

const jsonOf = (text: string): Work<Json> =>
  Either.mapLeft(
    parseJson(text),
    (why) =>
      new InvalidInput({
        reason: "content",
        message: `That is not JSON: ${why}`,
        remedy: "Write JSON that fits the schema above."
      })
  )

const Card = (props: {
  readonly title: string
  readonly info: Info
  readonly action: Action
  readonly children: ComponentChildren
}) => (
  <fieldset
    class="card"
    aria-label={props.title}
    disabled={useSettling() || props.info.status === "running"}
    onClickCapture={stopRepeatedClick}
  >
    <h3>{props.title}</h3>
    {props.children}
    {props.info.status === "running" && <p class="muted">It can be answered once the running calls have ended.</p>}
    <Problem error={props.action.error} />
  </fieldset>
)

const Request = ({ info, request }: { readonly info: Info; readonly request: InputRequest }) => {
  const action = useAction()
  const [reason, setReason] = useState("")
  const [text, setText] = useState("")
  const { kind, name, input, message, schema } = request
  const settle = (answer: Work<Answer>) =>
    action.run((remote) => Effect.flatMap(answer, (given) => remote.resume(info.session, { [request.request]: given })))
  const button = (label: string, answer: Answer, style = "") => (
    <button type="button" class={style} onClick={() => settle(Effect.succeed(answer))}>
      {label}
    </button>
  )
  const deny = (
    <form
      class="controls"
      onSubmit={(event) => (event.preventDefault(), settle(Effect.succeed(Answer.deny(reason.trim() || undefined))))}
    >
      <input
        aria-label="Reason to deny"
        placeholder="Reason, for the model"
        value={reason}
        onInput={(event) => setReason(event.currentTarget.value)}
      />
      <button class="danger">Deny</button>
    </form>
  )
  if (kind === "approval") {
    return (
      <Card title={`Approve ${name}?`} info={info} action={action}>
        {message && <p class="plain">{revealed(message)}</p>}
        <CallInput name={name} input={input} />
        <div class="controls">
          {button("Approve", Answer.allow(), "primary")}
          {isGate(request) && button(`Allow every ${name} in this session`, Answer.allow({ forSession: true }))}
          {deny}
        </div>
      </Card>
    )
  }
  const choices: ReadonlyArray<Json> | undefined =
    schema?.type === "boolean" ? [true, false] : Array.isArray(schema?.enum) ? schema.enum : undefined
  const isText = schema === undefined || schema.type === "string"
  const reply = () => settle(Effect.map(isText ? Effect.succeed(text) : jsonOf(text), Answer.reply))
  return (
    <Card title={`A question from ${name}`} info={info} action={action}>
      <p class="plain">{revealed(message ?? "")}</p>
      {!choices && !isText && <pre>{readable(schema)}</pre>}
      {!choices && (
        <textarea
          aria-label="Answer"
          placeholder={isText ? "Your answer" : "JSON that fits this schema"}
          value={text}
          onInput={(event) => setText(event.currentTarget.value)}
        />
      )}
      <div class="controls">
        {choices?.map((choice) =>
          button(choice === true ? "Yes" : choice === false ? "No" : readable(choice), Answer.reply(choice))
        ) ?? (
          <button class="primary" disabled={text === ""} onClick={reply}>
            Answer
          </button>
        )}
        {deny}
      </div>
    </Card>
  )
}

const Doubt = ({ info, doubt }: { readonly info: Info; readonly doubt: CallInDoubt }) => {
  const action = useAction()
  const [text, setText] = useState("")
  const settle = (outcome: Outcome) =>
    action.run((remote) =>
      Effect.zipRight(
        remote.session.reconcile(info.session, doubt.call, outcome),
        // The server may have woken the session first. If neither could resume it, the session shows why.
        info.inDoubt.length === 1 ? Effect.ignore(remote.resume(info.session)) : Effect.void
      )
    )
  const output = parseJsonOrText(text)
  return (
    <Card title={`Did ${doubt.name} run?`} info={info} action={action}>
      <p>
        Call <code>{doubt.call}</code> started, and no result was recorded. Look for its effect, or for its key{" "}
        <code>{doubt.idempotencyKey}</code>.
      </p>
      <CallInput name={doubt.name} input={doubt.input} />
      <textarea
        aria-label="Its result"
        placeholder="If it ran: its result, as text or JSON"
        value={text}
        onInput={(event) => setText(event.currentTarget.value)}
      />
      {Either.isLeft(output) && <p role="alert">{output.left}.</p>}
      <div class="controls">
        <button
          class="primary"
          disabled={text.trim() === "" || Either.isLeft(output)}
          onClick={() => Either.map(output, (output) => settle({ ran: true, output }))}
        >
          It ran
        </button>
        <button class="danger" onClick={() => settle({ ran: false })}>
          It did not run: run it now
        </button>
      </div>
    </Card>
  )
}

const waits = ({ kind, name, message = "", wakeAt }: InputRequest) =>
  `${name} ${kind === "sleep" ? "sleeps" : `waits for ${kind === "signal" ? "the signal" : "the host:"} ${message}`}` +
  (wakeAt === undefined ? "" : ` until ${new Date(wakeAt).toLocaleString()}`)

/** All that a session waits for, with the means to settle what a person can. */
export const Waiting = ({ info }: { readonly info: Info }): VNode => (
  <>
    {info.inDoubt.map((doubt) => (
      <Doubt key={`doubt ${doubt.call}`} info={info} doubt={doubt} />
    ))}
    {info.requests.map((request) =>
      needsPerson(request) ? (
        <Request key={request.request} info={info} request={request} />
      ) : (
        <p key={request.request} class="row muted">
          {waits(request)}
        </p>
      )
    )}
  </>
)
