import { ProtocolError, SdkError, SdkErrorCode, SdkHttpError } from "@modelcontextprotocol/client"
import * as Redacted from "effect/Redacted"
import { inspect } from "node:util"
import { McpFailed } from "../../domain/Errors.js"
import { excerpt, messageOf } from "../../domain/Text.js"
import { blot, revealed } from "../../hooks/DeclaredProgram.js"
import { cutOff } from "./HttpTransport.js"
import type { Server } from "./Server.js"

/** Whether the server itself answered with this error, as against not answering. */
export const isAnswer = (cause: unknown): boolean => cause instanceof ProtocolError && !cause.message.includes(cutOff)

/** A text without the server's credentials, which may be in its variables, its headers or its URL. */
export const quote = (server: Server, text: string): string => {
  const { password, searchParams } = new URL("url" in server ? server.url : "stdio:")
  const given = Object.entries(revealed("url" in server ? server.headers : server.env))
  const values = given.flatMap(([name, value]) =>
    "url" in server || /key|token|secret|pass/i.test(name) ? [value, value.trim().split(" ").at(-1) ?? ""] : []
  )
  const secrets = [password, ...searchParams.values(), ...values].map((text) => Redacted.make(text))
  return blot({ ...server, secrets: [...secrets, ...(server.secrets ?? [])] }, text)
}

const describe = (cause: unknown): string => {
  const inner = cause instanceof Error && cause.cause !== undefined ? messageOf(cause.cause) : ""
  const said = messageOf(cause).replace(/\.$/, "")
  return `${cause instanceof SdkHttpError ? `HTTP ${cause.status}: ` : ""}${said}${said.includes(inner) ? "" : ` (${inner})`}`
}

export const mcpFailed = (server: Server, reason: McpFailed["reason"], what: string, cause?: unknown): McpFailed =>
  new McpFailed({ reason, server: server.name, message: `The MCP server ${server.name} ${what}`, cause })

export const toMcpFailed = (server: Server, cause: unknown, remark = ""): McpFailed => {
  const code = cause instanceof SdkError ? cause.code : undefined
  const broke = isAnswer(cause) || code === SdkErrorCode.InvalidResult
  const reason = code === SdkErrorCode.RequestTimeout ? "timeout" : broke ? "protocol" : "connect"
  const said = quote(server, describe(cause))
  const what = `${isAnswer(cause) ? "answered with an error" : "failed"}: ${excerpt(said, 2000)}.${remark && ` ${remark}`}`
  // A logger prints a cause whole, so one that quotes a credential is kept only in its blotted form.
  const printed = inspect(cause, { depth: 8 })
  return mcpFailed(server, reason, what, quote(server, printed) === printed ? cause : new Error(said))
}
