import { Effect } from "effect"
import { Agent, Answer, Approver, Run } from "surefoot"
import { Scripted } from "surefoot/testing"
import * as Coding from "surefoot/tools/Coding"

export const coder = Agent.make({ name: "coder", tools: Coding.all })

export const approving = Effect.provideService(Approver, { ask: () => Effect.succeedSome(Answer.allow()) })

/** Has a model make these calls in one step, all approved, and gives the results that it is then shown. */
export const resultsOf = async (sandbox, calls: ReadonlyArray<readonly [string, object]>) => {
  const model = Scripted.make([{ calls: calls.map(([name, input]) => ({ name, input })) }, "Done."])
  await Run.prompt(coder, "Go").pipe(approving, Effect.provide(sandbox), Effect.provide(model.layer), Effect.runPromise)
  return model.requests[1].messages
    .filter((message) => message.role === "tool")
    .map(({ content, isError }) => ({ text: content.map((part) => part.text ?? "").join(""), isError, content }))
}
