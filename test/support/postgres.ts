import * as Effect from "effect/Effect"
import * as Redacted from "effect/Redacted"
import { execFile, execFileSync, spawn } from "node:child_process"
import { once } from "node:events"
import { chownSync, existsSync, mkdtempSync, realpathSync, rmSync, writeFileSync } from "node:fs"
import { tmpdir } from "node:os"
import { dirname, join } from "node:path"
import { promisify } from "node:util"
import { afterAll, beforeAll } from "vitest"
import { describeWith, program, programs } from "./needs.js"
import { freePort } from "./port.js"

const initdb = program("initdb")

// PostgreSQL refuses to run as root.
const user = process.getuid?.() === 0 ? { uid: 65534, gid: 65534 } : undefined

export const password = "pg-secret-7f3a"

/**
 * Starts a private server on the loopback address, with a password. Call `close` when done. No test cuts the power, so
 * it does not sync; a benchmark passes `"fsync=on"`.
 */
export const startPostgres = (...overrides: Array<string>) => startFrom(initdb!, overrides)

const startFrom = async (initdb: string, overrides: Array<string>) => {
  const bin = dirname(realpathSync(initdb))
  const directory = mkdtempSync(join(tmpdir(), "surefoot-pg-"))
  if (user) chownSync(directory, user.uid, user.gid)
  const options = { ...user, cwd: directory, env: { PATH: process.env.PATH, LC_ALL: "C" } }
  const run = (name: string, ...args: Array<string>) => promisify(execFile)(join(bin, name), args, options)
  const data = join(directory, "data")
  writeFileSync(join(directory, "password"), password, { mode: 0o644 })
  await run("initdb", "-D", data, "-U", "surefoot", "--pwfile=password", "-A", "password", "-E", "UTF8", "--no-sync")
  const port = await freePort()
  const urlOf = (database: string) => `postgres://surefoot:${password}@127.0.0.1:${port}/${database}`

  let stop = async (_how: "fast" | "crash" = "fast") => {}
  const start = async () => {
    const settings = ["listen_addresses=127.0.0.1", "unix_socket_directories=", "shared_buffers=32MB", `port=${port}`]
    settings.push("fsync=off", ...overrides)
    const server = spawn(join(bin, "postgres"), ["-D", data, ...settings.flatMap((setting) => ["-c", setting])], {
      ...options,
      stdio: ["ignore", "ignore", "pipe"]
    })
    const orphaned = () => server.kill("SIGQUIT")
    process.once("exit", orphaned)
    const exited = once(server, "exit").then(() => process.off("exit", orphaned))
    stop = async (how = "fast") => {
      server.kill(how === "fast" ? "SIGINT" : "SIGQUIT")
      await exited
    }
    let log = ""
    await new Promise<void>((resolve, reject) => {
      server.stderr.on("data", (chunk) => {
        log = (log + chunk).slice(-4000)
        if (log.includes("ready to accept connections")) resolve()
      })
      void exited.then(() => reject(new Error(`PostgreSQL did not start:\n${log}`)))
    })
  }
  await start()

  /** Runs SQL from outside the product, and gives what `psql` prints: a line for each row. */
  const psql = async (url: string, sql: string) =>
    (await run("psql", url, "-XAtq", "-v", "ON_ERROR_STOP=1", "-c", sql)).stdout.trim()

  let databases = 0
  return {
    port,
    /** The directory of `pgbench` and the other programs. */
    bin,
    psql,
    start,
    /** Stops the server, cleanly or as a crash would. `start` brings it back on the same port. */
    stop: (how?: "fast" | "crash") => stop(how),
    /** Creates an empty database, and gives its URL. */
    database: async () => {
      const name = `test_${++databases}`
      await psql(urlOf("postgres"), `CREATE DATABASE ${name}`)
      return urlOf(name)
    },
    close: async () => {
      await stop("crash")
      rmSync(directory, { recursive: true, force: true })
    }
  }
}

export type PostgresServer = Awaited<ReturnType<typeof startPostgres>>

type Suite = (postgres: { server: () => PostgresServer; freshUrl: Effect.Effect<Redacted.Redacted> }) => void

const describeOn = (what: string, initdb: string | undefined, title: string, suite: Suite) =>
  describeWith(what, initdb, title, () => {
    let server: PostgresServer
    beforeAll(async () => {
      server = await startFrom(initdb!, [])
    })
    afterAll(() => server?.close())
    suite({ server: () => server, freshUrl: Effect.promise(async () => Redacted.make(await server.database())) })
  })

/**
 * A suite with a server of its own. Inside its tests, `server()` is that server, and `freshUrl` makes an empty database:
 * `Layer.unwrapEffect(Effect.map(freshUrl, (url) => Postgres.layer({ url })))`.
 */
export const describePostgres = (title: string, suite: Suite) => describeOn("PostgreSQL's initdb", initdb, title, suite)

const hasPgvector = (initdb: string) => {
  const config = join(dirname(realpathSync(initdb)), "pg_config")
  const share = existsSync(config) && execFileSync(config, ["--sharedir"], { encoding: "utf8" }).trim()
  return share && existsSync(join(share, "extension", "vector.control"))
}

/** The same, on the first PostgreSQL on PATH that has pgvector. */
export const describePgvector = (title: string, suite: Suite) =>
  describeOn("PostgreSQL with pgvector", programs("initdb").find(hasPgvector), title, suite)
