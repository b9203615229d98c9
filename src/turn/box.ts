import * as Effect from "effect/Effect"
import * as Scope from "effect/Scope"
import { SandboxFailed } from "../domain/Errors.js"
import type { Box, SandboxService } from "../services/Sandbox.js"
import type { Ledger } from "../journal/Ledger.js"
import { turnOf } from "../journal/State.js"
import type { LazyBox } from "./Turn.js"

/** A box that is forgotten when it turns out to be gone, so that the next use acquires another. */
const watched = (box: Box, forget: () => void): Box => {
  const watch = <A, E extends { readonly _tag: string }>(effect: Effect.Effect<A, E>) =>
    Effect.tapError(effect, (error) => Effect.sync(() => error._tag === "SandboxGone" && forget()))
  return {
    ...box,
    exec: (command, options) => watch(box.exec(command, options)),
    read: (path, range) => watch(box.read(path, range)),
    write: (path, content) => watch(box.write(path, content)),
    list: (path) => watch(box.list(path)),
    settle: (status) => box.settle(status)
  }
}

export const lazyBox = (sandbox: SandboxService, ledger: Ledger, scope: Scope.Scope): LazyBox => {
  let current: Box | undefined
  let lock: Effect.Semaphore | undefined
  const open = Effect.gen(function* () {
    if (current !== undefined) return current
    const box = yield* Scope.extend(sandbox.acquire(ledger.state.session), scope)
    // A failed append fails the turn at its next write, which comes before this call's result counts.
    if (!turnOf(ledger.state).usedSandbox) yield* Effect.ignore(ledger.record([{ _tag: "SandboxUsed" }]))
    const mine: Box = watched(box, () => void (current === mine && (current = undefined)))
    return (current = mine)
  })
  const acquire = Effect.suspend(() => (lock ??= Effect.unsafeMakeSemaphore(1)).withPermits(1)(open))
  return {
    acquire,
    settle: (status) => {
      if (current !== undefined) return current.settle(status)
      // An earlier run of this turn may have left changes that are still to be committed or discarded.
      if (!turnOf(ledger.state).usedSandbox || status === "failed" || status === "suspended") return Effect.void
      return acquire.pipe(
        Effect.flatMap((box) => box.settle(status)),
        Effect.catchTag("SandboxUnavailable", (cause) =>
          cause.reason === "none"
            ? Effect.void
            : new SandboxFailed({ reason: "internal", message: cause.message, cause })
        )
      )
    }
  }
}
