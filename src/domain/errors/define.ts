import type * as Cause from "effect/Cause"
import * as Data from "effect/Data"
import * as Schema from "effect/Schema"
import { PartialReport } from "../Report.js"
import { headAndTail } from "../Text.js"

/** Guards test this, so a user's own error that happens to share a tag is never taken for ours. */
export const Brand: unique symbol = Symbol.for("surefoot/Error")

export type Family = "Provider" | "Store" | "Sandbox" | "Hook" | "Turn" | "Tool" | "Set-up" | "Features"

/** The remedy for one reason, and whether it differs from its tag in being worth a retry. */
type Reason = string | { readonly remedy: string; readonly retryable: boolean }

/** What the reference page and `surefoot explain` say about a tag. */
export interface Definition {
  readonly family: Family
  readonly about: string
  readonly remedy: string
  readonly retryable?: boolean
  readonly reasons?: Readonly<Record<string, Reason>>
  readonly fields?: Schema.Struct.Fields
}

/** What every Surefoot error has. */
export interface ErrorBase<Tag extends string> extends Cause.YieldableError {
  readonly [Brand]: Family
  readonly _tag: Tag
  /** What happened, to what. It never holds a credential. */
  readonly message: string
  /** What to do next, in one sentence. */
  readonly remedy: string
  /** Whether the same input may succeed later. */
  readonly retryable: boolean
  /** The original failure, where there was one. */
  readonly cause?: unknown
  /** What the turn had done, on an error that left one. */
  readonly report?: PartialReport | undefined
}

interface Overrides {
  readonly message?: string | undefined
  readonly remedy?: string | undefined
  readonly retryable?: boolean | undefined
  readonly cause?: unknown
  readonly report?: PartialReport | undefined
}

/** Empty in the package. closedReasons.d.ts adds `closed` to it while Surefoot's own source is checked. */
// eslint-disable-next-line @typescript-eslint/no-empty-object-type
export interface ReasonCheck {}

/** A later release may add a reason, so a user's code must allow for any string. */
type Reasons<Known> = [keyof ReasonCheck] extends [never] ? Known | (string & {}) : Known

type Fields<Known, Own extends Schema.Struct.Fields> = Schema.Struct.Type<Own> &
  ([Known] extends [never] ? unknown : { readonly reason: Reasons<Known> })

export interface ErrorClass<Tag extends string, F> {
  new (...props: object extends F ? [props?: F & Overrides] : [props: F & Overrides]): ErrorBase<Tag> & F
  readonly tag: Tag
  readonly definition: Definition
}

export const adviceFor = (definition: Definition, reason: unknown): { remedy: string; retryable: boolean } => {
  const { reasons = {}, remedy, retryable = false } = definition
  const found = typeof reason === "string" && Object.hasOwn(reasons, reason) ? reasons[reason] : undefined
  return typeof found === "object" ? found : { remedy: found ?? remedy, retryable }
}

/** The fields of an error's JSON form, less its tag and cause. */
export const fieldsOf = (definition: Definition): Schema.Struct.Fields => ({
  ...(definition.reasons && { reason: Schema.String }),
  ...definition.fields,
  message: Schema.String,
  remedy: Schema.String,
  retryable: Schema.Boolean,
  report: Schema.optional(PartialReport)
})

const maxMessageLength = 64 * 1024

/**
 * A message may quote a name of any length, and goes on to logs and clients. One that was cut is short enough not to be
 * cut again. A tool's message is the model's result, and stays whole.
 */
const bounded = ({ family }: Definition, message: string): string =>
  family !== "Tool" && message.length > maxMessageLength ? headAndTail(message, maxMessageLength - 100) : message

/** A `Data.TaggedError` whose message, remedy and retryability default to what its definition says. */
export const define = <
  Tag extends string,
  Known extends string = never,
  Own extends Schema.Struct.Fields = Record<never, never>
>(
  tag: Tag,
  definition: Definition & { readonly reasons?: Readonly<Record<Known, Reason>>; readonly fields?: Own }
): ErrorClass<Tag, Schema.Simplify<Fields<Known, Own>>> => {
  class Base extends Data.TaggedError<string>(tag)<Overrides> {
    static readonly tag = tag
    static readonly definition = definition
    constructor(props: Overrides & { readonly reason?: string } = {}) {
      const advice = adviceFor(definition, props.reason)
      super({
        ...props,
        message: bounded(definition, props.message ?? definition.about),
        remedy: props.remedy ?? advice.remedy,
        retryable: props.retryable ?? advice.retryable
      })
    }
    get [Brand](): Family {
      return definition.family
    }
  }
  // Data.TaggedError copies its props onto the instance, which a class with generic fields cannot declare.
  return Base as unknown as ErrorClass<Tag, Schema.Simplify<Fields<Known, Own>>>
}
