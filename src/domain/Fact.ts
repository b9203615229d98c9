import * as Schema from "effect/Schema"
import { Array, Boolean, Literal, Number, Record, String, Struct, TaggedStruct, optional } from "effect/Schema"
import { EncodedError } from "./errors/codec.js"
import { Json, JsonObject } from "./Json.js"
import { AssistantPart, Content, Message } from "./Message.js"
import { AnswerSchema, InputRequest } from "./Request.js"
import { Cost, Usage } from "./Usage.js"

/** The version of the entries that this release writes, and the newest that it reads. */
export const entryVersion = 1

const run = {
  agent: String,
  workspace: optional(String),
  maxSteps: optional(Number),
  deadlineMs: optional(Number),
  providerOptions: optional(Record({ key: String, value: JsonObject }))
}

/** What a journal entry says. docs/format.md describes each one. */
export const Fact = Schema.Union(
  TaggedStruct("SessionStarted", {
    nonce: String,
    owner: optional(String),
    parent: optional(String),
    depth: optional(Number),
    history: optional(Array(Message))
  }),
  TaggedStruct("Forked", { nonce: String, from: String }),
  TaggedStruct("TurnStarted", { ...run, input: Array(Content), key: optional(String), digest: optional(String) }),
  TaggedStruct("TurnResumed", run),
  TaggedStruct("Prepared", {
    input: optional(Array(Content)),
    instructions: optional(Array(String)),
    context: optional(Array(String)),
    tools: optional(Record({ key: String, value: Boolean }))
  }),
  TaggedStruct("StateSet", { state: JsonObject }),
  TaggedStruct("Replied", {
    content: Array(AssistantPart),
    discarded: optional(Boolean),
    model: String,
    finish: String,
    usage: Usage,
    cost: Cost
  }),
  TaggedStruct("Corrected", { text: String }),
  TaggedStruct("CallAdded", { call: String, parent: String, key: String, name: String, input: JsonObject }),
  TaggedStruct("CallStarted", { call: String, once: Boolean, input: optional(JsonObject) }),
  TaggedStruct("CallPaused", { call: String, withdrawn: optional(Array(String)) }),
  TaggedStruct("CallEnded", { call: String, output: Json, isError: Boolean }),
  TaggedStruct("Reconciled", { call: String }),
  TaggedStruct("CallReleased", { call: String, name: optional(String) }),
  TaggedStruct("OnceStarted", { call: String, name: String }),
  TaggedStruct("OnceEnded", { call: String, name: String, value: Json, failed: optional(Boolean) }),
  TaggedStruct("Requested", {
    request: InputRequest,
    holder: String,
    key: optional(String),
    forced: optional(Boolean)
  }),
  TaggedStruct("Answered", {
    request: String,
    answer: AnswerSchema,
    by: optional(Literal("clock", "signal", "grant"))
  }),
  TaggedStruct("Delegated", { call: String, key: String, session: String }),
  TaggedStruct("ChildSpent", { session: String, usage: Usage, cost: Cost }),
  TaggedStruct("Steered", { input: Array(Content) }),
  TaggedStruct("Signalled", { name: String, payload: Json }),
  TaggedStruct("SandboxUsed", {}),
  TaggedStruct("Compacted", {
    /** The messages before this one are shortened: replaced by the summary, or else stripped of tool output. */
    before: Number,
    summary: optional(String),
    /** Each later tool result is cut to this many characters. */
    clip: optional(Number),
    tokensBefore: Number,
    tokensAfter: Number,
    usage: optional(Usage),
    cost: optional(Cost)
  }),
  TaggedStruct("TurnEnded", {
    status: Literal("completed", "failed", "suspended", "cancelled"),
    output: optional(Json),
    error: optional(EncodedError)
  })
)
export type Fact = typeof Fact.Type

export type FactOf<Tag extends Fact["_tag"]> = Extract<Fact, { readonly _tag: Tag }>

/** A fact with its place, its format version and its time. */
export const JournalEntry = Struct({ seq: Number, v: Literal(entryVersion), at: Number, fact: Fact })
export type JournalEntry = typeof JournalEntry.Type

/** What `Session` leaves in a session's inbox. */
export const Control = Schema.Union(
  TaggedStruct("Cancel", { turn: Number }),
  TaggedStruct("Steer", { input: Array(Content), turn: optional(Number) }),
  TaggedStruct("Signal", { name: String, payload: Json })
)
export type Control = typeof Control.Type
