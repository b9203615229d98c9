import { ConfigProvider, Effect } from "effect"
import { once } from "node:events"
import { createServer } from "node:http"
import { join } from "node:path"
import { buffer } from "node:stream/consumers"
import * as Client from "surefoot/client"
import { expect, it, onTestFinished } from "vitest"
import * as Settings from "../../src/cli/telemetry/settings.js"
import { root } from "../support/bundle.js"
import { jsonLines, launch, until, user } from "./cli.js"

const collector = async (status = 200) => {
  const received = []
  const server = createServer(async (request, response) => {
    received.push({ path: request.url, headers: request.headers, body: await buffer(request) })
    response.writeHead(status).end()
  }).listen(0, "127.0.0.1")
  await once(server, "listening")
  onTestFinished(() => void server.close().closeAllConnections())
  const at = (path) => received.filter((request) => request.path === path)
  return { received, at, url: `http://127.0.0.1:${server.address().port}` }
}

/** Serves from the built package, runs a turn, and stops the server. */
const turnUnder = async (entry, env, beforeStopping = async (_) => {}) => {
  const me = await user([{ calls: [{ name: "glob", input: { pattern: "*" } }] }, "A private answer."])
  const args = [join(root, "dist/cli", entry), "serve", "--json", "--port", "0", ...me.model]
  const { child, ended, seen } = launch(process.execPath, args, { cwd: me.workspace, env: { ...me.env, ...env } })
  await until(() => seen.stdout.includes("\n") || child.exitCode !== null)
  const [{ token, url } = expect.unreachable(seen.stderr)] = jsonLines(seen.stdout)
  await fetch(`${url}/v1/ready`)
  await fetch(`${url}/v1/agents`, { headers: { "x-proxy-assertion": "proxy-secret" } })
  expect((await Client.promises({ url, token }).prompt("coder", "Hi", { session: "s" })).text).toBe("A private answer.")
  await beforeStopping(seen)
  child.kill("SIGTERM")
  const { status, stderr } = await ended
  expect(status).toBe(0)
  return { token, stderr }
}

const valuesOf = (attributes) => Object.fromEntries(attributes.map(({ key, value }) => [key, Object.values(value)[0]]))

it("the bundled server sends its last spans and metrics when it stops, with no content and no credential", async () => {
  const { at, received, url } = await collector()
  const { token } = await turnUnder("surefoot.js", {
    OTEL_EXPORTER_OTLP_ENDPOINT: `${url}/otlp/`,
    OTEL_EXPORTER_OTLP_PROTOCOL: "http/json",
    OTEL_EXPORTER_OTLP_HEADERS: "x-key = a%20b== ,",
    OTEL_BSP_SCHEDULE_DELAY: "600000",
    OTEL_SERVICE_NAME: "shop",
    OTEL_RESOURCE_ATTRIBUTES: "region=far%2Cnorth"
  })
  const [{ resource, scopeSpans }] = JSON.parse(at("/otlp/v1/traces")[0].body).resourceSpans
  expect(valuesOf(resource.attributes)).toMatchObject({
    "service.name": "shop",
    "service.instance.id": expect.any(String),
    region: "far,north"
  })
  const { spans } = scopeSpans[0]
  const turn = spans.find(({ name }) => name === "invoke_agent coder")
  expect(valuesOf(turn.attributes)["gen_ai.conversation.id"]).toBe("s")
  expect(spans.filter(({ parentSpanId }) => parentSpanId === turn.spanId).map(({ name }) => name)).toEqual([
    "chat test",
    "execute_tool glob",
    "chat test"
  ])
  const paths = spans.map(({ attributes }) => valuesOf(attributes)["url.path"])
  expect([paths.includes("/v1/turns"), paths.includes("/v1/ready")]).toEqual([true, false])

  const { metrics } = JSON.parse(at("/otlp/v1/metrics").at(-1).body).resourceMetrics[0].scopeMetrics[0]
  const { dataPoints } = metrics.find(({ name }) => name === "gen_ai.client.operation.duration").histogram
  expect(
    Object.fromEntries(
      dataPoints.map(({ attributes, count }) => [valuesOf(attributes)["gen_ai.operation.name"], count])
    )
  ).toEqual({ chat: 2, execute_tool: 1, invoke_agent: 1 })
  for (const { body, headers } of received) {
    expect(headers["x-key"]).toBe("a b==")
    for (const secret of [token, "proxy-secret", "private answer"]) expect(String(body)).not.toContain(secret)
  }
})

it("the plain build sends protobuf, and a collector that refuses costs one warning", async () => {
  const [good, bad] = [await collector(), await collector(401)]
  const env = {
    OTEL_EXPORTER_OTLP_TRACES_ENDPOINT: `${good.url}/spans`,
    OTEL_EXPORTER_OTLP_METRICS_ENDPOINT: bad.url,
    OTEL_METRIC_EXPORT_INTERVAL: "20"
  }
  const { stderr } = await turnUnder("main.js", env, (seen) => until(() => seen.stderr.includes("answered 401")))
  expect(stderr.match(/Metrics are not being exported/g)).toHaveLength(1)
  expect(good.at("/spans")[0].headers["content-type"]).toBe("application/x-protobuf")
  expect(good.at("/spans").some(({ body }) => body.includes("invoke_agent coder"))).toBe(true)
})

const read = (env) =>
  Effect.runSync(
    Effect.withConfigProvider(Effect.merge(Settings.read), ConfigProvider.fromMap(new Map(Object.entries(env))))
  )

const endpoint = { OTEL_EXPORTER_OTLP_ENDPOINT: "http://127.0.0.1:1" }

it("is off without an endpoint, and when it is switched off", () => {
  expect(read({ OTEL_SERVICE_NAME: "shop", OTEL_EXPORTER_OTLP_ENDPOINT: " " })).toBeUndefined()
  expect(read({ ...endpoint, OTEL_SDK_DISABLED: "TRUE" })).toBeUndefined()
  expect(read({ ...endpoint, OTEL_TRACES_EXPORTER: "None" })).toMatchObject({
    traces: undefined,
    metrics: { json: false }
  })
})

it.each([
  ["OTEL_EXPORTER_OTLP_ENDPOINT", "collector:4318/secret"],
  ["OTEL_EXPORTER_OTLP_METRICS_ENDPOINT", "https://me:secret@127.0.0.1:1"],
  ["OTEL_EXPORTER_OTLP_PROTOCOL", "grpc"],
  ["OTEL_EXPORTER_OTLP_HEADERS", "Bearer secret"],
  ["OTEL_EXPORTER_OTLP_HEADERS", "key=secret%0Aother"],
  ["OTEL_RESOURCE_ATTRIBUTES", "load=100%"],
  ["OTEL_METRIC_EXPORT_INTERVAL", "5s"]
])("refuses %s=%s by name, and does not quote it", (field, value) => {
  expect(read({ ...endpoint, [field]: value })).toMatchObject({
    _tag: "InvalidConfig",
    field,
    message: expect.not.stringContaining("secret")
  })
})
