import { expect, it } from "@effect/vitest"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Fiber from "effect/Fiber"
import * as FiberId from "effect/FiberId"
import * as Logger from "effect/Logger"
import * as Schema from "effect/Schema"
import { Agent, type Message, Session, Tool } from "surefoot"
import { Scripted } from "surefoot/testing"

export const session = "s"

export const textOf = ({ content }: Message) => content.map((part) => (part.type === "text" ? part.text : "")).join("")

/** A model that calls the tools that a prompt names, in one step, and then answers with their results. */
export const echo = () =>
  Scripted.make(({ messages }) => {
    const prompt = messages.findLastIndex((message) => message.role === "user" && !textOf(message).startsWith("("))
    const since = messages.slice(prompt + 1)
    const names = textOf(messages[prompt]!).match(/(?<=\+)\w+/g)
    if (names && !since.some(({ role }) => role === "tool")) return { calls: names.map((name) => ({ name })) }
    return since.flatMap((message) => (message.role === "assistant" ? [] : textOf(message))).join(" | ") || "Hello."
  })

/** A tool with no input that counts its runs. */
export const tool = <E = never, R = never>(
  name: string,
  run: (call: Tool.Call, runs: number) => Effect.Effect<unknown, E, R> = () => Effect.succeed(name),
  settings: Partial<Pick<Tool.Tool, "sideEffect" | "approval" | "timeout" | "lookup" | "sequential" | "input">> = {}
) => {
  const keys: Array<string> = []
  const made = Tool.make({
    name,
    description: name,
    input: Schema.Struct({}),
    ...(settings as object),
    run: (_, call) => run(call, keys.push(call.idempotencyKey))
  })
  return { ...made, keys }
}

export const agentOf = <const Tools extends ReadonlyArray<Tool.Any>>(...tools: Tools) =>
  Agent.make({ name: "agent", tools })

/** A place where work stops until it is let go. */
export const barrier = () => {
  const reached = Deferred.unsafeMake<void>(FiberId.none)
  const opened = Deferred.unsafeMake<void>(FiberId.none)
  const start = <A, E, R>(run: Effect.Effect<A, E, R>) =>
    Effect.tap(Effect.fork(run), (fiber) =>
      Effect.raceFirst(
        Deferred.await(reached),
        Effect.flatMap(Fiber.await(fiber), (exit) => Effect.die(exit))
      )
    )
  return {
    wait: Effect.zipRight(Deferred.done(reached, Exit.void), Deferred.await(opened)),
    open: Deferred.done(opened, Exit.void),
    /** Forks a run, and returns when it has come to the barrier. */
    start,
    /** Crashes a run at the barrier, which is open from then on. */
    crash: <A, E, R>(run: Effect.Effect<A, E, R>) =>
      Effect.zipRight(Effect.flatMap(start(run), Fiber.interrupt), Deferred.done(opened, Exit.void))
  }
}

/** Waits, without any clock, until a session is as wanted. */
export const until = (wanted: (info: Session.Info) => boolean, id = session) =>
  Effect.repeat(
    Effect.zipRight(
      Effect.async<void>((resume) => void setImmediate(resume, Effect.void)),
      Session.get(id)
    ),
    { until: wanted }
  )

/** A test with the echoing model, a store in memory and `TestClock`. */
export const scene = (name: string, body: (model: Scripted.Model) => Generator<unknown, void, unknown>) =>
  it.effect(name, () => {
    const model = echo()
    return Effect.provide(
      Effect.gen(() => body(model)),
      [model.layer, Logger.remove(Logger.defaultLogger)]
    ) as Effect.Effect<void>
  })

/** Checks that an effect fails with an error like this one. */
export const fails = <A, E, R>(effect: Effect.Effect<A, E, R>, like: object) =>
  Effect.map(Effect.either(effect), (result) => {
    expect(result._tag === "Left" ? result.left : result.right).toMatchObject(like)
  })
