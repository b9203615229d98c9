import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import { InvalidInput } from "../../domain/Errors.js"
import { type Json, parseJsonOrText } from "../../domain/Json.js"
import * as Session from "../../run/Session.js"
import { current } from "../../run/session/inspect.js"
import * as Command from "../Command.js"
import * as Flag from "../Flag.js"
import { store, withStore } from "../store.js"
import * as Screen from "../terminal/Screen.js"
import { plain } from "../terminal/text.js"

/** The effect of a `call.once` has a value for its tool, and a whole call has a text for the model. */
const outputOf = (call: string, text: string): Either.Either<Json, InvalidInput> =>
  Either.mapLeft(
    call.includes("@") ? parseJsonOrText(text) : Either.right(text),
    (why) => new InvalidInput({ reason: "content", message: `In --done, ${why}.` })
  )

export const command: Command.Command = Command.make({
  args: ["ID", "CALL"],
  flags: {
    done: Flag.text("TEXT", "It took effect, and the model is shown this as its result"),
    "not-run": Flag.toggle("It did not, so a resume runs it"),
    actor: Flag.actor,
    store
  },
  run: ([session, call], flags) =>
    Effect.gen(function* () {
      const { done } = flags
      const ran = done !== undefined
      if (ran === flags["not-run"]) {
        return yield* Command.misuse("reconcile", "--done", "reconcile needs either --done TEXT or --not-run.")
      }
      const { inDoubt } = yield* withStore(
        flags,
        Effect.zipRight(
          Session.reconcile(session, call, ran ? { ran, output: yield* outputOf(call, done) } : { ran }, {
            actor: flags.actor
          }),
          current(session)
        )
      )
      const left = inDoubt.map((doubt) => doubt.call)
      const next = left.length === 0 ? "The turn can be resumed." : `Still in doubt: ${left.join(", ")}.`
      const text = `Call ${call} is recorded as ${ran ? "done" : "not run"}. ${next}`
      yield* Screen.result(flags.json, { session, call, ran, inDoubt }, plain(text))
    })
})
