import * as Effect from "effect/Effect"
import { mkdtempSync, realpathSync, rmSync } from "node:fs"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { onTestFinished, vi } from "vitest"

const make = () => realpathSync(mkdtempSync(join(tmpdir(), "surefoot-")))

/** Node's own `maxRetries` does not list a directory again, so it never removes what a dying process has just written. */
export const removeDirectory = (path: string) =>
  vi.waitFor(() => rmSync(path, { recursive: true, force: true }), { timeout: 30_000 })

/** A new directory that is removed when the scope closes. */
export const scopedDirectory = Effect.acquireRelease(Effect.sync(make), (path) =>
  Effect.promise(() => removeDirectory(path))
)

/** A new directory that is removed when the test ends. */
export const testDirectory = () => {
  const path = make()
  onTestFinished(() => removeDirectory(path))
  return path
}
