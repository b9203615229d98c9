// Usage: SEED FACTOR [TARGET…]. Tells descriptor 3 of each case before it runs, and of each fault and each total.
import { Cause, Effect, Exit, FastCheck, Logger, Option } from "effect"
import { writeSync } from "node:fs"
import { Errors } from "surefoot"
import { cases } from "./mutate.js"
import * as commands from "./targets/commands.js"
import * as server from "./targets/server.js"
import * as stored from "./targets/stored.js"
import * as wires from "./targets/wires.js"
import * as workspace from "./targets/workspace.js"

const [seed, factor, ...only] = process.argv.slice(2)
const tell = (line) => writeSync(3, `${JSON.stringify(line)}\n`)

let current
const fault = (cause) => tell({ ...current, fault: Cause.pretty(cause).slice(0, 700) })

// A host logs the defect of a turn that it runs in the background.
const loggedDefects = Logger.replace(
  Logger.defaultLogger,
  Logger.make(({ cause }) => Cause.isDie(cause) && fault(cause))
)

const fuzz = (target, { runs, setUp, refusesAll }) =>
  Effect.gen(function* () {
    const attempt = yield* setUp
    const total = { target, accepted: 0, refused: 0, refusesAll }
    const all = FastCheck.sample(cases, { seed: Number(seed), numRuns: runs * Number(factor) })
    for (const [index, given] of all.entries()) {
      tell((current = { target, index }))
      const exit = yield* Effect.exit(Effect.scoped(Effect.suspend(() => attempt(given))))
      if (Exit.isSuccess(exit)) total.accepted++
      else if (!Cause.isDie(exit.cause) && Option.exists(Cause.failureOption(exit.cause), Errors.isSurefootError)) {
        total.refused++
        yield* Effect.sync(() => JSON.stringify(Errors.encode(Cause.squash(exit.cause)))).pipe(
          Effect.catchAllCause((cause) => Effect.sync(() => fault(cause)))
        )
      } else fault(exit.cause)
    }
    tell(total)
  }).pipe(Effect.scoped, Effect.provide(loggedDefects), Effect.runPromise)

for (const [name, target] of Object.entries({ ...wires, ...stored, ...workspace, ...commands, ...server })) {
  if (only.length === 0 || only.includes(name)) await fuzz(name, target)
}
