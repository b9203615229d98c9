import * as Schema from "effect/Schema"
import { define } from "./define.js"

/** A hook broke, so the turn stopped rather than go on unchecked. */
export class HookFailed extends define("HookFailed", {
  family: "Hook",
  about: "A hook broke, so the turn stopped rather than go on unchecked.",
  remedy: "Repair the hook, then resume the turn.",
  reasons: {
    failed: "Repair the hook, whose own error is the cause, then resume the turn.",
    timeout: { remedy: "Resume the turn, or give the hook a longer timeout.", retryable: true },
    "invalid-decision": "Make the hook return only what its stage allows, then resume the turn."
  },
  fields: { hook: Schema.String, stage: Schema.String }
}) {}

/** A hook refused to let the turn go on. */
export class Refused extends define("Refused", {
  family: "Hook",
  about: "A hook refused to let the turn go on.",
  remedy: "Show the explanation to the user, or send another prompt.",
  fields: { hook: Schema.String, explanation: Schema.String }
}) {}

/** The turn belongs to another agent. */
export class Handoff extends define("Handoff", {
  family: "Hook",
  about: "The turn belongs to another agent.",
  remedy: "Resume the session with the agent that is named.",
  fields: { agent: Schema.String, explanation: Schema.String }
}) {}

/** A hook broke, refused, or handed the turn to another agent. */
export type HookError = HookFailed | Refused | Handoff
