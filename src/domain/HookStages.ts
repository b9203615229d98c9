import * as Schema from "effect/Schema"
import { Array, Boolean, Literal, Record, String, Struct, optional } from "effect/Schema"
import { Json, JsonObject } from "./Json.js"
import { type CallPart, Content, Message } from "./Message.js"
import { ToolChoice } from "./Model.js"
import type { PartialReport } from "./Report.js"

const Text = String.pipe(Schema.pattern(/\S/, { message: () => "must not be blank" }))

/** What every stage is told. `state` is what hooks have set in this session. */
export interface StageContext {
  readonly session: string
  /** Whom the session belongs to. On a server, that is the actor that started it. */
  readonly owner?: string | undefined
  readonly tenant?: string | undefined
  /** The session that delegated to this one, where this is a subagent's. */
  readonly parent?: string | undefined
  readonly agent: string
  readonly turn: number
  readonly state: JsonObject
}

/** What each stage is shown. */
export interface StageEvents {
  readonly beforeTurn: StageContext & {
    readonly input: ReadonlyArray<Content>
    readonly tools: ReadonlyArray<string>
    /** The conversation before this input, as far as compaction has kept it. */
    readonly messages?: ReadonlyArray<Message> | undefined
    /** The input came from `Session.steer`. Only `input` and `refuse` count then, and a refusal drops the message. */
    readonly steered: boolean
  }
  readonly beforeStep: StageContext & {
    readonly step: number
    readonly messages: ReadonlyArray<Message>
    readonly tools: ReadonlyArray<string>
  }
  readonly onDeltas: StageContext & {
    readonly step: number
    readonly kind: "text" | "reasoning"
    readonly text: string
    /** No more of this kind will come, so nothing can be held back. */
    readonly final: boolean
  }
  readonly afterStep: StageContext & {
    readonly step: number
    readonly text: string
    readonly calls: ReadonlyArray<Pick<CallPart, "id" | "name" | "input">>
    readonly finish: string
  }
  readonly beforeTool: StageContext & {
    readonly call: string
    readonly name: string
    readonly input: JsonObject
    /** The conversation, up to and including the reply that made this call. */
    readonly messages: ReadonlyArray<Message>
  }
  readonly afterTool: StageContext & {
    readonly call: string
    readonly name: string
    readonly input: JsonObject
    readonly output: Json
    readonly isError: boolean
  }
  readonly afterTurn: StageContext & { readonly output: Json; readonly report: PartialReport }
}

export type Stage = keyof StageEvents

const refuse = optional(Text)

const preparation = {
  /** Added to the agent's instructions. */
  instructions: optional(Array(Text)),
  /** Shown to the model as user text, after the prompt or at the end of the conversation. */
  context: optional(Array(Text)),
  /** Switches the agent's tools on or off by name. */
  tools: optional(Record({ key: String, value: Boolean })),
  /** Merged into the session's state. */
  state: optional(JsonObject),
  /** Each becomes a `Notice` event. */
  notices: optional(Array(Text)),
  handoff: optional(Struct({ agent: Text, explanation: String })),
  refuse
}

/** What each stage may decide. Any other field is an invalid decision, so a misspelt `deny` lets nothing through. */
export const decisions = {
  beforeTurn: Struct({ ...preparation, input: optional(Array(Content).pipe(Schema.minItems(1))) }),
  beforeStep: Struct({
    ...preparation,
    messages: optional(Array(Message).pipe(Schema.minItems(1))),
    toolChoice: optional(ToolChoice)
  }),
  onDeltas: Struct({
    text: optional(String),
    /** Kept back, and put in front of the next text that this hook sees. */
    hold: optional(String),
    refuse
  }),
  afterStep: Struct({ text: optional(String), retry: optional(Text), refuse }),
  beforeTool: Struct({
    input: optional(JsonObject),
    /** `required` wins over `waived`, which lifts only the tool's own `approval`. */
    approval: optional(Literal("required", "waived")),
    deny: optional(Text),
    refuse
  }),
  afterTool: Struct({ output: optional(Json), isError: optional(Boolean) }),
  afterTurn: Struct({ output: optional(Json), retry: optional(Text), refuse })
}

/** What a hook may return from a stage. */
export type Decision<S extends Stage> = (typeof decisions)[S]["Type"]
