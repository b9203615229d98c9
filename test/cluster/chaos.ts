import { spawn } from "node:child_process"
import { once } from "node:events"
import { closeSync, openSync, readSync, writeFileSync } from "node:fs"
import { join } from "node:path"
import { setTimeout as sleep } from "node:timers/promises"
import pg from "pg"
import * as Client from "surefoot/client"
import { onTestFinished } from "vitest"
import { testDirectory } from "../support/directory.js"
import { startPostgres } from "../support/postgres.js"
import { audit, transcriptOf } from "./audit.js"
import { startProxy } from "./proxy.js"

const token = "the-token-of-the-chaos-runs"

export interface Plan {
  /** What `node` is given to start one server, which prints its URL as JSON. */
  readonly command: Array<string>
  readonly sessions: number
  /** How many of them have a follower. */
  readonly followed: number
  /** About how long a step takes, in milliseconds. */
  readonly pace: number
  readonly settings?: Array<string>
  /** For how many milliseconds the database stalls as the turns are being started. */
  readonly stall?: number
}

/** Three nodes, each a process, whose sessions keep calling tools until `finish`. Each fault returns once it is over. */
export const startChaos = async ({ command, sessions: count, followed, pace, settings = [], stall = 0 }: Plan) => {
  const directory = testDirectory()
  const postgres = await startPostgres(...settings)
  const proxy = await startProxy(postgres.port)
  const direct = await postgres.database()
  const pool = new pg.Pool({ connectionString: direct, max: 1 }).on("error", () => {})
  const rowsOf = async (text) => (await pool.query({ text, rowMode: "array" })).rows
  const started = []
  const nodes = []
  let closed = false
  const witnessFile = openSync(join(directory, "witness.jsonl"), "a+")
  onTestFinished(async () => {
    closed = true
    for (const { child } of started) child.kill("SIGKILL")
    closeSync(witnessFile)
    proxy.close()
    await pool.end()
    await postgres.close()
  })

  const until = async (what, holds) => {
    for (const end = Date.now() + 100_000; !closed && Date.now() < end; await sleep(100)) {
      const dead = nodes.find(({ child }) => child.exitCode !== null)
      if (dead) throw new Error(`A node exited:\n${dead.said()}`)
      const value = await holds()
      if (value) return value
    }
    throw new Error(`Waited in vain until ${what}.\n${nodes.map(({ said }) => said().slice(-2000)).join("\n---\n")}`)
  }

  const lines = []
  let unread = ""
  const witnessed = () => {
    const buffer = Buffer.allocUnsafe(1 << 16)
    for (let size; (size = readSync(witnessFile, buffer)) > 0;) unread += buffer.toString("utf8", 0, size)
    const whole = unread.split("\n")
    unread = whole.pop()
    for (const line of whole) lines.push(JSON.parse(line))
    return lines
  }
  const since = (time, kind) => witnessed().filter((line) => line.at >= time && line.kind === kind)

  const addNode = async () => {
    const env = {
      HOME: directory,
      CHAOS_DIRECTORY: directory,
      CHAOS_PACE: String(pace),
      SUREFOOT_TOKEN: token,
      SUREFOOT_STORE: direct.replace(`:${postgres.port}/`, `:${proxy.port}/`)
    }
    const child = spawn(process.execPath, command, { cwd: directory, env })
    let said = ""
    for (const stream of [child.stdout, child.stderr]) stream.on("data", (text) => (said += text))
    const node = { child, said: () => said, exited: once(child, "exit") }
    started.push(node)
    const [, url] = await until("a node serves", () => {
      if (child.exitCode !== null) throw new Error(`A node did not start:\n${said}`)
      return /"url":"(.*?)"/.exec(said)
    })
    await until("a node is ready", async () => (await fetch(`${url}/v1/ready`)).ok)
    nodes.push(Object.assign(node, { url, client: Client.promises({ url, token, reconnectFor: 1 }) }))
  }
  const takeOut = (node) => nodes.splice(nodes.indexOf(node), 1)[0]
  const anyNode = () => nodes[Math.floor(Math.random() * nodes.length)]

  const shared = () =>
    until("the nodes share the shards", async () => {
      const [[shards, holders]] = await rowsOf(
        "SELECT count(*)::int, count(DISTINCT address)::int FROM surefoot_cluster_locks"
      )
      return shards === 300 && holders === nodes.length
    })

  /** Sends a request as a client behind a load balancer would: again, to any node, while the answer is 503. */
  const post = (path, body) =>
    until(`${path} is answered`, async () => {
      const init = { method: "POST", headers: { authorization: `Bearer ${token}` }, body: JSON.stringify(body) }
      const response = await fetch(anyNode().url + path, init).catch(() => undefined)
      return (
        response !== undefined && response.status !== 503 && { status: response.status, text: await response.text() }
      )
    })

  const heard = new Map()
  const follow = async (session) => {
    const events = []
    heard.set(session, events)
    while (!closed && events.at(-1)?.status !== "completed") {
      try {
        for await (const event of anyNode().client.session.events(session, { after: events.at(-1)?.cursor })) {
          events.push(event)
          if (event.status === "completed") break
        }
      } catch (error) {
        if (!/^(Server|Store)Unavailable$/.test(error._tag)) return void events.push({ _tag: `${error}` })
        await sleep(100)
      }
    }
  }

  /** The sessions that a node is running, by the leases that name its process. */
  const heldBy = async ({ child }) =>
    (await rowsOf(`SELECT session FROM surefoot_leases WHERE process LIKE 'machine-${child.pid} %'`)).flat()

  /** Stops the node that runs the most sessions, and gives how long each took to be written by another. */
  const silence = async (signal) => {
    const node = await until("a node runs sessions", async () => {
      await reconcile()
      const counts = await Promise.all(nodes.map(async (node) => (await heldBy(node)).length))
      return Math.max(...counts) >= count / 6 && nodes[counts.indexOf(Math.max(...counts))]
    })
    takeOut(node).child.kill(signal)
    const time = Date.now()
    const orphans = await heldBy(node)
    const takeovers = await until("its sessions are taken over", async () => {
      const acks = since(time, "ack").filter(({ pid }) => pid !== node.child.pid)
      // A session whose last write put it in doubt has nothing to take over.
      const waiting = (await rowsOf("SELECT id FROM surefoot_sessions WHERE needs_person = 1")).flat()
      const firsts = orphans.map((session) => acks.find((ack) => ack.session === session))
      return firsts.every((ack, at) => ack || waiting.includes(orphans[at])) && firsts.filter(Boolean)
    })
    return { node, takeovers: takeovers.map(({ at }) => at - time) }
  }

  let doubts = 0
  /** Does an operator's work: looks up each call in doubt where its effect would be, and says what became of it. */
  const reconcile = async () => {
    for (const [session] of await rowsOf("SELECT id FROM surefoot_sessions WHERE needs_person = 1")) {
      const info = await anyNode()
        .client.session.get(session)
        .catch(() => undefined)
      for (const { call, input } of info?.status === "failed" ? info.inDoubt : []) {
        const ran = witnessed().some((line) => line.kind === "effect" && line.session === session && line.n === input.n)
        const { status } = await post(`/v1/sessions/${session}/reconcile`, {
          call,
          ran,
          ...(ran && { output: "done" })
        })
        if (status === 204) doubts++
      }
    }
  }

  const sessions = Array.from({ length: count }, (_, at) => `session-${at}`)
  /** Waits until every session has had an effect since now. */
  const recovered = () => {
    const time = Date.now()
    return until("every session goes on", async () => {
      await reconcile()
      return new Set(since(time, "effect").map(({ session }) => session)).size === count
    })
  }

  await Promise.all([addNode(), addNode(), addNode()])
  await shared()
  void proxy.stall(stall)
  await Promise.all(
    sessions.map(async (session, at) => {
      await sleep((pace * at) / count)
      const { status, text } = await post("/v1/turns", { session, input: "Work", key: "only" })
      if (status !== 202) throw new Error(text)
      if (at < followed) void follow(session)
    })
  )
  await recovered()

  const journals = () =>
    rowsOf("SELECT id, body FROM surefoot_entries JOIN surefoot_sessions ON number = session ORDER BY id, seq")

  // The witness is read first, since the journals may still be growing.
  const audited = async () => audit([...witnessed()], await journals())

  return {
    rowsOf,
    witnessed,
    journals,
    recovered,
    audit: audited,
    doubts: () => doubts,

    kill: async () => {
      const { takeovers } = await silence("SIGKILL")
      await addNode()
      await shared()
      return takeovers
    },

    freeze: async () => {
      const { node, takeovers } = await silence("SIGSTOP")
      await shared()
      node.child.kill("SIGCONT")
      nodes.push(node)
      await shared()
      return takeovers
    },

    /** Crashes the database, and starts it again at once, or only when a write has given up on it. */
    restartDatabase: async (outage: "short" | "long") => {
      const time = Date.now()
      await postgres.stop("crash")
      if (outage === "long") await until("a write gives up", () => since(time, "outage").length > 0)
      await postgres.start()
    },

    cutCommits: (count) => {
      const goal = proxy.cut() + count
      proxy.cutCommits(count)
      return until("the commits are cut", () => proxy.cut() === goal)
    },

    /** Stops each node in turn and starts another, and gives their exit statuses. */
    roll: async (count = 3) => {
      const statuses = []
      for (const node of nodes.slice(0, count)) {
        takeOut(node).child.kill("SIGTERM")
        const [[status]] = await Promise.all([node.exited, addNode()])
        statuses.push(status)
      }
      return statuses
    },

    /** Lets every turn end, and counts what must not have happened. */
    finish: async () => {
      writeFileSync(join(directory, "over"), "")
      await until("every turn completes", async () => {
        await reconcile()
        return (await rowsOf("SELECT id FROM surefoot_sessions WHERE status = 'completed'")).length === count
      })
      await until("the followers hear it", () =>
        [...heard.values()].every((events) => events.at(-1)?.status === "completed")
      )
      const transcripts = []
      for (const [session, events] of heard) {
        const stored = []
        for await (const event of anyNode().client.session.events(session, { follow: false })) stored.push(event)
        transcripts.push({ live: transcriptOf(events), stored: transcriptOf(stored) })
      }
      return { findings: await audited(), transcripts }
    }
  }
}
