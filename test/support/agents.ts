import { Effect, Schema, Stream } from "effect"
import { Agent, Hooks, Tool } from "surefoot"
import { Scripted } from "surefoot/testing"

/** A tool that takes no input, unless `extra` gives it one. */
export const tool = (name, run, extra = {}) =>
  Tool.make({ name, description: name, input: Schema.Struct({}), run, ...extra })

export const agentWith = (...tools) => Agent.make({ name: "test", tools })

export const hooksOf = (...hooks) => Hooks.layer(hooks.map((hook, index) => ({ name: `hook${index}`, ...hook })))

/** A stream's events, and the error that it ended with. */
export const collect = (stream) =>
  Effect.gen(function* () {
    const events = []
    const error = yield* Effect.match(
      Stream.runForEach(stream, (event) => Effect.sync(() => events.push(event))),
      { onFailure: (error) => error, onSuccess: () => undefined }
    )
    return { events, error }
  })

export const textIn = (message) => message.content.map((part) => part.text ?? "").join("")

/** The results that a request shows the model. */
export const resultsIn = (request) =>
  request.messages.filter(({ role }) => role === "tool").map((one) => ({ text: textIn(one), isError: one.isError }))

/** The text that a reader of these events ends up with. */
export const streamedText = (events) =>
  events.reduce(
    (text, event) =>
      event._tag === "TextDelta" ? text + event.text : ["StepRetried", "StepStarted"].includes(event._tag) ? "" : text,
    ""
  )

/** Runs a test against a script, with all four services. */
export const given = (script, test, info?) =>
  Effect.suspend(() => {
    const model = Scripted.make(script, info)
    return Effect.provide(
      Effect.gen(() => test(model)),
      model.layer
    )
  })
