import { describe, expect, it } from "@effect/vitest"
import { ConfigProvider, Effect, Fiber, Redacted, Schema } from "effect"
import { execFile } from "node:child_process"
import { createHash } from "node:crypto"
import { once } from "node:events"
import { readdirSync, readFileSync, statSync, writeFileSync } from "node:fs"
import { createServer, type RequestListener } from "node:http"
import type { AddressInfo } from "node:net"
import { join } from "node:path"
import { inspect, promisify } from "node:util"
import { Agent, Provider, Run, Surefoot } from "surefoot"
import * as Local from "surefoot/providers/Local"
import * as InMemory from "surefoot/stores/InMemory"
import { bundle } from "../support/bundle.js"
import { scopedDirectory } from "../support/directory.js"
import { describeWith } from "../support/needs.js"
import { proxyTo } from "../support/proxy.js"
import { ask, requestOf } from "./asking.js"
import { continued, read } from "./bridged.js"
import { failNextForwardPass, installed, small, tiny, using } from "./localModel.js"

const hello = "Hello from a tiny model."
const services = Effect.provide(Surefoot.layer({ model: "ollama/unused", store: InMemory.layer }))
const sha256Of = (bytes: Buffer) => createHash("sha256").update(bytes).digest("hex")

describe("Local's options", () => {
  it.effect.each<[string, object]>([
    ["model", { model: "" }],
    ["model", { model: "hf:no-repository" }],
    ["model", { model: "hf:user/repo/../a.gguf" }],
    ["model", { model: "." }],
    ["sha256", { sha256: "abc" }],
    ["device", { device: "tpu" }],
    ["gpuLayers", { gpuLayers: 4 }],
    ["contextWindow", { contextWindow: 0 }],
    ["contextSize", { contextSize: 512 }],
    ["concurrency", { concurrency: Infinity }],
    ["sampling.topP", { sampling: { topP: 1.5 } }],
    ["sampling.temperature", { sampling: { temperature: NaN } }],
    ["draft.model", { draft: { model: "hf:" } }],
    ["draft.minTokens", { draft: { model: "b.gguf", minTokens: 9, maxTokens: 2 } }],
    ["download.hubUrl", { model: "hf:user/repo", download: { hubUrl: "nowhere" } }],
    [
      "download.directory",
      { model: "hf:user/repo", download: { hubUrl: "http://127.0.0.1", directory: "package.json/x" } }
    ]
  ])("a wrong %s is InvalidConfig before anything is loaded", ([field, options]) =>
    Effect.gen(function* () {
      const error = yield* Effect.flip(using({ model: "a.gguf", ...options })(Effect.void))
      expect(error).toMatchObject({ _tag: "InvalidConfig", reason: "invalid", field })
    })
  )

  it("without the package, the layer says what to install", async () => {
    const program = bundle(new URL("fixtures/localWithoutPackage.ts", import.meta.url))
    const { stdout } = await promisify(execFile)(process.execPath, [program], { env: {} })
    expect(JSON.parse(stdout)).toMatchObject({
      reason: "not-installed",
      field: "node-llama-cpp",
      remedy: "Run `npm install node-llama-cpp@3.21.1`."
    })
  })
})

describeWith("node-llama-cpp on NODE_PATH", installed, "Local", () => {
  it.scopedLive("it streams, counts, stops at a limit, refuses what it cannot take, and serves on", () =>
    Effect.flatMap(tiny(), (model) =>
      Effect.gen(function* () {
        const provider = yield* Provider
        expect(provider.model).toMatchObject({ provider: "local", id: "tiny.gguf", contextWindow: 2048 })
        const reply = yield* ask()
        expect(reply).toMatchObject({ text: hello, finish: "stop", cost: 0 })
        expect(reply.deltas.map((delta) => "text" in delta && delta.text).join("")).toBe(hello)
        expect((yield* ask("Hi there")).usage!.inputTokens).toBeGreaterThan(reply.usage!.inputTokens!)
        expect(yield* ask("Hi", { maxOutputTokens: 2 })).toMatchObject({ finish: "length", usage: { outputTokens: 2 } })

        const image = [{ role: "user", content: [{ type: "image", mediaType: "image/png", data: "" }] }] as const
        expect(yield* Effect.flip(ask("x".repeat(2100)))).toMatchObject({ _tag: "ContextOverflow", limit: 2048 })
        expect(yield* Effect.flip(ask("", { messages: image }))).toMatchObject({ reason: "unsupported-content" })
        expect(yield* Effect.flip(ask("Hi", { providerOptions: { local: { topP: 7 } } }))).toMatchObject({
          reason: "invalid"
        })
        expect(yield* Effect.flip(provider.respond(requestOf("Hi"), () => Effect.fail("mine")))).toBe("mine")
        const began = yield* Effect.makeLatch()
        const fiber = yield* Effect.fork(
          provider.respond(requestOf("Hi"), () => Effect.zipRight(began.open, Effect.never))
        )
        yield* Effect.zipRight(began.await, Fiber.interrupt(fiber))
        const replies = yield* Effect.replicateEffect(ask(), 3, { concurrency: 3 })
        expect(replies.map(({ text }) => text)).toEqual([hello, hello, hello])
      }).pipe(using({ model, concurrency: 2 }))
    )
  )

  it.scopedLive("a model that is offered a tool calls it, and is then shown the result", () =>
    Effect.gen(function* () {
      // The library finds a template's own calls by their exact tokens, which the tiny model does not have. Under a
      // template with no calls, it asks for them in plain text.
      const model = yield* tiny({ text: "||call: read(" })
      writeFileSync(model, readFileSync(model, "latin1").replace("message.tool_calls", "message.no_calling"), "latin1")
      yield* Effect.gen(function* () {
        const reply = yield* ask("Go", { tools: [read] })
        expect(reply).toMatchObject({ finish: "calls", content: [{ name: "read", arguments: '{"path":""}' }] })
        const messages = continued(reply, [{ type: "text", text: "x".repeat(2000) }])
        expect((yield* Effect.flip(ask("", { tools: [read], messages })))._tag).toBe("ContextOverflow")
      }).pipe(using({ model }))
    })
  )

  it.scopedLive("optional fields, a union, a record and recursion decode, as output and as a forced call", () =>
    Effect.gen(function* () {
      interface Tree {
        readonly children: ReadonlyArray<Tree>
      }
      const Tree: Schema.Schema<Tree> = Schema.Struct({
        children: Schema.Array(Schema.suspend(() => Tree))
      }).annotations({ identifier: "Tree" })
      const output = Schema.Struct({
        note: Schema.optional(Schema.Boolean),
        gone: Schema.optional(Schema.Literal(true)),
        none: Schema.NullOr(Schema.Literal(true)),
        kind: Schema.Union(Schema.Struct({ a: Schema.Literal("x") }), Schema.Struct({ b: Schema.String })),
        tags: Schema.Record({ key: Schema.String, value: Schema.String }),
        tree: Tree
      })
      const both = Effect.all([
        Run.prompt(Agent.make({ name: "a", output }), "Go"),
        ask("Go", {
          tools: [{ name: "idle", description: "", input: { type: "object", properties: { gone: { const: true } } } }],
          toolChoice: "required"
        })
      ])
      const [report, forced] = yield* both.pipe(using({ model: yield* tiny(), contextWindow: 4096 }), services)
      expect(report.output).toEqual({
        note: false,
        none: null,
        kind: { a: "x" },
        tags: { "": "" },
        tree: { children: [] }
      })
      expect(forced).toMatchObject({ finish: "calls", deltas: [], content: [{ name: "idle", arguments: "{}" }] })
    })
  )

  it.scopedLive("a forward pass that fails is ProviderUnavailable, and the model serves on", () =>
    Effect.gen(function* () {
      yield* failNextForwardPass
      const [error, reply] = yield* using({ model: yield* tiny() })(Effect.all([Effect.flip(ask()), ask()]))
      expect(error).toMatchObject({ _tag: "ProviderUnavailable", reason: "server", retryable: true })
      expect([error.message, reply.text]).toEqual(["The local model failed: Eval has failed", hello])
    })
  )

  it.scopedLive("a draft model changes nothing in the reply", () =>
    Effect.gen(function* () {
      const model = yield* tiny()
      expect((yield* using({ model, draft: { model, minTokens: 1 } })(ask())).text).toBe(hello)
    })
  )

  it.scopedLive(
    "a missing, malformed or altered file is ModelUnavailable, and a wrong window or device InvalidConfig",
    () =>
      Effect.gen(function* () {
        const model = yield* tiny()
        writeFileSync(`${model}.cut`, readFileSync(model).subarray(0, 100_000))
        writeFileSync(`${model}.txt`, "Not a model")
        for (const wrong of [
          { model: `${model}.none` },
          { model: `${model}.cut` },
          { model: `${model}.txt` },
          { model, sha256: "0".repeat(64) }
        ]) {
          expect(yield* Effect.flip(using(wrong)(ask()))).toMatchObject({ _tag: "ModelUnavailable", reason: "load" })
        }
        const error = yield* Effect.flip(using({ model, contextWindow: 40_000 })(Effect.void))
        expect(error).toMatchObject({ _tag: "InvalidConfig", field: "contextWindow" })
        const absent = process.platform === "darwin" ? "cuda" : "metal"
        expect(yield* Effect.flip(using({ model, device: absent })(Effect.void))).toMatchObject({ field: "device" })
      })
  )

  const serve = (listener: RequestListener) =>
    Effect.gen(function* () {
      const server = createServer(listener).listen(0, "127.0.0.1")
      yield* Effect.addFinalizer(() => Effect.sync(() => server.close().closeAllConnections()))
      yield* Effect.promise(() => once(server, "listening"))
      return `http://127.0.0.1:${(server.address() as AddressInfo).port}`
    })

  const holds = (directory: string, size: number) =>
    readdirSync(directory, { recursive: true, encoding: "utf8" }).some(
      (name) => statSync(join(directory, name)).size === size
    )

  /** A hub that states a checksum and redirects to another origin, which serves ranges up to `state.until`. */
  const hub = (bytes: Buffer, stated = sha256Of(bytes)) =>
    Effect.gen(function* () {
      const state = { until: Infinity, status: 302, asked: 0, leaked: false }
      const files = yield* serve(({ headers }, response) => {
        state.leaked ||= headers.authorization !== undefined
        const [, from = 0, to = bytes.length - 1] = /(\d+)-(\d+)?/.exec(headers.range ?? "") ?? []
        const [start, end] = [Number(from), Math.min(Number(to) + 1, bytes.length)]
        const range = headers.range && { "content-range": `bytes ${start}-${end - 1}/${bytes.length}` }
        response.writeHead(range ? 206 : 200, { "accept-ranges": "bytes", "content-length": end - start, ...range })
        response.flushHeaders()
        response[end > state.until ? "write" : "end"](bytes.subarray(start, Math.min(end, state.until)))
      })
      const hubUrl = yield* serve(({ headers, url }, response) => {
        state.asked++
        if (headers.authorization !== "Bearer planted-token") return response.writeHead(401).end()
        if (url === "/v2/user/repo/manifests/Q4") return response.end('{"ggufFile":{"rfilename":"tiny.gguf"}}')
        if (!url!.startsWith("/user/repo/resolve/main/tiny.gguf")) return response.writeHead(404).end()
        response.writeHead(state.status, { location: `${files}/blob`, "x-linked-etag": `"${stated}"` }).end()
      })
      return { state, download: { hubUrl, directory: yield* scopedDirectory, token: Redacted.make("planted-token") } }
    })

  it.scopedLive("a model named by repository is downloaded with progress, and then used offline", () =>
    Effect.gen(function* () {
      const bytes = readFileSync(yield* tiny())
      const { download, state } = yield* hub(bytes)
      const reports: Array<Local.Progress> = []
      const onProgress = (progress: Local.Progress) => Effect.sync(() => void reports.push(progress))
      const asked = using({ model: "hf:user/repo:Q4", download: { ...download, onProgress } })(ask())
      expect((yield* asked).text).toBe(hello)
      expect(reports.at(-1)).toEqual({
        model: "hf:user/repo:Q4",
        part: 1,
        parts: 1,
        bytes: bytes.length,
        totalBytes: bytes.length
      })
      state.asked = 0
      expect([(yield* asked).text, state.asked, state.leaked]).toEqual([hello, 0, false])
    })
  )

  it.scopedLive("each part of a split model is fetched from where the hub moved it, and checked", () =>
    Effect.gen(function* () {
      const hubUrl = yield* serve(({ url }, response) => {
        if (url!.startsWith("/user/old/"))
          return response.writeHead(307, { location: url!.replace("old", "new") }).end()
        const body = Buffer.from(/a-\d+/.exec(url!)![0])
        response.writeHead(200, { "content-length": body.length, "x-linked-etag": sha256Of(body) }).end(body)
      })
      const directory = yield* scopedDirectory
      yield* using({ model: "hf:user/old/a-00001-of-00002.gguf", download: { hubUrl, directory } })(Effect.void)
      const folder = join(directory, readdirSync(directory)[0]!)
      expect(readdirSync(folder).map((name) => [name, readFileSync(join(folder, name), "utf8")])).toEqual([
        ["model-00001-of-00002.gguf", "a-00001"],
        ["model-00002-of-00002.gguf", "a-00002"]
      ])
    })
  )

  it.scopedLive("a download goes through the proxy, and starts again where the server takes no range", () =>
    Effect.gen(function* () {
      const bytes = readFileSync(yield* tiny())
      const ranges: Array<unknown> = []
      const url = yield* serve(({ headers, method }, response) => {
        response.writeHead(200, { "content-length": bytes.length, "x-linked-etag": sha256Of(bytes) })
        if (method === "GET" && ranges.push(headers.range) === 1) response.write(bytes.subarray(0, 1000))
        else response.end(bytes)
      })
      const proxy = yield* Effect.promise(() => proxyTo({ url }))
      const directory = yield* scopedDirectory
      const asked = (hubUrl: string, variables: object) =>
        ask().pipe(
          Effect.provide(Local.layer({ ...small, model: "hf:a/b/c.gguf", download: { hubUrl, directory } })),
          Effect.withConfigProvider(ConfigProvider.fromJson(variables))
        )
      const proxied = asked("http://hub.test", { HTTP_PROXY: proxy.url })
      const first = yield* Effect.fork(proxied)
      yield* Effect.repeat(Effect.sleep(10), { until: () => holds(directory, 1000) })
      yield* Fiber.interrupt(first)
      expect([(yield* proxied).text, ranges]).toEqual([hello, [undefined, "bytes=1000-"]])
      // The tunnel leads to a server with no TLS.
      expect((yield* Effect.flip(asked("https://hub.test", { HTTPS_PROXY: proxy.url }))).reason).toBe("connect")
      expect((yield* asked(url, { HTTP_PROXY: proxy.url })).text).toBe(hello)
      expect(new Set(proxy.asked.map((line) => line.split(" ")[0]))).toEqual(new Set(["hub.test:80", "hub.test:443"]))
      expect(yield* Effect.flip(asked(url, { HTTPS_PROXY: "http://a b" }))).toMatchObject({ field: "HTTPS_PROXY" })
    })
  )

  it.scopedLive("an interrupted download goes on from where it was", () =>
    Effect.gen(function* () {
      const bytes = Buffer.concat([readFileSync(yield* tiny()), Buffer.alloc(5e6)])
      const { download, state } = yield* hub(bytes)
      state.until = 5.3e6
      const asked = using({ model: "hf:user/repo/tiny.gguf", download })(ask())
      const first = yield* Effect.fork(asked)
      yield* Effect.repeat(Effect.sleep(10), { until: () => holds(download.directory, state.until) })
      yield* Fiber.interrupt(first)
      // The checksum holds only if the start is not fetched again.
      bytes.fill(0, 0, 1e6)
      state.until = Infinity
      expect((yield* asked).text).toBe(hello)
    })
  )

  it.scopedLive("a download that fails its checksum leaves no file, and the hub's failures are typed", () =>
    Effect.gen(function* () {
      const bytes = readFileSync(yield* tiny())
      const model = "hf:user/repo/tiny.gguf"
      const [altered, silent, good] = [yield* hub(bytes, "0".repeat(64)), yield* hub(bytes, ""), yield* hub(bytes)]
      const fails = (options: Local.Options, expected: object) =>
        Effect.map(Effect.flip(using(options)(ask())), (error) => {
          expect(error).toMatchObject(expected)
          expect(inspect({ ...error, message: error.message }, { depth: 9 })).not.toContain("planted")
        })
      const mismatch = { _tag: "ModelUnavailable", reason: "load", message: expect.stringContaining(sha256Of(bytes)) }
      const { download, state } = good
      yield* fails({ model, download: altered.download }, mismatch)
      yield* fails({ model, download, sha256: "1".repeat(64) }, mismatch)
      expect([altered.download, download].map(({ directory }) => readdirSync(directory, { recursive: true }))).toEqual(
        Array(2).fill([expect.stringMatching(/\.partial$/)])
      )
      yield* fails({ model, download: silent.download }, { message: expect.stringContaining("no checksum") })
      yield* fails({ model: "hf:user/other", download }, { _tag: "ModelUnavailable", reason: "not-found" })
      yield* fails({ model, download: { ...download, token: undefined } }, { _tag: "ProviderUnauthorized" })
      state.until = 1000
      yield* fails(
        { model, download: { ...download, stallTimeout: 200 } },
        { _tag: "ProviderUnavailable", reason: "stalled" }
      )
      Object.assign(state, { until: Infinity, status: 503 })
      yield* Effect.gen(function* () {
        expect(yield* Effect.flip(ask())).toMatchObject({ _tag: "ProviderUnavailable", reason: "server" })
        state.status = 302
        expect((yield* ask()).text).toBe(hello)
      }).pipe(using({ model, download }))
    })
  )
})
