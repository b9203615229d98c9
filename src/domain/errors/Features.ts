import * as Schema from "effect/Schema"
import { define } from "./define.js"

/** There is no such file, directory or stored workspace. */
export class PathNotFound extends define("PathNotFound", {
  family: "Features",
  about: "There is no such file, directory or stored workspace.",
  remedy: "Check the path.",
  fields: { path: Schema.String }
}) {}

/** The target exists already, or changed in the meantime. */
export class WorkspaceConflict extends define("WorkspaceConflict", {
  family: "Features",
  about: "The target exists already, or changed in the meantime. Nothing was overwritten.",
  remedy: "Choose another target, or look at what is there and remove it.",
  fields: { paths: Schema.Array(Schema.String) }
}) {}

/** The path leaves the workspace, is protected, or is not the kind of thing that was asked for. */
export class InvalidPath extends define("InvalidPath", {
  family: "Features",
  about: "The path leaves the workspace, is protected, or is not the kind of thing that was asked for.",
  remedy: "Use a path to an ordinary file inside the workspace.",
  fields: { path: Schema.String }
}) {}

/** Something is larger than its stated limit. */
export class LimitExceeded extends define("LimitExceeded", {
  family: "Features",
  about: "Something is larger than its stated limit. Nothing was written.",
  remedy: "Make it smaller, or raise the limit.",
  fields: { limit: Schema.Number, actual: Schema.optional(Schema.Number) }
}) {}

/** The actor is unknown, or has no right to do this. */
export class ActorForbidden extends define("ActorForbidden", {
  family: "Features",
  about: "The actor is unknown, or has no right to do this.",
  remedy: "Use the token or the actor that has the right.",
  fields: { actor: Schema.optional(Schema.String) }
}) {}

/** An MCP server could not be used. */
export class McpFailed extends define("McpFailed", {
  family: "Features",
  about: "An MCP server could not be used.",
  remedy: "Check the server.",
  reasons: {
    connect: { remedy: "Check the server's command or URL, and that it starts by itself.", retryable: true },
    timeout: { remedy: "Try again, or give the server longer.", retryable: true },
    protocol: "Update or remove the server, which broke the protocol."
  },
  fields: { server: Schema.String }
}) {}

/** A memory could not be stored or recalled. */
export class MemoryFailed extends define("MemoryFailed", {
  family: "Features",
  about: "A memory could not be stored or recalled. Nothing was changed or cut short.",
  remedy: "Read the cause, and try again.",
  reasons: {
    storage: { remedy: "Repair the memory's database, then try again.", retryable: true },
    embedder: { remedy: "Check the embedder, whose own error is the cause.", retryable: true },
    embedding: "Use an embedder that gives finite vectors of the width that the memory was made with.",
    "too-large": "Split the entry into smaller facts.",
    invalid: "Correct the part of the entry or query that the message names."
  }
}) {}

/** A message could not be sent or received. */
export class BusFailed extends define("BusFailed", {
  family: "Features",
  about: "A message could not be sent or received.",
  remedy: "Read the cause, and try again.",
  reasons: {
    storage: { remedy: "Repair the bus's database, then try again.", retryable: true },
    full: { remedy: "Let the topic's subscribers catch up, or raise its backlog.", retryable: true },
    timeout: { remedy: "Check that something answers on the topic, or wait longer.", retryable: true },
    closed: "Use the bus while its layer is open.",
    message: "Send messages that fit the topic's schema and size limit.",
    handler: "Correct the request or its handler. Then send it with a new key, or redeliver its dead letter."
  },
  fields: { topic: Schema.String }
}) {}

/** The Surefoot server could not be reached, or could not take the request. */
export class ServerUnavailable extends define("ServerUnavailable", {
  family: "Features",
  about: "The Surefoot server could not be reached, or could not take the request.",
  remedy: "Try again later.",
  retryable: true,
  reasons: {
    connect: "Check the server's address and that it is running.",
    busy: "Try again when the server has fewer turns or subscribers.",
    joining: "Try again when the node has joined its cluster.",
    draining: "Try again when the server has restarted.",
    protocol: { remedy: "Check that the address is a Surefoot server's, and any proxy on the way.", retryable: false }
  },
  fields: { status: Schema.optional(Schema.Number) }
}) {}

/** A tool's own error, after it crossed a process. */
export class Downstream extends define("Downstream", {
  family: "Features",
  about: "A tool's own error, after it crossed a process. It keeps its tag and its message.",
  remedy: "Handle it by its `tag`, as you would the original.",
  fields: { tag: Schema.String }
}) {}
