import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Queue from "effect/Queue"
import type * as Scope from "effect/Scope"
import { Worker } from "node:worker_threads"
import { ToolFailure } from "../../domain/Errors.js"
import { messageOf } from "../../domain/Text.js"
import type { Limit } from "./Limits.js"

/** A tool's name, and its input as JSON text. */
export type Request = readonly [name: string, input: string]

/** Why a guest does not go on. `Calls` is the one that it can come back from. */
export type Stop =
  | { readonly _tag: "Calls"; readonly calls: ReadonlyArray<Request> }
  | { readonly _tag: "Done"; readonly text: string }
  | { readonly _tag: "Failed"; readonly text: string }
  | { readonly _tag: "Limit"; readonly limit: Limit }

type GuestMessage = Stop | { readonly _tag: "Ready" } | { readonly _tag: "Log"; readonly text: string }

/** All that a program in the worker has of this side. */
export interface Port {
  /** Loads a CommonJS file. */
  load<Exports>(path: string): Exports
  say(said: GuestMessage): void
  /** Says its last word, and ends the thread where it stands, which no guest can catch. */
  end(stop: Stop): never
  /** `Ready` is answered with an empty list. */
  listen(hear: (answers: ReadonlyArray<string>) => void): void
}

/**
 * What runs in the worker. It travels as its own source text, so that it starts alike from the sources, the package
 * and a bundle. So it may use nothing from its module but types, and its inner functions are methods or arguments:
 * a bundler that keeps names wraps any other in a call to something outside it.
 */
export type Program<Data> = (port: Port, data: Data) => void | Promise<void>

const sourceOf = <Data>(program: Program<Data>) => `
const { parentPort, workerData } = require("node:worker_threads")
;(${program.toString()})({
  load: require,
  say: (said) => parentPort.postMessage(said),
  end: (stop) => (parentPort.postMessage(stop), process.exit()),
  listen: (hear) => parentPort.on("message", hear)
}, workerData)`

export interface Guest {
  /** Lets the guest run until it stops, or its time is spent. */
  readonly resume: (answers: ReadonlyArray<string>) => Effect.Effect<Stop>
  readonly log: () => string
}

/** Starts a program in a thread of its own, which ends with the scope. */
export const start = <Data>(
  program: Program<Data>,
  workerData: Data,
  millis: number
): Effect.Effect<Guest, ToolFailure, Scope.Scope> =>
  Effect.gen(function* () {
    const inbox = yield* Queue.unbounded<Stop | undefined>()
    const notStarted = (why: string, cause?: unknown) =>
      new ToolFailure({ message: `The worker thread could not start: ${why}`, cause })
    let log = ""
    const worker = yield* Effect.acquireRelease(
      Effect.try({
        try: () =>
          new Worker(sourceOf(program), {
            eval: true,
            workerData,
            env: {},
            execArgv: [],
            resourceLimits: { stackSizeMb: 16 }
          })
            .on("message", (said: GuestMessage) => {
              if (said._tag === "Log") log += said.text
              else Queue.unsafeOffer(inbox, said._tag === "Ready" ? undefined : said)
            })
            .on("error", (error) => Queue.unsafeOffer(inbox, { _tag: "Failed", text: messageOf(error) })),
        catch: (cause) => notStarted(messageOf(cause), cause)
      }),
      (worker) => Effect.promise(() => worker.terminate())
    )
    const first = yield* Queue.take(inbox)
    if (first !== undefined) return yield* notStarted(first._tag === "Failed" ? first.text : first._tag)

    let left = millis
    const outOfTime: Stop = { _tag: "Limit", limit: "time" }
    return {
      log: () => log,
      resume: (answers) =>
        Effect.gen(function* () {
          const began = yield* Clock.currentTimeMillis
          worker.postMessage(answers)
          const stop = yield* Effect.raceFirst(Queue.take(inbox), Effect.as(Effect.sleep(Math.max(1, left)), undefined))
          left -= (yield* Clock.currentTimeMillis) - began
          return stop ?? outOfTime
        })
    }
  })
