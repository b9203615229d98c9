import { once } from "node:events"
import { createServer } from "node:http"
import { type AddressInfo, connect } from "node:net"
import { onTestFinished } from "vitest"

/** A proxy that tunnels every host to this loopback server, until the test ends. */
export const proxyTo = async (server: { url: string }) => {
  const asked: Array<string> = []
  const proxy = createServer().on("connect", (request, socket) => {
    asked.push(`${request.url} ${request.headers["proxy-authorization"]}`)
    const upstream = connect(Number(new URL(server.url).port), "127.0.0.1")
    socket.write("HTTP/1.1 200 OK\r\n\r\n")
    socket.pipe(upstream).pipe(socket)
    for (const end of [socket, upstream])
      end.on("error", () => {}).on("close", () => [socket.destroy(), upstream.destroy()])
  })
  await once(proxy.listen(0, "127.0.0.1"), "listening")
  onTestFinished(() => void proxy.close())
  return { asked, url: `http://me:pw@127.0.0.1:${(proxy.address() as AddressInfo).port}` }
}
