import { Client, type ElicitResult, type Transport, type VersionNegotiationOptions } from "@modelcontextprotocol/client"
import { TasksClientExtension } from "@modelcontextprotocol/client/ext/tasks"
import * as Effect from "effect/Effect"
import type { McpFailed } from "../../domain/Errors.js"
import { version } from "../../domain/Version.js"
import { mcpFailed, quote, toMcpFailed } from "./failures.js"
import type { Flight } from "./Flight.js"
import { httpTransport } from "./HttpTransport.js"
import type { Target } from "./Server.js"
import { StdioTransport } from "./StdioTransport.js"

/** Who we say that we are. */
export const identity = { name: "surefoot", version }

/** How long a child process gets to show that it knows the newer revision. Some older servers ignore the question. */
const probeMillis = 10_000

/** One session with a server, which ends when its process or its session does. */
export class Link {
  readonly client: Client
  readonly tasks = new TasksClientExtension()
  /** The calls in progress, by their idempotency keys. */
  readonly flights = new Map<string, Flight>()
  alive = true
  /** A call got no answer, so the server is tried before the next. */
  suspect = false
  toolsChanged = true

  constructor(
    private readonly target: Target,
    readonly transport: Transport,
    versionNegotiation: VersionNegotiationOptions
  ) {
    const tools = { autoRefresh: false, debounceMs: 0, onChanged: () => (this.toolsChanged = true) }
    this.client = new Client(identity, {
      capabilities: { elicitation: { form: {} } },
      extensions: [this.tasks],
      versionNegotiation,
      inputRequired: { autoFulfill: false },
      logger: {},
      ...(transport instanceof StdioTransport && { listChanged: { tools } })
    })
    this.client.onclose = () => (this.alive = false)
    this.client.setRequestHandler("elicitation/create", ({ params }) => this.route(params))
  }

  get isLegacy(): boolean {
    return this.client.getProtocolEra() !== "modern"
  }

  /** A 2025 server does not say which call its question is for, and a guess could show it to another session's user. */
  private route(question: unknown): Promise<ElicitResult> {
    const [flight, another] = [...this.flights.values()].filter(({ mayAsk }) => mayAsk)
    return flight === undefined || another !== undefined
      ? Promise.reject(new Error("The user cannot be asked unless exactly one call is in progress. Call again."))
      : flight.ask(question)
  }

  failure(cause: unknown): McpFailed {
    const { server } = this.target
    const { ending, stderr = "" } = this.transport instanceof StdioTransport ? this.transport : {}
    // A runtime prints a crash's reason above its frames, which would crowd it out.
    const said = quote(server, stderr).replace(/^[ \t]+at .*\n/gm, "")
    const last = said.trim().slice(-600).toWellFormed()
    return toMcpFailed(server, cause, ending === undefined ? "" : `${ending}${last && ` Its last output: ${last}`}`)
  }

  request<A>(send: (options: { signal: AbortSignal; timeout: number }) => Promise<A>): Effect.Effect<A, McpFailed> {
    return Effect.tryPromise({
      try: (signal) => send({ signal, timeout: this.target.startMillis }),
      catch: (cause) => this.failure(cause)
    })
  }

  readonly close: Effect.Effect<void> = Effect.promise(async () => {
    this.alive = false
    for (const flight of this.flights.values()) flight.close()
    await this.transport.close().catch(() => {})
  })
}

const attempt = (target: Target, negotiation: VersionNegotiationOptions, exited?: () => void) =>
  Effect.gen(function* () {
    const { server } = target
    const link = yield* Effect.try({
      try: () => new Link(target, "url" in server ? httpTransport(server) : new StdioTransport(server), negotiation),
      catch: (cause) => toMcpFailed(server, cause)
    })
    const { client, transport } = link
    yield* Effect.onError(
      link.request((options) => client.connect(transport, options)),
      () => Effect.map(link.close, () => transport instanceof StdioTransport && transport.ending && exited?.())
    )
    return link
  })

const negotiate = (target: Target): Effect.Effect<Link, McpFailed> =>
  Effect.suspend(() => {
    const { server } = target
    if ("url" in server) return attempt(target, { mode: server.sse ? "legacy" : "auto" })
    let exited = false
    // Some 2025 servers exit at a request that they do not know, and a newer one may just have been slow to start.
    return Effect.mapError(server.guard ?? Effect.void, (cause) => toMcpFailed(server, cause)).pipe(
      Effect.zipRight(
        Effect.orElse(
          attempt(
            target,
            { mode: "auto", probe: { timeoutMs: Math.min(probeMillis, target.startMillis / 2) } },
            () => (exited = true)
          ),
          () => attempt(target, { mode: exited ? "legacy" : "auto" })
        )
      )
    )
  })

/** Makes a link, which the caller must close. */
export const open = (target: Target): Effect.Effect<Link, McpFailed> =>
  Effect.timeoutFail(negotiate(target), {
    duration: target.startMillis,
    onTimeout: () => mcpFailed(target.server, "timeout", `did not start within ${target.startMillis} ms.`)
  })
