import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Redacted from "effect/Redacted"
import * as Schema from "effect/Schema"
import { createHash } from "node:crypto"
import { ActorForbidden, type InvalidConfig, type ServerUnavailable } from "../domain/Errors.js"
import { invalidSetting } from "../domain/Settings.js"
import { Name } from "../agent/input.js"
import { hasPrefix, maxTenantId } from "./authority/namespace.js"

/** Who a request is from. */
export interface Actor {
  /** The sessions that it starts have this as their `owner`. */
  readonly id: string
  /** It sees only this tenant's sessions, which have ids of their own. With none, it sees those that have none. */
  readonly tenant?: string | undefined
  /** What a `Policy` goes by. */
  readonly roles?: ReadonlyArray<string> | undefined
  /** With no `Policy`, it may use every session of its tenant, also those that have another owner or none. */
  readonly operator?: boolean | undefined
}

/** What an authenticator may read of a request. */
export interface RequestHead {
  readonly method: string
  /** The path and the query. */
  readonly url: string
  /** Their names are in lower case. */
  readonly headers: Readonly<Record<string, string | undefined>>
  readonly cookies: Readonly<Record<string, string | undefined>>
}

type Authenticated = Effect.Effect<Actor, ActorForbidden | ServerUnavailable>

/** Gives the actor that a request is from. */
export interface AuthenticatorService {
  /** `ActorForbidden` refuses the token. `ServerUnavailable` says that it cannot be checked just now. */
  readonly authenticate: (token: Redacted.Redacted, request?: RequestHead) => Authenticated
  /** For a request with no bearer token, such as one with a cookie. It is not asked about one that another site made. */
  readonly authenticateRequest?: ((request: RequestHead) => Authenticated) | undefined
  /** Every actor, where they are known in advance. A server with no policy names them when it starts. */
  readonly actors?: ReadonlyArray<Actor> | undefined
}

const isName = Schema.is(Name)

/** What is wrong with an actor, if anything. A tenant that is `null` or empty must not pass for none. */
export const flawOf = ({ id, tenant }: Actor): string | undefined => {
  if (tenant === undefined) return hasPrefix(id) ? "an id that is reserved for a tenant's actor" : undefined
  if (!isName(tenant)) return "a tenant that is not 1 to 256 characters with no control character"
  return isName(id) && Array.from(id).length <= maxTenantId
    ? undefined
    : `a tenant, and an id that is not 1 to ${maxTenantId} characters with no control character`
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
        const [flaw] = actors.flatMap((actor) => flawOf(actor) ?? [])
        if (flaw !== undefined) return invalidSetting("actors", `include one with ${flaw}`)
        const unknown = () => new ActorForbidden({ message: "The token is not known." })
        return Effect.succeed({
          actors: Array.from(known.values()),
          authenticate: (token) => Effect.mapError(Effect.fromNullable(known.get(digest(token))), unknown)
        })
      })
    )
}
