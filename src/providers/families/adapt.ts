import * as Effect from "effect/Effect"
import { type Message, textPart } from "../../domain/Message.js"
import type { Delta, ModelRequest, ReplyPart } from "../../domain/Model.js"
import { type Family, settingsFor } from "./Families.js"

/** A request as a model accepts it, and what turns its reply into one to the request as it came. */
export interface Rewritten {
  readonly request: ModelRequest
  readonly restore: (content: ReadonlyArray<ReplyPart>) => ReadonlyArray<ReplyPart>
}

export interface Adapted extends Rewritten {
  /** What was left out, at a turn's first step. */
  readonly notices: ReadonlyArray<Delta>
}

export interface Route {
  readonly id: string
  readonly family: Family
  readonly signer: string
  /** The wire itself keeps signed thinking to the history that it was made after. */
  readonly bindsThinking?: boolean | undefined
}

const opening: Message = { role: "user", content: [textPart("(The conversation begins.)")] }

const unchanged: Rewritten["restore"] = (content) => content

/** Applies the rules of a model's family that are the same on every wire and bridge. */
export const adapter = (route: Route): Effect.Effect<(request: ModelRequest) => Adapted> =>
  Effect.gen(function* () {
    const { id, family } = route
    const rewrite =
      family.maker === "anthropic" ? (yield* Effect.promise(() => import("./claude.js"))).rewriter(route) : undefined
    return (given) => {
      const { notices, temperature, maxOutputTokens } = settingsFor(family, id, given)
      let request = notices.length === 0 ? given : { ...given, temperature, maxOutputTokens }
      if (family.order && request.messages[0]?.role === "assistant") {
        request = { ...request, messages: [opening, ...request.messages] }
      }
      const told = given.step === 1 ? notices.map((message): Delta => ({ _tag: "Notice", message })) : []
      return rewrite ? { ...rewrite(request), notices: told } : { request, restore: unchanged, notices: told }
    }
  })
