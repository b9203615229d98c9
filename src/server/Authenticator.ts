import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Redacted from "effect/Redacted"
import { createHash } from "node:crypto"
import { ActorForbidden, type InvalidConfig, type ServerUnavailable } from "../domain/Errors.js"
import { invalidSetting } from "../domain/Settings.js"

/** Who a request is from. */
export interface Actor {
  /** The sessions that it starts have this as their `owner`. */
  readonly id: string
  /** It may use every session, also those that have another owner or none. */
  readonly operator?: boolean | undefined
}

/** Gives the actor that a bearer token stands for. */
export interface AuthenticatorService {
  /** `ActorForbidden` refuses the token. `ServerUnavailable` says that it cannot be checked just now. */
  readonly authenticate: (token: Redacted.Redacted) => Effect.Effect<Actor, ActorForbidden | ServerUnavailable>
}

const digest = (token: Redacted.Redacted): string =>
  createHash("sha256").update(Redacted.value(token).trim()).digest("hex")

/** Tells the server who each request is from. */
export class Authenticator extends Context.Tag("surefoot/Authenticator")<Authenticator, AuthenticatorService>() {
  /** A fixed list of tokens, each of at least 16 characters. */
  static readonly tokens = (
    actors: ReadonlyArray<Actor & { readonly token: Redacted.Redacted }>
  ): Layer.Layer<Authenticator, InvalidConfig> =>
    Layer.effect(
      Authenticator,
      Effect.suspend(() => {
        // A look-up by digest takes no longer for a token that is nearly right.
        const known = new Map(actors.map(({ token, ...actor }) => [digest(token), actor]))
        if (
          known.size < actors.length ||
          actors.some(({ token }) => !/^[\x21-\x7e]{16,}$/.test(Redacted.value(token).trim()))
        ) {
          return invalidSetting("token", "must be at least 16 ASCII characters with no space, and stand for one actor")
        }
        const unknown = () => new ActorForbidden({ message: "The token is not known." })
        return Effect.succeed({
          authenticate: (token) => Effect.mapError(Effect.fromNullable(known.get(digest(token))), unknown)
        })
      })
    )
}
