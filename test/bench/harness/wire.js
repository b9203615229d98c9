import { once } from "node:events"
import { connect, createServer } from "node:net"

/** Has the server send each statement's EXPLAIN ANALYZE to its client, as a notice. */
const explaining = [
  "session_preload_libraries=auto_explain",
  ...["min_duration=0", "analyze=on", "timing=off", "format=json", "level=notice", "nested_statements=on"].map(
    (setting) => `auto_explain.log_${setting}`
  )
]

const nodesOf = (plan) => [plan, ...(plan.Plans ?? []).flatMap(nodesOf)]

const statementIn = (notice) => {
  const [, millis, json] = /duration: ([\d.]+) ms\s+plan:([^\0]*)/.exec(notice) ?? []
  if (json === undefined) return []
  const { Plan, "Query Text": text } = JSON.parse(json)
  const nodes = nodesOf(Plan).filter((node) => node["Actual Loops"] > 0)
  const scans = nodes.filter((node) => node["Relation Name"] && node["Node Type"].endsWith("Scan"))
  const read = (node) => (node["Actual Rows"] + (node["Rows Removed by Filter"] ?? 0)) * node["Actual Loops"]
  return {
    text,
    millis: Number(millis),
    indexes: nodes.flatMap((node) => node["Index Name"] ?? []),
    rows: scans.reduce((sum, node) => sum + read(node), 0)
  }
}

/**
 * A TCP proxy before PostgreSQL. It counts bytes, and a round trip for each time that the server says it is ready for
 * the next query. With `explain` it also collects what each statement that it carried has read.
 */
export const tap = async (url, { explain = false } = {}) => {
  const target = new URL(url)
  const counts = { trips: 0, sent: 0, received: 0 }
  const statements = []
  const sockets = new Set()
  const server = createServer({ noDelay: true }, (client) => {
    const upstream = connect({ host: target.hostname, port: Number(target.port), noDelay: true })
    let unread = Buffer.alloc(0)
    client.on("data", (bytes) => (counts.sent += bytes.length))
    upstream.on("data", (bytes) => {
      counts.received += bytes.length
      // A message is a letter, and then a length that counts itself.
      for (unread = Buffer.concat([unread, bytes]); unread.length >= 5 && unread.length > unread.readInt32BE(1);) {
        const [letter, end] = [String.fromCharCode(unread[0]), 1 + unread.readInt32BE(1)]
        if (letter === "Z") counts.trips++
        if (letter === "N") statements.push(...[statementIn(unread.toString("utf8", 5, end))].flat())
        unread = unread.subarray(end)
      }
    })
    for (const [from, to] of [
      [client, upstream],
      [upstream, client]
    ]) {
      sockets.add(from)
      from.on("error", () => {}).on("close", () => to.destroy())
      from.pipe(to)
    }
  }).listen(0, "127.0.0.1")
  await once(server, "listening")
  const options = explain ? `?options=${encodeURIComponent(explaining.map((each) => `-c ${each}`).join(" "))}` : ""
  return {
    url: url.replace(`:${target.port}/`, `:${server.address().port}/`) + options,
    counts,
    statements,
    /** Runs `work`, and sums up the statements that were answered meanwhile. */
    explained: async (work) => {
      statements.length = 0
      const result = await work()
      const sum = (field) => statements.reduce((total, statement) => total + statement[field], 0)
      const indexes = [...new Set(statements.flatMap((statement) => statement.indexes))]
      return { result, indexes, rows: sum("rows"), millis: sum("millis") }
    },
    close: () => void (server.close(), sockets.forEach((socket) => socket.destroy()))
  }
}
