import type { Agent, Any } from "./Agent.js"

// A team has its first member's fields, but only its members ever run. So code outside the engine reads an agent's
// name, tools and output through `membersOf`, and changes them through `mapMembers`.

/** A member's tools, after the team's were changed. A tool that stands in for the first member's goes to no other. */
const changedTools = (own: Any["tools"], before: Any["tools"], after: Any["tools"]): Any["tools"] => {
  const added = after.filter(({ name }) => !before.some((tool) => tool.name === name))
  const kept = own.flatMap((tool) => (before.includes(tool) ? after.filter(({ name }) => name === tool.name) : [tool]))
  return [...kept, ...added.filter((tool) => !own.includes(tool))]
}

/** Text that was put around the team's instructions goes around a member's own. Any other text replaces them. */
const changedInstructions = (own = "", before = "", after = ""): string =>
  before === "" ? [own, after].filter(Boolean).join("\n\n") : after.replace(before, () => own)

/** An agent comes here unchecked, and may be from a program without types. */
const isWellFormed = (agent: Any): boolean =>
  Array.isArray(agent?.tools) && agent.tools.every(Boolean) && typeof (agent.instructions ?? "") === "string"

/** A team's members, or the agent alone. What `{ ...team, field }` has changed is changed in each member. */
export const membersOf = (agent: Any): ReadonlyArray<Any> => {
  const { team, name, tools, instructions, ...settings } = agent
  const first = team?.members[0]
  if (!team || !first) return team?.members ?? [agent]
  // `compile` reports what is wrong with them.
  if (![agent, ...team.members].every(isWellFormed)) return team.members.with(0, { ...first, tools, instructions })
  const before = new Map(Object.entries(first))
  const changed = Object.entries(settings).filter(([key, value]) => value !== before.get(key))
  if (changed.length === 0 && tools === first.tools && instructions === first.instructions) return team.members
  return team.members.map((member) => ({
    ...member,
    ...Object.fromEntries(changed),
    tools: member === first ? tools : changedTools(member.tools, first.tools, tools),
    instructions:
      instructions === first.instructions
        ? member.instructions
        : changedInstructions(member.instructions, first.instructions, instructions)
  }))
}

/** The member that has this name. A session is listed under the name of the member that ran last. */
export const memberNamed = (agent: Any, name: string | undefined): Any | undefined =>
  membersOf(agent).find((member) => member.name === name)

/** Changes an agent, or each member of a team. */
export const mapMembers = <Output, E, R>(
  agent: Agent<Output, E, R>,
  change: (member: Agent<Output, E, R>) => Agent<Output, E, R>
): Agent<Output, E, R> => {
  const { team } = agent
  if (team === undefined) return change(agent)
  // A team's type is the union of its members' types, so each member fits it.
  const members = (membersOf(agent) as ReadonlyArray<Agent<Output, E, R>>).map((member) => change(member))
  return { ...(members[0] ?? agent), team: { ...team, members } }
}
