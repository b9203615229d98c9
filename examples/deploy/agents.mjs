// The agent that each node serves. Put your own in its place.
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import { Agent, Tool } from "surefoot"

const wait = Tool.make({
  name: "wait",
  description: "Wait for a number of seconds. Whichever node is alive by then goes on.",
  input: Schema.Struct({ seconds: Schema.Positive }),
  sideEffect: "none",
  run: ({ seconds }, call) => Effect.as(call.sleep(seconds * 1000), "The time is up.")
})

export default Agent.make({ name: "reminder", instructions: "Remind the user of things when they ask.", tools: [wait] })
