import { Effect } from "effect"
import { readdirSync, readFileSync, rmSync } from "node:fs"
import { join } from "node:path"
import { Errors, Run, Session } from "surefoot"
import * as Container from "surefoot/sandboxes/Container"
import { Scripted } from "surefoot/testing"
import { expect } from "vitest"
import { agentWith, collect, tool } from "../support/agents.js"
import { testDirectory } from "../support/directory.js"
import { agent, bash, boxOf, inTurn, pathsOf, turn } from "../workspace/stored/support.js"
import * as P from "./provoke.js"
import { doesNotCompile, fails, needing, row, shows } from "./Row.js"

const { hi, plain, session, stored } = P

const container = ({ socket, image }, options = {}) =>
  Effect.flatMap(Container.make({ socket, image, pull: false, directory: testDirectory(), ...options }), (sandbox) =>
    sandbox.acquire(session)
  )

/** Acts on the one running container, through the engine. */
const behindItsBack = ({ docker }, act) =>
  Effect.promise(async () => act(docker.getContainer((await docker.listContainers())[0].Id)))

/** A turn in the stored workspace that has run a command, and waits for approval. */
const drafted = (command: string, options = {}) =>
  Effect.flip(inTurn(Run.prompt(agent, "Go", { session }), [bash(command), Scripted.call("pause")], options))

const finishing = (asked, options = {}) => inTurn(Run.resume(agent, session, P.allowing(asked)), ["Done."], options)

export const nativeharness = [
  row(
    "store not_found",
    "A workspace, file, session or call is not there.",
    fails(
      "PathNotFound",
      stored(function* (workspaces) {
        expect((yield* Effect.flip(workspaces.history("other")))._tag).toBe("PathNotFound")
        yield* workspaces.read("w", "absent")
      })
    ),
    fails("NoSuchSession", () => Session.get("absent")),
    fails(
      "InvalidInput unknown-answer",
      () => Effect.zipRight(hi(), Session.reconcile(session, "nobody", { ran: false })),
      "For a call."
    )
  ),
  row(
    "store conflict",
    "An export would overwrite a file, or a prompt's key comes again.",
    fails(
      "WorkspaceConflict",
      stored(function* (workspaces) {
        yield* workspaces.export("w", P.fileOf("mine"))
      }),
      "For a workspace."
    ),
    fails("InvalidState exists", () => Effect.zipRight(hi(), Session.export(session, P.fileOf(""))), "For a session."),
    shows("The same key and input give the first result.", function* ({ model }) {
      expect(yield* hi(plain, { key: "k" })).toEqual(yield* hi(plain, { key: "k" }))
      expect(model.requests).toHaveLength(1)
    }),
    fails(
      "InvalidInput key-reused",
      () => Effect.zipRight(hi(plain, { key: "k" }), Run.prompt(plain, "Other", { session, key: "k" })),
      "With other input."
    )
  ),
  row(
    "store invalid_path",
    "A path climbs out of the workspace.",
    fails("InvalidPath", () => P.onHost((box) => box.read("../a")))
  ),
  row(
    "store invalid_state",
    "The turn has ended already, or an export meets changes that await their commit.",
    fails("InvalidState nothing-to-resume", P.resumingClosed),
    fails(
      "InvalidState mid-commit",
      stored(function* (workspaces) {
        yield* drafted("touch b")
        yield* workspaces.export("w", join(testDirectory(), "export"))
      })
    )
  ),
  row(
    "store limit",
    "A file is over the workspace's limit.",
    fails(
      "LimitExceeded",
      stored(
        function* (workspaces) {
          const box = yield* boxOf(workspaces, session)
          const error = yield* Effect.flip(box.write("b", "x".repeat(11)))
          expect([(yield* box.list(".")).length, yield* workspaces.drafts("w")]).toEqual([1, []])
          yield* error
        },
        { maxFileBytes: 10 }
      ),
      "No part of it is kept."
    )
  ),
  row(
    "store format, integrity",
    "An archive is someone else's, or was altered.",
    fails(
      "StoreCorrupt format",
      stored(function* (workspaces) {
        yield* workspaces.import(P.fileOf("{}"))
      })
    ),
    fails(
      "StoreCorrupt integrity",
      stored(function* (workspaces) {
        const file = join(testDirectory(), "export")
        yield* workspaces.export("w", file)
        yield* workspaces.import(P.fileOf(readFileSync(file, "utf8").replace('"w"', '"x"')))
      })
    )
  ),
  row(
    "store unsupported",
    "The store cannot do what a feature needs.",
    doesNotCompile(
      "The feature needs a service that this store does not give, so it does not compile.",
      /Type 'Database' is not assignable to type 'never'/,
      `import { Effect, Layer } from "effect"
       import * as InMemory from "surefoot/stores/InMemory"
       import * as StoredWorkspaces from "surefoot/workspace/StoredWorkspaces"
       void Effect.runPromise(Effect.provide(Effect.void, Layer.provide(StoredWorkspaces.layer(), InMemory.layer)))`
    )
  ),
  row(
    "sandbox unavailable, image, limit",
    "The container engine is down, lacks the image, or will not set a limit.",
    fails(
      "SandboxUnavailable engine",
      () => Container.check({ socket: join(testDirectory(), "absent.sock") }),
      "Its remedy, which `surefoot doctor` prints too, says what to start.",
      function* ({ remedy }) {
        expect(remedy).toContain("Start Docker")
      }
    ),
    needing(
      "podman",
      fails("SandboxUnavailable image", ({ podman }) => container(podman(), { image: "localhost/absent:test" }))
    ),
    needing(
      "podman",
      fails("SandboxUnavailable limit", ({ podman }) => container(podman(), { maxProcesses: 2 ** 40 }))
    )
  ),
  row(
    "sandbox gone",
    "Something removed the container.",
    needing(
      "podman",
      fails(
        "SandboxGone",
        function* ({ podman }) {
          const directory = testDirectory()
          const box = yield* container(podman(), { directory })
          yield* box.exec("echo kept > file")
          yield* behindItsBack(podman(), (running) => running.remove({ force: true }))
          const error = yield* Effect.flip(box.exec("true"))
          expect((yield* (yield* container(podman(), { directory })).exec("cat file")).stdout).toBe("kept\n")
          yield* error
        },
        "The next sandbox finds the same files."
      )
    )
  ),
  row(
    "sandbox exec, internal",
    "The sandbox fails, and not the command.",
    needing(
      "podman",
      fails(
        "SandboxFailed exec",
        function* ({ podman }) {
          const box = yield* container(podman())
          yield* behindItsBack(podman(), (running) => running.pause())
          yield* box.exec("true")
        },
        "The message quotes the engine.",
        function* ({ message }) {
          expect(message).toContain("paused")
        }
      )
    )
  ),
  row(
    "sandbox timeout, cancelled; a non-zero exit",
    "A command fails, runs too long or is killed.",
    shows("You get a `CommandResult`, whose `exitCode` and `limit` say which.", () =>
      P.onHost((box) =>
        Effect.gen(function* () {
          expect(yield* box.exec("exit 3")).toMatchObject({ exitCode: 3 })
          expect(yield* box.exec("sleep 600", { timeout: 10 })).toMatchObject({ exitCode: null, limit: "time" })
          expect((yield* box.exec("kill -9 $$")).exitCode).not.toBe(0)
        })
      )
    )
  ),
  row(
    "bash hydrate, sync, sandbox, scope, internal",
    "Work before or after a command goes wrong.",
    fails(
      "SandboxFailed hydrate",
      stored(function* () {
        yield* Effect.zipRight(P.sql("UPDATE surefoot_workspace_blobs SET bytes = x'00'"), turn(session, "true"))
      })
    ),
    fails("SandboxFailed exec", () =>
      P.onHost((box, directory) => (rmSync(directory, { recursive: true }), box.exec("true")))
    ),
    fails(
      "SandboxFailed sync",
      stored(
        function* () {
          yield* turn(session, "seq 100 > b")
        },
        { maxFileBytes: 10 }
      )
    ),
    fails(
      "SandboxFailed conflict",
      stored(function* () {
        yield* finishing(yield* Effect.zipLeft(drafted("echo 2 > a"), turn("other", "echo 3 > a")))
      })
    ),
    fails(
      "SandboxFailed internal",
      stored(function* (workspaces) {
        yield* workspaces.grant("w", "ann", "commit")
        const asked = yield* drafted("touch b", { actor: "ann" })
        yield* Effect.zipRight(workspaces.grant("w", "ann", "none"), finishing(asked, { actor: "ann" }))
      })
    ),
    fails(
      "InvalidPath",
      () =>
        P.onHost((box, directory) =>
          Effect.tapError(box.write(".surefoot/hooks.json", "{}"), () =>
            Effect.sync(() => expect(readdirSync(directory)).toEqual([]))
          )
        ),
      "For a write to a path that is off limits."
    )
  ),
  row(
    "harness forbidden",
    "An actor goes beyond its right to a workspace.",
    fails(
      "ActorForbidden",
      stored(function* (workspaces) {
        yield* workspaces.as("stranger").read("w", "a")
      })
    ),
    fails(
      "SandboxUnavailable forbidden",
      stored(function* (workspaces) {
        yield* workspaces.grant("w", "ann", "discard")
        const error = yield* Effect.flip(turn(session, "touch b", { actor: "ann" }))
        expect(yield* pathsOf(workspaces)).toEqual(["a"])
        yield* error
      }),
      "In a turn."
    )
  ),
  row(
    "error event, done: failed",
    "You follow a turn by its events, and something fails.",
    shows("`StepRetried` and `TurnEnded` hold the error as JSON, with `retryable`. `ToolEnded` has `isError`.", () =>
      Effect.gen(function* () {
        const failing = agentWith(tool("t", () => new Errors.ToolFailure({ message: "No." })))
        const { events: called } = yield* collect(Run.stream(failing, "+t"))
        expect(called).toContainEqual(expect.objectContaining({ _tag: "ToolEnded", isError: true, output: "No." }))
        const turn = collect(Run.stream(plain, "Hi"))
        const { events } = yield* P.answered({ status: 500, body: {} }, { turn, retries: 1, maxRetryDelay: 1 })
        const error = { _tag: "ProviderUnavailable", retryable: true }
        expect(events.slice(-2)).toMatchObject([
          { _tag: "StepRetried", error },
          { _tag: "TurnEnded", status: "failed", error }
        ])
      })
    )
  )
]
