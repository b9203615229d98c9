import * as Effect from "effect/Effect"
import type { RunEvent } from "../domain/Event.js"
import * as Screen from "./terminal/Screen.js"
import { jsonLine } from "./terminal/text.js"

let ended = false

/** Prints events for `--json`. Nothing follows `TurnEnded`, so whoever comes upon a failure may print one. */
export const print = (events: Iterable<RunEvent>): Effect.Effect<void> =>
  Effect.suspend(() => {
    let lines = ""
    for (const event of events) {
      if (ended) break
      lines += `${jsonLine(event)}\n`
      ended = event._tag === "TurnEnded"
    }
    Screen.write(lines)
    return Screen.drained
  })
