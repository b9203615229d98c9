import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import { Workflow } from "surefoot"

/** A workflow for every host: a step that can be undone, an approval, and a step that gives the output. */
export const claimOf = (log: Array<string> = []) => {
  const did = (name: string) => Effect.sync(() => (log.push(name), name))
  return Workflow.make({
    name: "claim",
    input: Schema.Struct({ amount: Schema.Number }),
    output: Schema.Struct({ receipt: Schema.String }),
    run: ({ amount }, flow) =>
      Effect.gen(function* () {
        yield* flow.step("hold", { compensate: () => did(`release ${amount}`) }, did(`hold ${amount}`))
        if (amount > 100) yield* flow.approve(`Pay ${amount}?`)
        return { receipt: yield* flow.step("pay", { success: Schema.String }, did(`paid ${amount}`)) }
      })
  })
}
