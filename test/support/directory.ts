import * as Effect from "effect/Effect"
import { mkdtempSync, realpathSync, rmSync } from "node:fs"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { onTestFinished } from "vitest"

const make = () => realpathSync(mkdtempSync(join(tmpdir(), "surefoot-")))
const remove = (path: string) => rmSync(path, { recursive: true, force: true, maxRetries: 3 })

/** A new directory that is removed when the scope closes. */
export const scopedDirectory = Effect.acquireRelease(Effect.sync(make), (path) => Effect.sync(() => remove(path)))

/** A new directory that is removed when the test ends. */
export const testDirectory = () => {
  const path = make()
  onTestFinished(() => remove(path))
  return path
}
