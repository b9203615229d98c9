// The scripted model, in a process of its own. `GET /seen/TOKEN` says what it has seen of the prompts with that token.
import { once } from "node:events"
import { createServer } from "node:http"
import { setTimeout as sleep } from "node:timers/promises"
import { framesFor } from "./frames.js"
import { plays, resultOf, tool } from "./plays.js"

const now = () => Number(process.hrtime.bigint()) / 1e6

const seen = new Map()
const built = new Map()

const scriptFor = (path, play, size, step) => {
  const key = [path, play, size, step].join()
  if (!built.has(key)) {
    const reply = plays[play](size, step)
    const { opening, delta, call = [], ending } = framesFor(path, reply)
    const known = new Map([...new Set(reply.text)].map((text) => [text, delta(text)]))
    built.set(key, { ...reply, opening, delta, deltas: reply.text.map((text) => known.get(text)), call, ending })
  }
  return built.get(key)
}

const refuse = (response, status, code, message, type = "invalid_request_error") =>
  response
    .writeHead(status, { "content-type": "application/json" })
    .end(JSON.stringify({ error: { message, type, param: null, code } }))

/** Each frame is an HTTP chunk of its own, as vendors send them. */
const write = async (response, frames, record) => {
  if (!response.headersSent) response.writeHead(200, { "content-type": "text/event-stream" })
  for (const frame of frames) {
    record.bytes += frame.length
    if (!response.write(frame)) await once(response, "drain")
  }
}

const halfOf = (frames) => frames.slice(0, Math.ceil(frames.length / 2))

/** These strike the first reply that they can, once. The next request is answered well. */
const streamFaults = {
  stall: { step: 2, sent: ({ deltas }) => halfOf(deltas), then: () => undefined },
  cutText: { step: 2, sent: ({ deltas }) => halfOf(deltas), then: (response) => response.end() },
  cutArguments: {
    step: 1,
    sent: ({ deltas, call }) => [...deltas, ...halfOf(call)],
    then: (response) => response.end()
  },
  reset: {
    step: 2,
    sent: ({ deltas }) => halfOf(deltas),
    then: (response) => setTimeout(() => response.socket?.resetAndDestroy(), 200)
  }
}

const windowBytes = 40_000

const answer = async (path, body, response) => {
  const [, play, size, token] = /play:(\w+):(\d+):([\w-]+)/.exec(body) ?? []
  if (!seen.has(token)) seen.set(token, { requests: 0, bytes: 0, firstAt: now(), struck: false })
  const record = seen.get(token)
  record.requests++
  const [fault] = token?.split("-") ?? []
  if (fault === "quota") {
    const message = "You exceeded your current quota, please check your plan and billing details."
    return refuse(response, 429, "insufficient_quota", message, "insufficient_quota")
  }
  if (fault === "overflow" && body.length > windowBytes) {
    const message = `This model's maximum context length is ${windowBytes / 4} tokens. However, your messages resulted in ${body.length >> 2} tokens.`
    return refuse(response, 400, "context_length_exceeded", message)
  }
  const last = body.lastIndexOf("recorded#")
  const step = last < 0 ? 1 : parseInt(body.slice(last + 9, last + 20)) + 1
  // A request with no play or no tool asks for a summary.
  const script =
    play && body.includes(`"${tool.name}"`)
      ? scriptFor(path, play, Number(size), step)
      : scriptFor(path, "deltas", 5, 1)
  if (script.call.length === 0 && fault !== "overflow") {
    for (let earlier = 1, at = 0; earlier < step; earlier++) {
      at = body.indexOf(resultOf(earlier), at)
      if (at < 0) return refuse(response, 400, "incomplete", `The result of step ${earlier} is missing.`)
    }
  }
  if (streamFaults[fault]?.step === step && !record.struck) {
    record.struck = true
    await write(response, [...script.opening, ...streamFaults[fault].sent(script)], record)
    return streamFaults[fault].then(response)
  }
  if (script.waitMillis) await sleep(script.waitMillis)
  await write(response, script.opening, record)
  if (script.paceMillis === undefined) await write(response, script.deltas, record)
  else {
    // A paced delta says when it was written, by the clock that all processes share.
    for (let left = script.deltas.length; left > 0; left--) {
      await sleep(script.paceMillis)
      await write(response, [script.delta(`${now().toFixed(2)} `)], record)
    }
  }
  await write(response, [...script.call, ...script.ending], record)
  response.end()
}

const server = createServer({ keepAliveTimeout: 600_000, requestTimeout: 0, noDelay: true }, (request, response) => {
  if (request.method === "GET") return response.end(JSON.stringify(seen.get(request.url.split("/").pop()) ?? {}))
  const chunks = []
  request.on("data", (chunk) => chunks.push(chunk))
  request.on("end", () =>
    answer(request.url, Buffer.concat(chunks).toString("latin1"), response).catch(() => response.destroy())
  )
})

server.listen({ host: "127.0.0.1", port: 0, backlog: 4096 }, () => process.send(server.address().port))
process.on("disconnect", () => process.exit())
