import { type EncodedError, encode, isSurefootError, type SurefootError } from "../domain/Errors.js"
import { isJsonObject } from "../domain/Json.js"
import * as Screen from "./terminal/Screen.js"
import { plain } from "./terminal/text.js"

const statuses: Readonly<Record<string, number>> = {
  InvalidConfig: 2,
  InvalidWorkspace: 2,
  InvalidAgent: 2,
  InvalidInput: 2,
  EmptyPrompt: 2,
  WorkspaceMismatch: 2,
  BudgetExhausted: 3,
  MaxStepsExceeded: 3,
  Suspended: 4,
  ResumeReplayBlocked: 4,
  TurnCancelled: 130
} satisfies Partial<Record<SurefootError["_tag"], number>>

/** The exit status for an error's tag. */
export const statusOf = (tag: string): number => statuses[tag] ?? 1

/** A failure, with the lines that say how to go on from it. */
export class Advised {
  constructor(
    readonly failure: unknown,
    readonly advice: ReadonlyArray<string>
  ) {}
}

export const unadvised = (failure: unknown): unknown => (failure instanceof Advised ? failure.failure : failure)

/** An error's name and message, on one line. */
export const headline = (error: EncodedError, paint: Screen.Paint): string => {
  const tag = error._tag === "Downstream" ? String(error.tag) : error._tag
  return `${paint(statusOf(error._tag) > 2 ? "yellow" : "red", plain(tag))}: ${plain(error.message)}`
}

/** Prints a failure's message and remedy, and never a stack. */
export const print = (failure: unknown): void => {
  const original = unadvised(failure)
  const error = encode(original)
  const cause = isJsonObject(error.cause) ? String(error.cause.message) : ""
  Screen.note(headline(error, Screen.paint))
  if (!error.message.includes(cause.replace(/\.$/, ""))) Screen.note(Screen.paint("dim", `Cause: ${plain(cause)}`))
  const advice = failure instanceof Advised ? failure.advice : []
  // For a pause or a doubt, the advice is the remedy spelled out.
  const isSpelledOut = statusOf(error._tag) === 4 && advice.length > 0
  if (isSurefootError(original) && !isSpelledOut) Screen.note(plain(error.remedy))
  for (const line of advice) Screen.note(line)
}
