import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as Scope from "effect/Scope"
import { SandboxFailed, type SandboxUnavailable } from "../domain/Errors.js"
import { type Box, Sandbox, type SandboxService } from "../services/Sandbox.js"
import { graceMs, waitAtMost } from "./Task.js"
import type { Work } from "./Turn.js"

/** A box that is forgotten when it turns out to be gone, so that the next use acquires another. */
const watched = (box: Box, forget: () => void): Box => {
  const watch = <A, E extends { readonly _tag: string }>(effect: Effect.Effect<A, E>) =>
    Effect.tapError(effect, (error) => (error._tag === "SandboxGone" ? Effect.sync(forget) : Effect.void))
  return {
    ...box,
    exec: (command, options) => watch(box.exec(command, options)),
    read: (path, range) => watch(box.read(path, range)),
    write: (path, content) => watch(box.write(path, content)),
    list: (path) => watch(box.list(path)),
    settle: (status) => box.settle(status)
  }
}

/** A scope that closes with the lease's. A release that hangs goes on by itself, so that it cannot keep the lease. */
const boxScope = Effect.fnUntraced(function* (lease: Scope.Scope, session: string) {
  const scope = yield* Scope.make()
  yield* Scope.addFinalizerExit(lease, (exit) =>
    Effect.gen(function* () {
      const releasing = yield* Effect.forkDaemon(Scope.close(scope, exit))
      const released = yield* waitAtMost(Fiber.await(releasing), graceMs)
      yield* (
        released ?? Effect.logWarning(`The sandbox of session ${session} was not released in time, and is abandoned.`)
      )
    })
  )
  return scope
})

/** The turn's box, which is acquired on first use and lives as long as the lease. */
export const acquireBox = ({ journal, services, sandbox }: Work): Effect.Effect<Box, SandboxUnavailable> =>
  Effect.gen(function* () {
    if (sandbox.box !== undefined) return sandbox.box
    const { session } = journal.state
    const scope = yield* boxScope(Context.get(services, Scope.Scope), session)
    const acquired = Context.get(services, Sandbox).acquire(session)
    const box: Box = watched(yield* Scope.extend(acquired, scope), () => {
      if (sandbox.box === box) sandbox.box = undefined
    })
    // A failed append fails the turn at its next write, which comes before this call's result counts.
    if (!journal.state.turn.usedSandbox) yield* Effect.ignore(journal.commit([{ _tag: "SandboxUsed" }]))
    return (sandbox.box = box)
  }).pipe(sandbox.lock.withPermits(1))

/** A commit may be large, but neither a cancel nor the deadline can end one that hangs. */
const maxSettleMs = 600_000

const unsettled = () =>
  new SandboxFailed({ reason: "internal", message: "The sandbox did not settle within 10 minutes." })

/** Commits or discards what a turn that has used its sandbox changed, in this run or an earlier one. */
export const settleBox = (work: Work, status: Parameters<Box["settle"]>[0]): Effect.Effect<void, SandboxFailed> => {
  if (work.sandbox.box === undefined && (status === "failed" || status === "suspended")) return Effect.void
  return acquireBox(work).pipe(
    Effect.flatMap((box) => box.settle(status)),
    Effect.timeoutFail({ duration: maxSettleMs, onTimeout: unsettled }),
    Effect.catchTag("SandboxUnavailable", (cause) =>
      cause.reason === "none" ? Effect.void : new SandboxFailed({ reason: "internal", message: cause.message, cause })
    )
  )
}

/** A child works in its parent's box, which the parent settles. */
export const sharedSandbox = (work: Work): SandboxService => ({
  workspace: () => Context.get(work.services, Sandbox).workspace(work.journal.state.session),
  acquire: () => Effect.map(acquireBox(work), (box) => ({ ...box, settle: () => Effect.void }))
})
