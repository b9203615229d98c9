import type * as PgPool from "@effect/sql-pg/PgPool"
import * as Effect from "effect/Effect"
import * as Redacted from "effect/Redacted"
import { ConnectionError, SqlError } from "effect/sql/SqlError"
import { readFile } from "node:fs/promises"
import type { SocketConnectOpts } from "node:net"
import type { ConnectionOptions } from "node:tls"
import type { ConnectOptions } from "./Connection.js"

// Effect 3's driver takes these from the URL. Effect 4's ignores them in silence, and would connect without TLS.

const timeouts = ["lock_timeout", "statement_timeout", "idle_in_transaction_session_timeout"]

const certificates = { ca: "sslrootcert", cert: "sslcert", key: "sslkey" }

const tlsOf = async (given: URLSearchParams): Promise<ConnectionOptions | undefined> => {
  const mode = given.get("sslmode")
  const files = Object.entries(certificates).flatMap(([option, name]) =>
    given.getAll(name).map((path) => ({ option, path }))
  )
  const isAsked = files.length > 0 || mode === "no-verify" || ["true", "1"].includes(given.get("ssl") ?? "")
  if (!isAsked || mode === "disable") return undefined
  const read = await Promise.all(files.map(async ({ option, path }) => [option, await readFile(path)] as const))
  return { ...Object.fromEntries(read), rejectUnauthorized: mode !== "no-verify" }
}

const addressOf = ({ hostname, port: givenPort, searchParams }: URL): SocketConnectOpts => {
  const host = searchParams.get("host") ?? (decodeURIComponent(hostname).replace(/^\[|\]$/g, "") || "localhost")
  const port = Number(searchParams.get("port") ?? givenPort) || 5432
  return host.startsWith("/") ? { path: `${host}/.s.PGSQL.${port}` } : { host, port }
}

export const configOf = (options: ConnectOptions): Effect.Effect<PgPool.Config, SqlError> =>
  Effect.tryPromise({
    try: async () => {
      const url = new URL(Redacted.value(options.url))
      const given = url.searchParams
      const ssl = await tlsOf(given)
      const startupParameters = Object.fromEntries([...given].filter(([name]) => timeouts.includes(name)))
      if (ssl) given.delete("sslmode")
      // It expects a socket that is already on its way.
      const stream = () => options.stream().setNoDelay().connect(addressOf(url))
      // A pooler in transaction mode may not know a named statement on its next connection.
      return {
        ...options,
        url: Redacted.make(url.href),
        ssl,
        startupParameters,
        stream,
        prepare: false,
        idleTimeout: 10_000
      }
    },
    catch: (cause) => new SqlError({ reason: new ConnectionError({ cause, operation: "connect" }) })
  })
