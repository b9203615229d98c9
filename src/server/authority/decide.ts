import * as Effect from "effect/Effect"
import { ActorForbidden } from "../../domain/Errors.js"
import { excerpt } from "../../domain/Text.js"
import type { Actor } from "../Authenticator.js"
import type { Attempt, PolicyService } from "../Policy.js"

/** Whether an attempt is allowed. It fails if the policy could not say. */
export type Decide = ((attempt: Attempt) => Effect.Effect<boolean, ActorForbidden>) & Pick<PolicyService, "explain">

const patienceMillis = 10_000

const withoutPolicy: Decide = ({ actor, action, session }) =>
  Effect.succeed(action === "manifest" || Boolean(actor.operator) || session?.owner === actor.id)

/** What went wrong in a host's own function is logged. It may name the host's systems, so the client is not told. */
export const orRefuse = <A>(
  what: string,
  { id }: Actor,
  work: () => Effect.Effect<A, unknown>
): Effect.Effect<A, ActorForbidden> =>
  Effect.suspend(work).pipe(
    Effect.timeout(patienceMillis),
    Effect.interruptible,
    Effect.catchAllCause((cause) =>
      Effect.zipRight(
        Effect.logError(`The server's ${what} failed.`, cause),
        new ActorForbidden({
          actor: id,
          message: `The server's ${what} failed, so the request is refused.`,
          remedy: "Try again. The server's log has the cause."
        })
      )
    )
  )

export const decider = (policy: PolicyService | undefined): Decide =>
  policy === undefined
    ? withoutPolicy
    : Object.assign(
        (attempt: Attempt) =>
          Effect.map(
            orRefuse("policy", attempt.actor, () => policy.allows(attempt)),
            (verdict: unknown) => verdict === true
          ),
        { explain: (attempt: Attempt) => policy.explain?.(attempt) }
      )

const refusal = (attempt: Attempt, why: string | undefined): ActorForbidden => {
  const { actor, action, session } = attempt
  const request = "request" in attempt ? ` (request ${attempt.request.request})` : ""
  const message =
    action === "read"
      ? `Session ${session.id} is not ${actor.id}'s.`
      : `The policy refuses ${actor.id} the action "${action}"${session ? ` in session ${session.id}` : ""}${request}.${why ? ` ${why}` : ""}`
  return new ActorForbidden({ actor: actor.id, message })
}

export const permit = (decide: Decide, attempt: Attempt): Effect.Effect<void, ActorForbidden> =>
  Effect.flatMap(decide(attempt), (isAllowed) =>
    isAllowed
      ? Effect.void
      : Effect.flatMap(
          orRefuse("policy", attempt.actor, () => Effect.succeed(decide.explain?.(attempt))),
          (why) => refusal(attempt, why)
        )
  )

const maxNamed = 20

const named = (actors: ReadonlyArray<Actor>): string => {
  const names = actors.map(({ id, tenant }) => excerpt(tenant === undefined ? id : `${id} of ${tenant}`, 100))
  return names.slice(0, maxNamed).join(", ") + (names.length > maxNamed ? ` and ${names.length - maxNamed} more` : "")
}

/** Says what each actor of a server with no policy may do. An authenticator that does not list them may have many. */
export const warnOfNoPolicy = (actors: ReadonlyArray<Actor> | undefined): Effect.Effect<void> => {
  if (actors !== undefined && new Set(actors.map(({ id, tenant }) => JSON.stringify([id, tenant]))).size < 2)
    return Effect.void
  const [operators, owners] = [true, false].map((is) => actors && named(actors.filter((one) => !!one.operator === is)))
  const lines = [
    "This server has no Server.Policy, so roles count for nothing, and every actor reads every agent's manifest.",
    owners !== "" &&
      `In its own sessions, each actor${owners ? ` (${owners})` : ""} may do anything: approve and edit its own calls, settle deferred work, signal, reconcile, override bounds, export and remove.`,
    operators !== "" &&
      `An operator${operators ? ` (${operators})` : ""} may do anything in every session of its tenant.`
  ]
  return Effect.logWarning(lines.filter(Boolean).join(" "))
}
