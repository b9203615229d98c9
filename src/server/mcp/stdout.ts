import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import { Writable } from "node:stream"

/** Keeps standard output for the protocol: until the scope closes, whatever else is written there goes to standard error. */
export const claimStdout: Effect.Effect<Writable, never, Scope.Scope> = Effect.gen(function* () {
  const { stdout, stderr } = process
  const write = stdout.write.bind(stdout)
  const protocol = new Writable({ write: (chunk: Buffer, _, done) => void write(chunk, () => done()) })
  const onError = (error: Error) => protocol.destroy(error)
  yield* Effect.acquireRelease(
    Effect.sync(() => (stdout.on("error", onError).write = stderr.write.bind(stderr))),
    () => Effect.sync(() => (stdout.off("error", onError).write = write))
  )
  return protocol
})
