import { MalformedResponse } from "../../domain/Errors.js"
import { malformed, type Party } from "../wire/Failure.js"

/** The library also refuses a call to an unknown tool, or with broken arguments, which the next attempt may not make. */
export const unreadable = (party: Party, detail: string): MalformedResponse =>
  new MalformedResponse({
    ...malformed(party, "shape", "", detail),
    reason: "shape",
    message: `${party.provider} sent a frame or a call that @effect/ai could not read.`,
    retryable: true
  })
