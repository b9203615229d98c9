import type {
  AgentContext,
  ContentBlock,
  PermissionOption,
  RequestPermissionRequest,
  SessionUpdate,
  StopReason
} from "@agentclientprotocol/sdk"
import type * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import * as Stream from "effect/Stream"
import { resolve } from "node:path"
import { InvalidInput, isSurefootError, SessionBusy } from "../../domain/Errors.js"
import type { RunEvent } from "../../domain/Event.js"
import { textOf } from "../../domain/Message.js"
import { Answer, type InputRequest } from "../../domain/Request.js"
import type * as Agent from "../../agent/Agent.js"
import type { InputPart } from "../../agent/input.js"
import * as Run from "../../run/Run.js"
import * as Session from "../../run/Session.js"
import { Approver } from "../../services/Approver.js"
import type { Hooks } from "../../services/Hooks.js"
import type { Provider } from "../../services/Provider.js"
import type { Sandbox } from "../../services/Sandbox.js"
import { Store } from "../../services/Store.js"
import type { Change } from "../../tools/Coding.js"
import { callOf, said, translator } from "./updates.js"

type Services = Provider | Store | Sandbox | Hooks
type Request = InputRequest & { readonly session: string }

/** An agent at work in a directory that an editor has named. */
export interface Place {
  readonly directory: string
  readonly agent: Effect.Effect<Agent.Agent<unknown, unknown, Services>, unknown>
  readonly services: Context.Context<Services>
  /** Fills in a prompt that names a template. */
  readonly expand: (prompt: string) => Effect.Effect<string, unknown>
  /** The answer to an approval that needs nobody, if the settings give one. */
  readonly settled: (request: Request) => Effect.Effect<Option.Option<Answer>>
  readonly changeOf: (request: Request) => Effect.Effect<Option.Option<Change>, unknown>
  /** Reads what a person typed as the reply to a tool's question. */
  readonly replyTo: (request: InputRequest, text: string) => Effect.Effect<Answer, unknown>
}

/** A session that an editor has open. */
export interface Conversation {
  readonly replay: Effect.Effect<void, unknown>
  readonly prompt: (blocks: ReadonlyArray<ContentBlock>) => Effect.Effect<StopReason, unknown>
  readonly cancel: Effect.Effect<void>
}

const partOf = (block: ContentBlock): Effect.Effect<Exclude<InputPart, string>, InvalidInput> => {
  const text = (text: string) => Effect.succeed({ type: "text" as const, text })
  if (block.type === "text") return text(block.text)
  if (block.type === "resource_link") return text(`[${block.name}](${block.uri})`)
  if (block.type === "image") return Effect.succeed({ type: "image", mediaType: block.mimeType, data: block.data })
  if (block.type !== "resource") return new InvalidInput({ reason: "content", message: "A prompt cannot hold audio." })
  const { resource } = block
  return "text" in resource
    ? text(`${resource.uri}:\n${resource.text}`)
    : Effect.succeed({ type: "file", mediaType: resource.mimeType ?? "application/octet-stream", data: resource.blob })
}

const choices: ReadonlyArray<PermissionOption & { readonly answer: Answer }> = [
  { optionId: "allow", kind: "allow_once", name: "Allow", answer: Answer.allow() },
  {
    optionId: "always",
    kind: "allow_always",
    name: "Allow for this session",
    answer: Answer.allow({ forSession: true })
  },
  { optionId: "deny", kind: "reject_once", name: "Deny", answer: Answer.deny() }
]

export const make = (editor: AgentContext, sessionId: string, place: Place): Conversation => {
  const withDiff = new Set<string>()
  let running: Effect.Latch | undefined

  // An editor that has gone closes the connection, which ends the run.
  const tell = (update: SessionUpdate) =>
    Effect.ignore(Effect.tryPromise(() => editor.notify("session/update", { sessionId, update })))

  const show = <E, R>(events: Stream.Stream<RunEvent, E, R>, source: "live" | "replay") =>
    Stream.runForEach(Stream.mapConcat(events, translator(source, withDiff)), tell)

  const askEditor = (request: Request): Effect.Effect<Option.Option<Answer>> =>
    Effect.gen(function* () {
      const change = Option.getOrUndefined(yield* Effect.orElse(place.changeOf(request), () => Effect.succeedNone))
      if (change) withDiff.add(request.call)
      const text = [request.message, JSON.stringify(request.input, null, 2)].filter(Boolean).join("\n\n")
      const content = change
        ? ({
            type: "diff",
            path: resolve(place.directory, change.path),
            oldText: change.before,
            newText: change.after
          } as const)
        : ({ type: "content", content: { type: "text", text: text.replace(/^/gm, "    ") } } as const)
      const offered = choices.filter(({ kind }) => kind !== "allow_always" || request.request === request.call)
      const params: RequestPermissionRequest = {
        sessionId,
        toolCall: { ...callOf(request), content: [content] },
        options: offered.map(({ optionId, kind, name }) => ({ optionId, kind, name }))
      }
      const { outcome } = yield* Effect.tryPromise(() => editor.request("session/request_permission", params))
      const chosen = offered.find(({ optionId }) => outcome.outcome === "selected" && outcome.optionId === optionId)
      return Option.fromNullable(chosen?.answer)
    }).pipe(Effect.orElse(() => Effect.succeedNone))

  const ask = (request: Request): Effect.Effect<Option.Option<Answer>> =>
    request.kind === "approval"
      ? Effect.flatMap(
          place.settled(request),
          Option.match({ onSome: Effect.succeedSome, onNone: () => askEditor(request) })
        )
      : Effect.succeedNone

  const listed = Effect.flatMap(Store, (store) => store.list({ session: sessionId }, { limit: 1 }))

  const turn = (blocks: ReadonlyArray<ContentBlock>) =>
    Effect.gen(function* () {
      const agent = yield* place.agent
      const parts = yield* Effect.forEach(blocks, partOf)
      if ((yield* listed).items[0]?.status === "suspended") {
        const question = (yield* Session.get(sessionId)).requests.find(({ kind }) => kind === "question")
        if (question) {
          const answers = { [question.request]: yield* place.replyTo(question, textOf(parts)) }
          return yield* show(Run.streamResume(agent, sessionId, { answers }), "live")
        }
        // An editor has no way to resume, so the person's new prompt takes the waiting turn's place.
        yield* Session.cancel(sessionId)
      }
      const [first, ...rest] = parts
      const input = first?.type === "text" ? [yield* place.expand(first.text), ...rest] : parts
      yield* show(Run.stream(agent, input, { session: sessionId }), "live")
    })

  const prompt: Conversation["prompt"] = (blocks) =>
    Effect.gen(function* () {
      if (running)
        return yield* new SessionBusy({
          reason: "held",
          session: sessionId,
          message: "The last prompt is still running."
        })
      const cancelled = (running = Effect.unsafeMakeLatch())
      let isCancelled = false
      const cancel = Effect.ignore(Session.cancel(sessionId))
      // The turn may not be stored yet, so one try could find nothing to cancel.
      const cancelling = cancelled.await.pipe(
        Effect.tap(() => void (isCancelled = true)),
        Effect.zipRight(Effect.forever(Effect.zipRight(cancel, Effect.sleep(100))))
      )
      return yield* Effect.raceFirst(turn(blocks), cancelling).pipe(
        Effect.as<StopReason>("end_turn"),
        Effect.catchAll((error): Effect.Effect<StopReason, unknown, Store> => {
          if (isCancelled) return Effect.as(cancel, "cancelled")
          if (!isSurefootError(error)) return Effect.fail(error)
          if (error._tag === "TurnCancelled") return Effect.succeed("cancelled")
          if (error._tag !== "Suspended") return Effect.fail(error)
          const asked = error.requests.some(({ kind }) => kind === "question")
          return Effect.as(asked ? Effect.void : tell(said(`\n\n${error.message}`)), "end_turn")
        }),
        Effect.ensuring(Effect.sync(() => (running = undefined)))
      )
    }).pipe(Effect.provideService(Approver, { ask }), Effect.provide(place.services))

  const replay = Effect.gen(function* () {
    const [{ name }, [stored]] = [yield* place.agent, (yield* listed).items]
    // Another agent's session must not get this one's tools, without its own hooks.
    if (stored !== undefined && stored.agent !== name) {
      const message = `Session ${sessionId} belongs to the agent ${stored.agent}, not to ${name}.`
      return yield* new InvalidInput({ reason: "options", message })
    }
    yield* show(Session.events(sessionId, { follow: false }), "replay")
  }).pipe(Effect.provide(place.services))

  return { prompt, replay, cancel: Effect.suspend(() => running?.open ?? Effect.void) }
}
