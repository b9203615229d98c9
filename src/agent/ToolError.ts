/**
 * Carries an error of the agent's own type through the engine. A tool may fail with anything, another session's
 * `SessionBusy` or `Suspended` included, and in here it cannot be taken for a failure of this turn.
 */
export class ToolError<out E> {
  readonly _tag = "ToolError"
  constructor(readonly error: E) {}
}

/** Takes the wrapper off, where a failure leaves the engine. */
export const unwrap = <Ours, E>(failure: Ours | ToolError<E>): Ours | E =>
  failure instanceof ToolError ? failure.error : failure
