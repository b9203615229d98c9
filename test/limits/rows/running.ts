import { Effect, Logger, LogLevel, Schema } from "effect"
import { join } from "node:path"
import { Agent, Answer, Errors, Run, Session, Store, Tool } from "surefoot"
import * as Team from "surefoot/team/Team"
import { Scripted } from "surefoot/testing"
import { agentWith, tool } from "../../support/agents.js"
import { fails, limit, gives, tells } from "../Row.js"
import { called, directoryWith, nested, plain, replying, scripted, text, times } from "../scene.js"

const idle = tool("idle", () => Effect.void, { sideEffect: "none" })
const each = (n, act) =>
  Effect.forEach(
    times(n, (index) => index),
    act,
    { discard: true }
  )
const napping = tool("nap", (_, call) => call.waitFor("up", Schema.Null), { sideEffect: "none" })

/** Leaves a session, whose model takes a nap, due to wake. */
const due = (agent, session) =>
  Effect.zipRight(Effect.flip(Run.prompt(agent, "Go", { session })), Session.signal(session, "up"))

/** Holds all who enter until a moment after `room` have, and counts how many of them were inside at once. */
const crowd = (total, room) =>
  Effect.gen(function* () {
    let [inside, most] = [0, 0]
    const [full, done] = [yield* Effect.makeLatch(), yield* Effect.makeLatch()]
    const enter = Effect.gen(function* () {
      most = Math.max(most, ++inside)
      if (inside === room) yield* Effect.delay(full.open, 50)
      yield* full.await
      inside--
      if (--total === 0) yield* done.open
    })
    return { enter, most: () => most, done: done.await }
  })

const checked = (fields) => Agent.check(Agent.make({ name: "a", ...fields }))
const prompted = (input, options?) => Run.prompt(plain, input, options).pipe(scripted())
const tooLarge = fails("InvalidInput too-large", /limit of 67108864 /)

export const agents = {
  title: "Agents",
  about: "The options are fields of [`Agent.make`](agents.md), and `maxHandoffs` is [a team's](teams.md).",
  rows: [
    limit("An agent's name", "128 characters", fails("InvalidAgent"), (n) => checked({ name: text(n) })),
    limit("A tool's name", "64 characters", fails("InvalidAgent"), (n) =>
      checked({ tools: [{ ...idle, name: text(n) }] })
    ),
    limit("An agent's tools", "1,024", fails("InvalidAgent"), (n) =>
      checked({ tools: times(n, (index) => ({ ...idle, name: `t${index}` })) })
    ),
    limit("A `deadline` or a tool's `timeout`", "2,147,483,647 ms, over 24 days", fails("InvalidAgent"), (n) =>
      checked({ deadline: n, tools: [{ ...idle, timeout: n }] })
    ),
    limit(
      "Steps in a turn",
      "100",
      fails("MaxStepsExceeded"),
      (n) => Run.prompt(agentWith(idle), "Go").pipe(scripted(() => (--n > 0 ? Scripted.call("idle") : "Done."))),
      { option: "maxSteps" }
    ),
    limit(
      "Calls of a step that run at once",
      "8",
      gives("The rest wait"),
      function* (n) {
        const { enter, most } = yield* crowd(n, 8)
        yield* replying(
          agentWith(tool("busy", () => enter, { sideEffect: "none" })),
          times(n, () => ({ name: "busy" }))
        )
        return most() < n
      },
      { option: "concurrency" }
    ),
    limit(
      "Answers that are sent back in a turn",
      "2",
      fails("OutputMismatch"),
      (n) =>
        Run.prompt(Agent.make({ name: "a", output: Schema.Struct({ a: Schema.Number }) }), "Go").pipe(
          scripted(() => Scripted.call("final_answer", n-- > 0 ? {} : { a: 1 }))
        ),
      { option: "outputRetries" }
    ),
    limit(
      "Handoffs in a turn",
      "8",
      fails("Handoff"),
      (n) => {
        const member = (name, other) => Agent.make({ name, tools: [Team.handoff(other, "")] })
        return Run.prompt(Team.make([member("a", "b"), member("b", "a")]), "Go").pipe(
          scripted(({ tools }) => (n-- > 0 ? Scripted.call(tools[0].name, { reason: "" }) : "Done."))
        )
      },
      { option: "maxHandoffs" }
    )
  ]
}

/** Does something to the session `s`, which waits for the answer to a question. */
const whileAsking = (act) =>
  Effect.gen(function* () {
    const agent = agentWith(tool("ask", (_, call) => Effect.asVoid(call.ask("Which?"))))
    const { requests } = yield* Effect.flip(Run.prompt(agent, "Go", { session: "s" }))
    yield* act(agent, requests[0].request)
  }).pipe(scripted(({ messages }) => (messages.length === 1 ? Scripted.call("ask") : "Done.")))

export const turns = {
  title: "Turns and sessions",
  about: "See [running](running.md). Images and files count in base64.",
  rows: [
    limit("A prompt", "64 Mi characters", tooLarge, (n) => prompted(text(n)), { slow: "at" }),
    limit("A steering message", "64 Mi characters", tooLarge, (n) => whileAsking(() => Session.steer("s", text(n))), {
      slow: "at"
    }),
    limit(
      "A `history`",
      "64 Mi characters",
      tooLarge,
      (n) =>
        prompted("Go", {
          history: [
            { role: "user", content: text(n - 1) },
            { role: "assistant", content: "x" }
          ]
        }),
      { slow: "at" }
    ),
    limit(
      "A `history` whose bulk is a call's input, as JSON",
      "64 Mi characters",
      tooLarge,
      (n) =>
        prompted("Go", {
          history: [
            { role: "user", content: "x" },
            { role: "assistant", content: [{ type: "call", id: "c", name: "t", input: { a: text(n - 10) } }] },
            { role: "tool", call: "c", content: "x" }
          ]
        }),
      { slow: "both" }
    ),
    limit(
      "An answer, as JSON",
      "64 Mi characters",
      tooLarge,
      (n) => {
        const answer = Answer.reply(text(n - JSON.stringify(Answer.reply("")).length))
        return whileAsking((agent, request) => Run.resume(agent, "s", { answers: { [request]: answer } }))
      },
      { slow: "both" }
    ),
    limit(
      "A signal's payload, as JSON",
      "64 Mi characters",
      tooLarge,
      (n) => whileAsking(() => Session.signal("s", "go", text(n - 2))),
      { slow: "both" }
    ),
    limit("Nesting of a signal's payload", "128 levels", fails("InvalidInput content"), (n) =>
      whileAsking(() => Session.signal("s", "go", nested(n)))
    ),
    ...[
      ["A session's id", "session"],
      ["A prompt's `key`", "key"],
      ["An `owner`", "owner"]
    ].map(([what, field]) =>
      limit(what, "256 characters", fails("InvalidInput options"), (n) => prompted("Go", { [field]: text(n) }))
    ),
    limit("A signal's name", "256 characters", fails("InvalidInput options"), (n) =>
      whileAsking(() => Session.signal("s", text(n)))
    ),
    limit("The `limit` of `Session.list`, which is 100 unless given", "1,000", fails("InvalidInput options"), (n) =>
      Session.list({ limit: n }).pipe(scripted())
    ),
    limit("Rows of a spending report", "100,000", fails("InvalidInput too-large"), (n) =>
      Effect.gen(function* () {
        yield* Run.prompt(Agent.make({ name: "a" }), "Go", { session: "s" })
        const { entries, append } = yield* (yield* Store).open("s")
        const reply = entries.find(({ fact }) => fact._tag === "Replied")
        const more = Array.from({ length: n - 1 }, (_, at) => ({
          ...reply,
          seq: entries.length + at + 1,
          fact: { ...reply.fact, model: `model ${at}` }
        }))
        yield* append(more, { summary: { status: "completed", agent: "a", title: "", needsPerson: false } })
        return (yield* Session.spending()).rows.length === n
      }).pipe(Effect.scoped, scripted())
    ),
    limit(
      "An error's `message`, except a `ToolFailure`'s",
      "64 Ki characters",
      gives("The head and the tail are kept"),
      function* (n) {
        const missing = (id) => Effect.flip(Session.get(id)).pipe(scripted())
        const { message } = yield* missing(text(n - (yield* missing("x")).message.length + 1))
        return message.length < n && /characters left out/.test(message)
      }
    ),
    limit(
      "Turns that `Run.wake` starts at once",
      "16",
      gives("The rest wait, until one ends or has run for a second"),
      function* (n) {
        const agent = agentWith(napping)
        const { enter, most, done } = yield* crowd(n, 16)
        yield* each(n, (index) => due(agent, `s${index}`)).pipe(
          Effect.zipRight(Effect.raceFirst(Run.wake([agent], { interval: 5 }), done)),
          scripted(({ messages }) => (messages.length === 1 ? Scripted.call("nap") : Effect.as(enter, "Done.")))
        )
        return most() < n
      },
      { option: "concurrency" }
    ),
    limit(
      "Recoveries of a turn that gain nothing",
      "5",
      gives("The turn fails with `InvalidState` (no-progress), and needs a person"),
      function* (n) {
        return yield* Effect.gen(function* () {
          const store = yield* Store
          const full = new Errors.StoreUnavailable({ reason: "full" })
          const fitting = (journal) => (entries, options) =>
            entries.some(({ fact }) => fact._tag === "Replied") && n-- > 0 ? full : journal.append(entries, options)
          const open = (id) => Effect.map(store.open(id), (journal) => ({ ...journal, append: fitting(journal) }))
          const ended = Effect.repeat(Effect.delay(Session.get("s"), 5), {
            until: ({ status }) => status === "completed" || status === "failed"
          })
          const { needsPerson } = yield* Effect.flip(Run.prompt(plain, "Go", { session: "s" })).pipe(
            Effect.zipRight(Effect.raceFirst(Run.wake([plain], { interval: 1 }), ended)),
            Effect.provideService(Store, { ...store, open }),
            Logger.withMinimumLogLevel(LogLevel.None)
          )
          return needsPerson
        }).pipe(scripted())
      },
      { option: "maxRecoveries" }
    ),
    limit(
      "Handoffs in a row that `Run.wake` follows",
      "8",
      gives("The turn stays failed with `Handoff`"),
      function* (n) {
        const agents = [
          ["a", "b"],
          ["b", "a"]
        ].map(([name, other]) => Agent.make({ name, tools: [Team.handoff(other, ""), napping] }))
        let asked = 0
        const script = ({ messages, tools }) =>
          messages.length === 1
            ? Scripted.call("nap")
            : asked++ < n
              ? Scripted.call(tools[0].name, { reason: "" })
              : "Done."
        return yield* Effect.gen(function* () {
          yield* due(agents[0], "s")
          const gaveUp = yield* Effect.makeLatch()
          const logger = Logger.replace(
            Logger.defaultLogger,
            Logger.make(() => gaveUp.unsafeOpen())
          )
          const waking = Run.wake(agents, { interval: 5 }).pipe(
            Logger.withMinimumLogLevel(LogLevel.Warning),
            Effect.provide(logger)
          )
          const completed = Effect.repeat(Effect.delay(Session.get("s"), 5), {
            until: ({ status }) => status === "completed"
          })
          yield* Effect.raceAll([waking, completed, gaveUp.await])
          return (yield* Session.get("s")).turns[0].error?._tag === "Handoff"
        }).pipe(scripted(script))
      }
    ),
    limit(
      "An archive of a session, a stored workspace or memory",
      "256 MiB",
      fails("LimitExceeded", /limit of 268435456 /),
      function* (n) {
        // A file of zeros is no archive, but only one within the limit is read to find that out.
        const file = join(yield* directoryWith({ archive: n }), "archive")
        yield* Session.import(file).pipe(
          Effect.catchTag("StoreCorrupt", () => Effect.void),
          scripted()
        )
      },
      { slow: "at" }
    )
  ]
}

const doing = (run) => called(tool("work", (_, call) => Effect.asVoid(run(call)), { sideEffect: "none" }))
const open = Tool.make({ name: "open", description: "", input: Schema.Struct({}), run: () => Effect.void })

export const calls = {
  title: "Calls",
  about: "See [tools](agents.md), [pauses](pauses.md) and [subagents](teams.md).",
  rows: [
    limit("Calls in one reply", "256", tells(/at most 256 calls/, "the first 256 run"), (n) =>
      replying(
        agentWith(idle),
        times(n, () => ({ name: "idle" }))
      )
    ),
    limit("Nesting of a call's input", "128 levels", tells(/nested more than 128/), (n) => called(open, nested(n))),
    limit("Nesting of a tool's result", "128 levels", tells(/nested more than 128/), (n) =>
      called(tool("t", () => Effect.succeed(nested(n))))
    ),
    limit(
      "A tool's result",
      "64 Mi characters",
      tells(/limit of 67108864 /),
      (n) => called(tool("t", () => Effect.succeed(text(n)))),
      { slow: "at" }
    ),
    limit(
      "Pauses in one call",
      "256",
      tells(/at most 256 times/),
      (n) => doing((call) => each(n, (index) => call.approve(`${index}`))),
      { slow: "both" }
    ),
    limit("A `sleep`, or the `timeout` of `waitFor`", "100 years", tells(/at most 100 years/), (n) =>
      Effect.catchTag(
        doing((call) => call.sleep(n)),
        "Suspended",
        () => Effect.void
      )
    ),
    limit(
      "Calls that one call invokes",
      "1,000",
      tells(/at most 1000 calls/),
      (n) => doing((call) => each(n, () => call.invoke(idle, {}))),
      { slow: "both" }
    ),
    limit("Depth of invoked calls, counting the model's", "8", tells(/at most 8 deep/), (n) => {
      const chain = (left) => tool("chain", (_, call) => (left > 1 ? call.invoke(chain(left - 1), {}) : Effect.void))
      return called(chain(n))
    }),
    limit(
      "Subagents in a turn",
      "1,000",
      tells(/1000 children/),
      (n) => doing((call) => each(n, () => call.delegate(plain, "Go"))),
      { slow: "both" }
    ),
    limit(
      "The time of a tool's `lookup`",
      "60 seconds",
      fails("ResumeReplayBlocked"),
      function* () {
        const started = yield* Effect.makeLatch()
        const agent = agentWith(
          tool("pay", () => Effect.zipRight(started.open, Effect.never), { lookup: () => Effect.never })
        )
        yield* Effect.zipRight(
          Effect.raceFirst(Run.prompt(agent, "Go", { session: "s" }), started.await),
          Run.resume(agent, "s")
        ).pipe(scripted(() => Scripted.call("pay")))
      },
      { option: "timeout", wait: true }
    ),
    limit("Levels of subagents", "8", gives("Error result, for the deepest model"), function* (n) {
      let refused = false
      const below = (left) =>
        left === 0 ? plain : agentWith(tool("down", (_, call) => Effect.asVoid(call.delegate(below(left - 1), "Go"))))
      yield* Run.prompt(below(n), "Go").pipe(
        scripted(({ tools, messages }) => {
          refused ||= messages.some(({ isError, content }) => isError && /8 levels/.test(content[0].text))
          return tools.length > 0 && messages.length === 1 ? Scripted.call("down") : "Done."
        })
      )
      return refused
    })
  ]
}
