import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import type * as Redacted from "effect/Redacted"
import type { ProviderError } from "../../domain/Errors.js"

type Token = Effect.Effect<Redacted.Redacted, ProviderError>

/** For each token of a sign-in that can be refreshed, how to get the one that takes its place. */
export const renewals = new WeakMap<Redacted.Redacted, Token>()

/** Makes a request, and once more with renewed credentials if the server answers 401 and they can be renewed. */
export const renewingOnce = <
  Credentials extends { readonly renewed?: Effect.Effect<Credentials, ProviderError> | undefined },
  A,
  E
>(
  credentials: Effect.Effect<Credentials, ProviderError>,
  request: (credentials: Credentials) => Effect.Effect<Either.Either<A, ProviderError>, E>,
  isRenewed = false
): Effect.Effect<Either.Either<A, ProviderError>, E> =>
  Effect.matchEffect(credentials, {
    onFailure: (error) => Effect.succeed(Either.left(error)),
    onSuccess: (given) => {
      const { renewed } = given
      if (renewed === undefined || isRenewed) return request(given)
      return Effect.flatMap(request(given), (outcome) =>
        Either.isLeft(outcome) && outcome.left._tag === "ProviderUnauthorized" && outcome.left.status === 401
          ? renewingOnce(renewed, request, true)
          : Effect.succeed(outcome)
      )
    }
  })
