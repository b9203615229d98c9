// 1,000 streaming turns at once on loopback, on SQLite, and what a client that stops reading does to the others.
import { fork } from "node:child_process"
import { once } from "node:events"
import { mkdtempSync, rmSync } from "node:fs"
import { request } from "node:http"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { text } from "node:stream/consumers"
import { fileURLToPath } from "node:url"

const token = "token-of-the-benchmark"
const words = Array.from({ length: 50 }, (_, index) => `${index} `)

/** The server's process. A prompt is the number of turns that must be streaming before any goes on, or "flood". */
const serve = async (file) => {
  const { Effect, Layer, Redacted } = await import("effect")
  const { Agent, Hooks, Provider, Sandbox } = await import("../../dist/index.js")
  const Server = await import("../../dist/server/Server.js")
  const Location = await import("../../dist/stores/Location.js")
  let waiting = 0
  let gate = Effect.unsafeMakeLatch()
  const respond = ({ messages }, emit) =>
    Effect.gen(function* () {
      const prompt = messages[0].content[0].text
      const mine = gate
      if (prompt === "flood" || ++waiting === Number(prompt)) {
        waiting = 0
        gate = Effect.unsafeMakeLatch()
        yield* mine.open
      }
      yield* mine.await
      const said = prompt === "flood" ? Array(160).fill("x".repeat(100_000)) : words
      for (const text of said) yield* Effect.zipRight(emit([{ _tag: "TextDelta", text }]), Effect.sleep(10))
      return { content: [{ type: "text", text: prompt === "flood" ? "x" : said.join("") }], finish: "stop" }
    })
  const services = Layer.mergeAll(
    Layer.succeed(Provider, { model: { provider: "bench", id: "bench" }, respond }),
    Server.Authenticator.tokens([{ id: "bench", token: Redacted.make(token) }]),
    Location.layer(file),
    Hooks.none,
    Sandbox.none
  )
  process.on("message", () => process.send(process.resourceUsage().maxRSS / 1024))
  process.on("disconnect", () => process.exit())
  await Server.listen([Agent.make({ name: "bench" })], { port: 0, inspector: false }).pipe(
    Effect.flatMap(({ url }) => (process.send(url), Effect.never)),
    Effect.scoped,
    Effect.provide(services),
    Effect.runPromise
  )
}

const measure = async (turns) => {
  const home = mkdtempSync(join(tmpdir(), "surefoot-bench-"))
  const child = fork(fileURLToPath(import.meta.url), ["--serve", join(home, "bench.db")])
  try {
    const [url] = await once(child, "message")
    const send = async (path, body) => {
      const sent = request(url + path, { method: body ? "POST" : "GET", headers: { authorization: `Bearer ${token}` } })
      return (await once(sent.end(body && JSON.stringify(body)), "response"))[0]
    }
    const start = async (input) => {
      const { session, after } = JSON.parse(await text(await send("/v1/turns", { input })))
      return send(`/v1/sessions/${session}/events?until=end&after=${after}`)
    }
    const expected = ["TurnStarted", "StepStarted", ...words, "StepEnded", "completed"].join()
    const isWhole = async (response) => {
      const events = Array.from((await text(response)).matchAll(/^data: (.*)$/gm), ([, data]) => JSON.parse(data))
      return events.map((event) => event.text ?? event.status ?? event._tag).join() === expected
    }
    const wave = async (count) => {
      const began = performance.now()
      const whole = await Promise.all(Array.from({ length: count }, () => start(`${count}`).then(isWhole)))
      return { whole: whole.filter(Boolean).length, seconds: (performance.now() - began) / 1000 }
    }

    const all = await wave(turns)
    child.send("peak")
    const [peak] = await once(child, "message")
    console.log(`${all.whole} of ${turns} turns whole and in order, in ${all.seconds.toFixed(1)} s`)
    console.log(`The server's peak memory: ${peak.toFixed(0)} MB`)

    const without = await wave(100)
    // Its 16 MB are more than the sockets hold. A second reader tells when the turn has ended.
    const stalled = await start("flood")
    await text(await send(stalled.req.path))
    const beside = await wave(100)
    stalled.destroy()
    console.log(
      `100 turns: ${without.seconds.toFixed(2)} s alone, ${beside.seconds.toFixed(2)} s beside a client that has stopped reading`
    )
    if (all.whole + without.whole + beside.whole < turns + 200 || peak > 500) process.exitCode = 1
  } finally {
    child.kill()
    rmSync(home, { recursive: true, force: true })
  }
}

await (process.argv[2] === "--serve" ? serve(process.argv[3]) : measure(Number(process.argv[2] ?? 1000)))
