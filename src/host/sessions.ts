import * as Effect from "effect/Effect"
import { memberNamed } from "../agent/members.js"
import type * as Agent from "../agent/Agent.js"
import { InvalidInput, type StoreUnavailable } from "../domain/Errors.js"
import type { Listed } from "../domain/Stored.js"
import { Store } from "../services/Store.js"

/** A session's row in the store's list, if it exists. */
export const listingOf = (session: string): Effect.Effect<Listed | undefined, StoreUnavailable, Store> =>
  Effect.flatMap(Store, (store) => Effect.map(store.list({ session }, { limit: 1 }), ({ items }) => items[0]))

/** The agent that has this name, or the team that has a member of that name. */
export const agentNamed = <A extends Agent.Any>(agents: ReadonlyArray<A>, name: string | undefined): A | undefined =>
  agents.find((agent) => memberNamed(agent, name))

type Named = Pick<Listed, "session" | "agent" | "parent">

/** Refuses a subagent's session unless its own agent is among these. Under any other it would gain that one's tools. */
export const checkNotForeignChild = (
  agents: ReadonlyArray<Agent.Any>,
  { session, agent, parent }: Named
): Effect.Effect<void, InvalidInput> =>
  parent === undefined || agentNamed(agents, agent) !== undefined
    ? Effect.void
    : new InvalidInput({
        reason: "options",
        message: `Session ${session} is a subagent's, and goes on through its parent, session ${parent}.`,
        remedy: "Resume the parent, and answer there with the ids that the parent's own requests have."
      })

/** The one of these agents that a session belongs to. Another's session must not get their tools without its own hooks. */
export const agentOf = <A extends Agent.Any>(
  agents: ReadonlyArray<A>,
  { session, agent }: Pick<Listed, "session" | "agent">,
  remedy?: string
): Effect.Effect<A, InvalidInput> =>
  Effect.mapError(Effect.fromNullable(agentNamed(agents, agent)), () => {
    const names = agents.map(({ name }) => name).join(" or ") || "one that is served here"
    const message = `Session ${session} belongs to the agent ${agent}, not to ${names}.`
    return new InvalidInput({ reason: "options", message, ...(remedy && { remedy }) })
  })
