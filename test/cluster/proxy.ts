import { once } from "node:events"
import { type AddressInfo, connect, createServer, type Socket } from "node:net"
import { setTimeout as sleep } from "node:timers/promises"

/** Stands between the nodes and a PostgreSQL server on the loopback address, and can lose the answers to commits. */
export const startProxy = async (target: number) => {
  const sockets = new Set<Socket>()
  let toCut = 0
  let cut = 0
  const server = createServer({ noDelay: true }, (client) => {
    const database = connect({ port: target, host: "127.0.0.1", noDelay: true })
    const drop = () => [client, database].forEach((socket) => (socket.destroy(), sockets.delete(socket)))
    for (const socket of [client, database]) sockets.add(socket.on("error", drop))
    client.on("close", drop).pipe(database)
    database.on("end", () => client.end())
    database.on("data", (answer) => {
      // A row that is just the word "stored" answers an append that has committed.
      if (toCut === 0 || !answer.includes("\0\0\0\x06stored")) return void client.write(answer)
      toCut--
      cut++
      drop()
    })
  })
  await once(server.listen(0, "127.0.0.1"), "listening")
  return {
    port: (server.address() as AddressInfo).port,
    /** Drops the connection of each of the next appends, after its commit and before its writer hears of it. */
    cutCommits: (count: number) => void (toCut += count),
    cut: () => cut,
    /** Holds back the database's answers on the open connections for a while, as a slow disk would. */
    stall: async (millis: number) => {
      const open = [...sockets].filter(({ remotePort }) => remotePort === target)
      for (const socket of open) socket.pause()
      await sleep(millis)
      for (const socket of open) socket.resume()
    },
    close: () => {
      server.close()
      sockets.forEach((socket) => socket.destroy())
    }
  }
}
