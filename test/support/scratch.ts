import * as Effect from "effect/Effect"
import { mkdtempSync } from "node:fs"
import { tmpdir } from "node:os"
import { join } from "node:path"

/** A new directory for a `contained` program, whose parent removes it however the program ends. */
export const scratch = Effect.sync(() => mkdtempSync(join(tmpdir(), "scratch-")))
