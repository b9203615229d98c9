import * as Context from "effect/Context"
import * as DefaultServices from "effect/DefaultServices"
import type * as Fiber from "effect/Fiber"
import * as Scheduler from "effect/Scheduler"
import * as Tracer from "effect/Tracer"

const defaultTracer = Context.get(DefaultServices.liveServices, Tracer.Tracer)

/** Whether anything reads this fiber's spans. Effect's default tracer sends them nowhere. */
export const isTraced = (fiber: Fiber.RuntimeFiber<unknown, unknown>): boolean => fiber.currentTracer !== defaultTracer

/** Whether it may wait for the event loop, as one that `runSync` runs may not. */
export const mayWait = (fiber: Fiber.RuntimeFiber<unknown, unknown>): boolean =>
  fiber.currentScheduler === Scheduler.defaultScheduler
