import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Scope from "effect/Scope"
import { SandboxFailed, type SandboxUnavailable } from "../domain/Errors.js"
import { type Box, Sandbox, type SandboxService } from "../services/Sandbox.js"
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

/** The turn's box, which is acquired on first use and lives as long as the lease. */
export const acquireBox = ({ journal, services, sandbox }: Work): Effect.Effect<Box, SandboxUnavailable> =>
  Effect.gen(function* () {
    if (sandbox.box !== undefined) return sandbox.box
    const acquired = Context.get(services, Sandbox).acquire(journal.state.session)
    const box: Box = watched(yield* Scope.extend(acquired, Context.get(services, Scope.Scope)), () => {
      if (sandbox.box === box) sandbox.box = undefined
    })
    // A failed append fails the turn at its next write, which comes before this call's result counts.
    if (!journal.state.turn.usedSandbox) yield* Effect.ignore(journal.commit([{ _tag: "SandboxUsed" }]))
    return (sandbox.box = box)
  }).pipe(sandbox.lock.withPermits(1))

/** Commits or discards what a turn that has used its sandbox changed, in this run or an earlier one. */
export const settleBox = (work: Work, status: Parameters<Box["settle"]>[0]): Effect.Effect<void, SandboxFailed> => {
  if (work.sandbox.box === undefined && (status === "failed" || status === "suspended")) return Effect.void
  return acquireBox(work).pipe(
    Effect.flatMap((box) => box.settle(status)),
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
