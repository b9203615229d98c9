import type { SandboxError } from "../domain/Errors.js"
import type { Tool } from "../agent/Tool.js"
import type { Sandbox } from "../services/Sandbox.js"
import { bash } from "./coding/bash.js"
import { edit } from "./coding/edit.js"
import { glob } from "./coding/glob.js"
import { grep } from "./coding/grep.js"
import { read } from "./coding/read.js"
import { write } from "./coding/write.js"

export { type Change, preview } from "./coding/preview.js"
export { bash, edit, glob, grep, read, write }

/** The six tools of a coding agent. They work in any sandbox. */
export const all: ReadonlyArray<Tool<SandboxError, Sandbox>> = [read, write, edit, grep, glob, bash]
