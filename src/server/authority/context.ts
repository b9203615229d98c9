import * as Effect from "effect/Effect"
import { ActorForbidden } from "../../domain/Errors.js"
import type { JsonObject } from "../../domain/Json.js"
import { excerpt } from "../../domain/Text.js"
import type { Actor } from "../Authenticator.js"
import type { PolicySession } from "../Policy.js"
import { orRefuse } from "./decide.js"

/** Where the context of a served agent comes from. */
export interface ContextOptions<R = never> {
  /** Gives the context as JSON, which the agent's schema decodes. If it fails, the request is refused. */
  readonly derive: (
    actor: Actor,
    turn: { readonly agent: string; readonly session: PolicySession }
  ) => JsonObject | Effect.Effect<JsonObject, unknown, R>
  /** The fields that a client may set, over those that were derived. By default, none. */
  readonly fromClient?: ReadonlyArray<string> | undefined
}

/** Refuses a field that the host has not let clients set. */
export const checkGiven = (
  options: ContextOptions | undefined,
  actor: Actor,
  given: JsonObject = {}
): Effect.Effect<void, ActorForbidden> => {
  const field = Object.keys(given).find((name) => !options?.fromClient?.includes(name))
  if (field === undefined) return Effect.void
  return new ActorForbidden({
    actor: actor.id,
    message: `A client may not set ${JSON.stringify(excerpt(field, 100))} in the context.`,
    remedy: "Leave it out, or list it in the server's context.fromClient."
  })
}

export const deriveContext = (
  { derive }: ContextOptions,
  actor: Actor,
  turn: Parameters<ContextOptions["derive"]>[1],
  given: JsonObject | undefined
): Effect.Effect<JsonObject, ActorForbidden> =>
  orRefuse("context", actor, () => {
    const derived = derive(actor, turn)
    return Effect.map(Effect.isEffect(derived) ? derived : Effect.succeed(derived), (own) => ({ ...own, ...given }))
  })
