import { define } from "./define.js"

/** No sandbox could be started. */
export class SandboxUnavailable extends define("SandboxUnavailable", {
  family: "Sandbox",
  about: "No sandbox could be started.",
  remedy: "Check the sandbox's settings.",
  reasons: {
    none: "Provide a sandbox layer, such as surefoot/sandboxes/Host, to run tools that need one.",
    engine: { remedy: "Install or start the sandbox's engine: `surefoot doctor` says how.", retryable: true },
    image: "Check the image's name, or pull it yourself.",
    limit: "Remove or change the limit that the engine refused.",
    unsupported: "Remove the option, or choose a sandbox that can enforce it.",
    ended: "Use call.sandbox only while the tool runs: join its fibers before it returns.",
    forbidden: "Run as an actor that has the right to this workspace."
  }
}) {}

/** The sandbox vanished. */
export class SandboxGone extends define("SandboxGone", {
  family: "Sandbox",
  about: "The sandbox vanished. The workspace is intact.",
  remedy: "Resume the turn, which acquires a new sandbox.",
  retryable: true
}) {}

/** The sandbox itself failed. */
export class SandboxFailed extends define("SandboxFailed", {
  family: "Sandbox",
  about: "The sandbox itself failed. A command that exits non-zero or times out is a result, not this error.",
  remedy: "Check the sandbox, then resume the turn.",
  reasons: {
    exec: "Check that the sandbox has a shell and that the workspace still exists, then resume the turn.",
    hydrate: "Check the space and rights where the workspace is laid out, then resume the turn.",
    sync: "Remove what could not be stored from the workspace, then resume the turn.",
    conflict: "Another session changed the same files: compare the two versions and choose one.",
    internal: "Read the cause, repair it, then resume the turn."
  }
}) {}

/** The sandbox could not be had, has gone, or could not do its work. */
export type SandboxError = SandboxUnavailable | SandboxGone | SandboxFailed
