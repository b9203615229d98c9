import * as Sdk from "@agentclientprotocol/sdk"
import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as ExecutionStrategy from "effect/ExecutionStrategy"
import * as Exit from "effect/Exit"
import * as FiberSet from "effect/FiberSet"
import * as Scope from "effect/Scope"
import { randomUUID } from "node:crypto"
import { isAbsolute } from "node:path"
import { Readable, Writable } from "node:stream"
import { encode, InvalidInput, NoSuchSession } from "../../domain/Errors.js"
import type * as Mcp from "../../tools/Mcp.js"
import * as Conversation from "./Conversation.js"

export type { Project } from "./Conversation.js"

/** Prepares an agent for a directory, with the MCP servers that the editor adds. */
export type Open = (
  directory: string,
  servers: ReadonlyArray<Mcp.Server>
) => Effect.Effect<Conversation.Project, unknown, Scope.Scope>

const recordOf = (pairs: ReadonlyArray<{ readonly name: string; readonly value: string }>) =>
  Object.fromEntries(pairs.map(({ name, value }) => [name, value]))

const serverOf = (server: Sdk.McpServer, cwd: string): Mcp.Server =>
  "command" in server
    ? { name: server.name, command: [server.command, ...server.args], env: recordOf(server.env), cwd }
    : { name: server.name, url: server.url, headers: recordOf(server.headers), sse: server.type === "sse" }

const codes: Readonly<Record<string, number>> = { InvalidInput: -32602, EmptyPrompt: -32602, NoSuchSession: -32002 }

const toRequestError = (cause: Cause.Cause<unknown>): Sdk.RequestError => {
  const error = encode(Cause.squash(cause))
  return new Sdk.RequestError(codes[error._tag] ?? -32603, `${error.message} ${error.remedy}`, error)
}

/** Speaks the Agent Client Protocol on stdio, until the editor closes it. */
export const stdio = (open: Open): Effect.Effect<void> =>
  Effect.gen(function* () {
    const opened = yield* Scope.fork(yield* Effect.scope, ExecutionStrategy.sequential)
    // It is made last, so that turns stop before their stores close.
    const runPromise = yield* FiberSet.makeRuntimePromise()
    const run = <A>(effect: Effect.Effect<A, unknown>): Promise<A> =>
      runPromise(Effect.exit(effect)).then((exit) =>
        Exit.isSuccess(exit) ? exit.value : Promise.reject(toRequestError(exit.cause))
      )

    const projects = new Map<string, Conversation.Project>()
    const conversations = new Map<string, Conversation.Conversation>()
    const opening = yield* Effect.makeSemaphore(1)

    /** Sessions in one directory share its servers, store and sandbox. A failure is tried again by the next. */
    const projectOf = ({ cwd, mcpServers }: Sdk.NewSessionRequest) =>
      Effect.gen(function* () {
        if (!isAbsolute(cwd)) return yield* new InvalidInput({ reason: "options", message: "cwd must be absolute." })
        const key = JSON.stringify([cwd, mcpServers])
        const known = projects.get(key)
        if (known) return known
        const scope = yield* Scope.fork(opened, ExecutionStrategy.sequential)
        const servers = mcpServers.map((server) => serverOf(server, cwd))
        const project = yield* Effect.onError(Scope.extend(open(cwd, servers), scope), () =>
          Scope.close(scope, Exit.void)
        )
        projects.set(key, project)
        return project
      }).pipe(opening.withPermits(1))

    const connection: Sdk.AgentConnection = Sdk.agent({ name: "surefoot" })
      .onRequest("initialize", () => ({
        protocolVersion: Sdk.PROTOCOL_VERSION,
        agentCapabilities: {
          loadSession: true,
          promptCapabilities: { image: true, embeddedContext: true },
          mcpCapabilities: { http: true, sse: true }
        }
      }))
      .onRequest("session/new", ({ params }) =>
        run(
          Effect.map(projectOf(params), (project) => {
            const sessionId = randomUUID()
            conversations.set(sessionId, Conversation.make(connection.client, sessionId, project))
            return { sessionId }
          })
        )
      )
      .onRequest("session/load", ({ params }) =>
        run(
          Effect.gen(function* () {
            const conversation = Conversation.make(connection.client, params.sessionId, yield* projectOf(params))
            yield* conversation.replay
            if (!conversations.has(params.sessionId)) conversations.set(params.sessionId, conversation)
            return {}
          })
        )
      )
      .onRequest("session/prompt", ({ params: { sessionId: session, prompt } }) =>
        run(
          Effect.map(
            conversations.get(session)?.prompt(prompt) ??
              new NoSuchSession({ session, message: "The session has not been made or loaded on this connection." }),
            (stopReason) => ({ stopReason })
          )
        )
      )
      .onNotification("session/cancel", ({ params }) => run(conversations.get(params.sessionId)?.cancel ?? Effect.void))
      // Node's web streams are the global ones, under another declaration.
      .connect(
        Sdk.ndJsonStream(Writable.toWeb(process.stdout), Readable.toWeb(process.stdin) as ReadableStream<Uint8Array>)
      )
    yield* Effect.promise(() => connection.closed)
  }).pipe(Effect.scoped)
