import * as Effect from "effect/Effect"
import type { InvalidAgent, InvalidConfig } from "../domain/Errors.js"
import { invalidSetting } from "../domain/Settings.js"
import type { Agent, Any } from "./Agent.js"
import { compile } from "./compile.js"

// A team has its first member's fields, but only its members ever run. So code outside the engine reads an agent's
// name, tools and output through `membersOf`, and changes them through `mapMembers`.

/** A team's members, or the agent alone. */
export const membersOf = (agent: Any): ReadonlyArray<Any> => agent.team?.members ?? [agent]

/** The member that has this name. A session is listed under the name of the member that ran last. */
export const memberNamed = (agent: Any, name: string | undefined): Any | undefined =>
  membersOf(agent).find((member) => member.name === name)

/** Changes an agent, or each member of a team. */
export const mapMembers = <Output, E, R>(
  agent: Agent<Output, E, R>,
  change: (member: Agent<Output, E, R>) => Agent<Output, E, R>
): Agent<Output, E, R> => {
  const { team, ...own } = agent
  if (team === undefined) return change(agent)
  // A team's type is the union of its members' types, so each member fits it.
  const members = (team.members as ReadonlyArray<Agent<Output, E, R>>).map((member) => change(member))
  return { ...change(own), team: { ...team, members } }
}

/** Checks these agents, and gives each under the names of all its members. */
export const byMemberName = (
  agents: ReadonlyArray<Any>
): Effect.Effect<ReadonlyMap<string, Any>, InvalidAgent | InvalidConfig> =>
  Effect.flatMap(Effect.forEach(agents, compile), () => {
    const names = agents.flatMap((agent) => membersOf(agent).map(({ name }) => [name, agent] as const))
    const byName = new Map(names)
    return byName.size < names.length
      ? Effect.fail(invalidSetting("agents", "must have different names"))
      : Effect.succeed(byName)
  })
