import * as Effect from "effect/Effect"
import type * as Option from "effect/Option"
import type { SurefootError } from "../domain/Errors.js"
import { type InputRequest, isGate } from "../domain/Request.js"
import type * as Agent from "../agent/Agent.js"
import { membersOf } from "../agent/members.js"
import * as HostSandbox from "../sandboxes/Host.js"
import * as Coding from "../tools/Coding.js"

/** A tool of the user's own, in any member of a team, may share a name with ours and do something else with its input. */
const isCoding = (agent: Agent.Any, request: InputRequest): boolean => {
  const { call, name } = request
  const named = membersOf(agent).flatMap(({ tools }) => tools.filter((tool) => tool.name === name))
  const isOurs = named.length > 0 && named.every((tool) => Coding.all.some((ours) => ours === tool))
  return isOurs && isGate(request) && !call.includes("/")
}

/** What the call that waits for approval would do to a file, if it is our `write` or `edit`. */
export const changeOf = (
  agent: Agent.Any,
  directory: string | undefined,
  request: InputRequest & { readonly session: string }
): Effect.Effect<Option.Option<Coding.Change>, SurefootError> =>
  directory === undefined || !isCoding(agent, request)
    ? Effect.succeedNone
    : // The files are read where they lie, since a second box beside the turn's own could disturb it.
      HostSandbox.make({ directory }).pipe(
        Effect.flatMap((sandbox) => sandbox.acquire(request.session)),
        Effect.flatMap((box) => Coding.preview(request.name, request.input, box)),
        Effect.scoped
      )
