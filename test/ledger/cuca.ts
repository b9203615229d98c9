import { Cause, Effect, Exit, Layer, Redacted, Schema } from "effect"
import { execFileSync } from "node:child_process"
import { readdirSync } from "node:fs"
import { createServer } from "node:http"
import { join } from "node:path"
import { Answer, Errors, Hooks, Run, Session } from "surefoot"
import * as Guards from "surefoot/hooks/Guards"
import * as Redaction from "surefoot/hooks/Redaction"
import * as Cache from "surefoot/providers/Cache"
import * as Local from "surefoot/providers/Local"
import * as Model from "surefoot/providers/Model"
import * as OAuth from "surefoot/providers/OAuth"
import * as RateLimit from "surefoot/providers/RateLimit"
import * as Host from "surefoot/sandboxes/Host"
import * as Sqlite from "surefoot/stores/Sqlite"
import * as Pool from "surefoot/team/Pool"
import * as Worktree from "surefoot/team/Worktree"
import { Scripted } from "surefoot/testing"
import * as Mcp from "surefoot/tools/Mcp"
import * as Wasm from "surefoot/tools/Wasm"
import * as Web from "surefoot/tools/Web"
import { expect } from "vitest"
import loadWabt from "wabt"
import { barrier } from "../durable/support/scene.js"
import { archiveOf, embedderOf, open as openMemory } from "../memory/fixtures.js"
import { modelAt, wires, withVariables } from "../providers/ask.js"
import { ask } from "../providers/asking.js"
import { failNextForwardPass, tiny, using } from "../providers/localModel.js"
import { connect, testFile, worker } from "../stores/support/harness.js"
import { agentWith, resultsIn, tool } from "../support/agents.js"
import { bundle } from "../support/bundle.js"
import { testDirectory } from "../support/directory.js"
import { modelServer, sse } from "../support/ModelServer.js"
import { plain as mcpServer } from "../tools/mcp/servers.js"
import { sqlite } from "../workspace/stored/support.js"
import * as P from "./provoke.js"
import { doesNotCompile, fails, needing, row, shows, tells } from "./Row.js"

const { hi, plain, session } = P

/** Each of these must be refused, and the refusal must name the field. */
const refusals = (attempts: Record<string, () => Effect.Effect<unknown, unknown, unknown>>) =>
  function* () {
    let error
    for (const [field, attempt] of Object.entries(attempts)) {
      error = yield* Effect.flip(attempt())
      expect(error).toMatchObject({ _tag: "InvalidConfig", field: expect.stringContaining(field) })
    }
    yield* error
  }

const modelOf = (name: string, options?) => () => P.built(withVariables(Model.layer(name, options)))
const localWith = (options) => () => P.built(Local.layer({ model: "a.gguf", ...options }))

/** The URL of a server that gives every request this answer. */
const serving = (status: number, type: string, body: string) =>
  Effect.gen(function* () {
    const server = createServer((_, response) => response.writeHead(status, { "content-type": type }).end(body))
    yield* Effect.acquireRelease(
      Effect.async((resume) => void server.listen(0, "127.0.0.1", () => resume(Effect.void))),
      () => Effect.sync(() => server.close().closeAllConnections())
    )
    return `http://127.0.0.1:${server.address().port}/`
  })

const signingIn = ({ status, body }) =>
  Effect.gen(function* () {
    const url = yield* serving(status, "application/json", JSON.stringify(body))
    const oauth = yield* OAuth.make({ clientId: "app", authorizationUrl: url, tokenUrl: url, redirectUri: url })
    const { url: visit, complete } = yield* oauth.authorize
    yield* complete(`${url}?code=c&state=${new URL(visit).searchParams.get("state")}`)
  })

const fetching = (status: number, page: string) =>
  Effect.gen(function* () {
    const url = yield* serving(status, "text/html", page)
    const fetch = yield* Web.fetch({ allow: ["127.0.0.1"], approval: false })
    yield* hi(agentWith(fetch)).pipe(P.saying([Scripted.call(fetch.name, { url }), "Done."]))
  })

const importingMemory = (...records) =>
  P.inMemory(function* (memory) {
    const archive = archiveOf([{ scope: "user:ann" }, { fact: "a", text: "Tea", links: [] }, ...records])
    const error = yield* Effect.flip(memory.import(P.fileOf(archive)))
    expect(yield* memory.recall(P.ann, "Tea")).toEqual([])
    yield* error
  })

const withHook = (making, turn = hi()) => Effect.flatMap(making, (hook) => Effect.provide(turn, Hooks.layer([hook])))
const redacting = (options, turn?) => withHook(Redaction.make({ secrets: false, ...options }), turn)
const nested = (depth: number) => Array.from({ length: depth }).reduce((inner) => [inner], 0)

const wasm = (body: string, options = {}) =>
  Effect.gen(function* () {
    const text = `(module (memory (export "memory") 1) (func (export "_start") ${body}))`
    const module = (yield* Effect.promise(loadWabt)).parseWat("t.wat", text).toBinary({}).buffer
    const made = yield* Wasm.make({ name: "t", description: "", input: Schema.Struct({}), module, ...options })
    yield* Run.prompt(agentWith(made), "+t", { session })
  })

const cacheOf = Cache.make({ capacity: 10, ttl: "1 hour" })
const cached = (cache, provider) => cache.layer({ apiKey: Redacted.make("key"), provider: () => provider })

/** Two requests to a limiter whose only slot is taken. */
const crowded = (options) =>
  Effect.gen(function* () {
    const point = barrier()
    const slow = Scripted.make(() => Effect.as(point.wait, "Hello.")).providerLayer
    const limited = yield* P.built(RateLimit.wrap({ concurrency: 1, ...options })(slow))
    yield* point.start(Effect.provide(ask(), limited))
    yield* Effect.provide(Effect.all([ask(), ask()], { concurrency: 2 }), limited)
  })

const limited = (options, model) => Effect.provide(RateLimit.wrap(options)(model.providerLayer))

export const cuca = [
  row(
    "Transport",
    "The connection is refused, its handshake fails, or it breaks in the reply.",
    fails("ProviderUnavailable connect", function* () {
      const { url } = yield* Effect.promise(() => modelServer([]))
      const tls = yield* Effect.flip(Effect.provide(hi(), modelAt({ url: url.replace("http", "https") })))
      expect(tls.reason).toBe("connect")
      yield* Effect.provide(hi(), modelAt({ url: (yield* P.stopped).href }))
    }),
    fails("ProviderUnavailable reset", () => P.answered({ text: "Hel", fault: "reset" })),
    fails("ProviderUnavailable truncated", () => P.answered({ text: "Hel", fault: "close" })),
    fails("ProviderUnavailable stalled", () => P.answered({ fault: "stall" }, { stallTimeout: 20 }))
  ),
  row(
    "Http, Provider",
    "The server answers with an error, by its status or inside the stream.",
    fails("ModelUnavailable not-found", () => P.refusing(404, { code: "model_not_found" })),
    fails("ProviderUnauthorized permission", () => P.refusing(403)),
    fails("RequestRejected content-filter", () => P.answered({ body: sse({ error: { code: "content_filter" } }) })),
    fails(
      "RequestRejected invalid",
      () => P.refusing(400, { message: "x".repeat(5000) }),
      "The body chooses the tag before the status does. Each has `status` and the start of `body`.",
      function* ({ status, body }) {
        expect([status, body.includes("xxx"), body.length < 600]).toEqual([400, true, true])
      }
    )
  ),
  row(
    "SseParse, Json",
    "The stream cannot be read.",
    fails("MalformedResponse encoding", () => P.answered({ body: Buffer.from("data: \xff\n\n", "latin1") })),
    fails("MalformedResponse json", () => P.answered({ body: sse("{oops") })),
    fails("MalformedResponse not-a-stream", () => P.answered({ headers: { "content-type": "text/html" }, body: "<p>" }))
  ),
  row(
    "ProviderNotEnabled",
    "A provider needs a package that is not installed.",
    fails("InvalidConfig not-installed", function* () {
      // With no NODE_PATH, the package is nowhere to be found.
      const program = bundle(new URL("../providers/fixtures/localWithoutPackage.ts", import.meta.url))
      yield* Errors.decode(JSON.parse(execFileSync(process.execPath, [program], { env: {}, encoding: "utf8" })))
    })
  ),
  row(
    "Plugin, HookFailure",
    "A hook breaks, before the request or in the stream.",
    fails(
      "HookFailed failed",
      () => P.hooked({ onDeltas: () => Effect.fail("broken") }),
      "It has `hook` and `stage`.",
      function* (error) {
        expect(error).toMatchObject({ hook: "hook0", stage: "onDeltas" })
      }
    ),
    fails("HookFailed timeout", () => P.hooked({ timeout: 5, beforeStep: () => Effect.never }))
  ),
  row(
    "Config: builder",
    "Part of the set-up was left out.",
    fails(
      "InvalidConfig missing",
      refusals({ model: modelOf(""), baseUrl: modelOf("compatible/a"), OPENAI_API_KEY: modelOf("openai/a") }),
      "`field` names it."
    ),
    doesNotCompile(
      "A missing layer does not compile.",
      /Type '(Provider|Store|Sandbox|Hooks)' is not assignable to type 'never'/,
      `import { Effect } from "effect"
       import { Agent, Run } from "surefoot"
       void Effect.runPromise(Run.prompt(Agent.make({ name: "a" }), "Go"))`
    )
  ),
  row(
    "Config: headers",
    "A key or a header's value has characters that HTTP forbids.",
    fails(
      "InvalidConfig invalid",
      refusals({
        "headers.anthropic-beta": () => P.answered("", { headers: { "anthropic-beta": "planted\na" } }),
        apiKey: () => P.answered("", { apiKey: Redacted.make("planted\na") })
      }),
      "The value is not quoted.",
      function* (error) {
        expect(JSON.stringify([error, error.message])).not.toContain("planted")
      }
    )
  ),
  row(
    "Config: breakpoints",
    "A breakpoint of Anthropic's prompt cache points nowhere, or is there twice.",
    fails(
      "RequestRejected invalid",
      function* () {
        const server = yield* Effect.promise(() => modelServer([]))
        const attempt = (breakpoints) =>
          Effect.provide(
            hi(plain, { providerOptions: { anthropic: { cache: { breakpoints } } } }),
            modelAt(server, wires.messages)
          )
        for (const wrong of [[99], ["tools"]]) expect((yield* Effect.flip(attempt(wrong))).reason).toBe("invalid")
        yield* Effect.tapError(attempt([0, 0]), () => Effect.sync(() => expect(server.requests).toEqual([])))
      },
      "Nothing is sent."
    )
  ),
  row(
    "OAuth",
    "The token endpoint refuses the code, or answers without a token.",
    fails("ProviderUnauthorized oauth", function* () {
      const refused = yield* Effect.flip(signingIn({ status: 400, body: { error: "invalid_grant" } }))
      expect(refused).toMatchObject({ reason: "oauth", message: expect.stringContaining("invalid_grant") })
      yield* signingIn({ status: 200, body: {} })
    })
  ),
  row(
    "Config: local",
    "An option of a local model is wrong.",
    fails(
      "InvalidConfig invalid",
      refusals({
        model: localWith({ model: "hf:" }),
        "download.directory": () =>
          localWith({
            model: "hf:a/b",
            download: { hubUrl: "http://127.0.0.1", directory: join(P.fileOf(""), "cache") }
          })(),
        device: localWith({ device: "abacus" }),
        contextWindow: localWith({ contextWindow: 0 }),
        "sampling.topP": localWith({ sampling: { topP: 2 } }),
        "draft.model": localWith({ draft: { model: "hf:" } })
      }),
      "`field` names it."
    )
  ),
  row(
    "Provider, Io: local",
    "A local model cannot be fetched, loaded or run.",
    needing(
      "node-llama-cpp",
      fails(
        "ModelUnavailable load",
        function* () {
          const model = yield* tiny()
          const absent = yield* Effect.flip(using({ model: `${model}.absent` })(ask()))
          expect(absent).toMatchObject({ _tag: "ModelUnavailable", reason: "load" })
          yield* using({ model, sha256: "0".repeat(64) })(ask())
        },
        "For the file and its checksum."
      )
    ),
    needing(
      "node-llama-cpp",
      fails(
        "ProviderUnavailable server",
        function* () {
          const download = { hubUrl: yield* serving(503, "text/plain", "Later"), directory: testDirectory() }
          yield* using({ model: "hf:a/b/c.gguf", download })(ask())
        },
        "For the hub."
      )
    ),
    needing(
      "node-llama-cpp",
      fails(
        "ProviderUnavailable server",
        function* () {
          yield* failNextForwardPass
          yield* using({ model: yield* tiny() })(ask())
        },
        "For a forward pass."
      )
    ),
    needing(
      "node-llama-cpp",
      fails("ContextOverflow", function* () {
        yield* using({ model: yield* tiny() })(ask("x".repeat(2100)))
      })
    )
  ),
  row(
    "cost plugin",
    "Money is capped, and a request has no price or could pass the cap.",
    fails("BudgetExhausted unpriced", () => P.underPool({ cost: 1 })),
    fails("BudgetExhausted cost", () =>
      P.underPool({ cost: 1e-9 }).pipe(P.saying([], { price: { input: 1, output: 1 } }))
    )
  ),
  row(
    "redaction plugin",
    "Redaction meets more than it can handle, or has a bad pattern.",
    fails(
      "HookFailed failed",
      () => redacting({ maxMatches: 1 }, Run.prompt(plain, "a@example.com b@example.com")),
      "The text is not sent.",
      function* (_, { model }) {
        expect(model.requests).toEqual([])
      }
    ),
    tells("A result that nests too deeply is withheld.", /128/, () =>
      redacting(
        {},
        P.calling(() => Effect.succeed(nested(200)))
      )
    ),
    fails("InvalidConfig invalid", () => redacting({ rules: { bad: "(" } }))
  ),
  row(
    "Validation: guardrail",
    "The answer does not pass a guard's schema.",
    fails(
      "Refused",
      () => withHook(Guards.output({ schema: Schema.Literal("Yes.") })),
      "After the model has had `outputRetries` more tries.",
      function* (_, { model }) {
        expect(model.requests).toHaveLength(3)
      }
    )
  ),
  row(
    "Validation: arguments, result id",
    "The model's arguments are not JSON, or you answer a call that is not waiting.",
    tells("For the arguments.", /JSON/, () => P.calling(P.ok).pipe(P.saying([Scripted.call("t", "{oops"), "Sorry."]))),
    fails("InvalidInput unknown-answer", P.answeringNoCall)
  ),
  row(
    "Validation: session log",
    "A stored session is foreign, newer or cut short, or a fork names a turn that it lacks.",
    fails("StoreCorrupt format", () => P.built(Sqlite.layer({ path: P.fileOf("A diary. ".repeat(100)) }))),
    fails("StoreCorrupt version", () => P.importing((text) => text.replace('"version":1', '"version":99'))),
    fails("StoreCorrupt integrity", () => P.importing((text) => text.slice(0, -100))),
    shows("A crash never costs an entry whose append had returned.", () =>
      Effect.promise(async () => {
        const [path, writer] = [testFile(), worker()]
        await writer.call("connect", path)
        await writer.call("open", session)
        expect(await writer.call("append", 1)).toBe("ok")
        await writer.kill()
        const { store } = await connect(Sqlite.layer({ path }))
        expect(await Effect.runPromise(store.read(session))).toMatchObject([{ seq: 1 }])
      })
    ),
    fails("InvalidInput options", () => Effect.zipRight(hi(), Session.fork(session, { turn: 9 })))
  ),
  row(
    "Validation: session id",
    "A session's id looks like a path.",
    shows("It works. An id is a value in a table, and names no file.", function* () {
      const directory = testDirectory()
      const turn = Effect.zipRight(hi(plain, { session: "../a/b" }), Session.get("../a/b"))
      const info = yield* Effect.provide(turn, Sqlite.layer({ path: join(directory, "store/s.db") }))
      expect([info.status, readdirSync(directory)]).toEqual(["completed", ["store"]])
    })
  ),
  row(
    "Validation, Internal: wasm",
    "A WebAssembly tool is not valid, or uses too much.",
    fails("InvalidConfig invalid", () => wasm("", { module: Uint8Array.of(1, 2, 3) })),
    tells("It names the limit: fuel,", /instruction limit/, () => wasm("(loop (br 0))", { fuel: 100 })),
    tells("memory", /memory limit/, () => wasm("(drop (memory.grow (i32.const 9999))) unreachable")),
    tells("or time.", /time limit/, () => wasm("(loop (br 0))", { fuel: 1e15, maxTime: 20 }))
  ),
  row(
    "Validation: zero cap",
    "A limit is zero, infinite or not a number.",
    fails(
      "InvalidConfig invalid",
      function* () {
        let error
        for (const value of [0, Infinity, NaN]) {
          const all = refusals({
            tokens: () => Pool.make({ name: "pool", tokens: value }),
            capacity: () => Cache.make({ capacity: value, ttl: 1 }),
            concurrency: () => RateLimit.make({ concurrency: value }),
            stallTimeout: modelOf("ollama/a", { stallTimeout: value }),
            lease: () => P.built(Sqlite.layer({ path: join(testDirectory(), "s.db"), lease: value })),
            backlog: () => P.onBus(P.ok, { backlog: value }),
            maxMatches: () => redacting({ maxMatches: value }),
            limit: () => Guards.repeats({ limit: value }),
            timeout: () => Mcp.connect({ name: "s", command: ["false"], timeout: value }),
            maxOutput: () => Host.make({ directory: testDirectory(), maxOutput: value }),
            maxBytes: P.stored(function* () {}, { maxBytes: value }),
            maxFacts: P.remembering("Tea", { maxFacts: value }),
            maxLength: () => Web.fetch({ maxLength: value }),
            fuel: () => wasm("", { fuel: value })
          })
          error = yield* Effect.flip(Effect.gen(all))
        }
        yield* error
      },
      "`field` names it."
    )
  ),
  row(
    "NotSupported: MCP",
    "An MCP server wants WebSocket, asks a question in a call, or answers with a task.",
    fails("InvalidWorkspace mcp", () =>
      P.opening({ ".mcp.json": { mcpServers: { s: { type: "ws", url: "ws://127.0.0.1" } } } })
    ),
    shows("A question suspends the turn, and a task is followed to its end.", function* () {
      const agent = agentWith(...(yield* (yield* Mcp.connect(mcpServer("tasks").server)).tools))
      const { requests } = yield* Effect.flip(Run.prompt(agent, "+mcp__s__put", { session }))
      const answers = { [requests[0].request]: Answer.reply({ pick: "blue" }) }
      expect((yield* Run.resume(agent, session, { answers })).text).toBe("picked blue")
    })
  ),
  row(
    "NotSupported: others",
    "The model wants a page's text, a subagent that there is not, or a worktree that git cannot make.",
    shows("`web_fetch` turns a page into Markdown itself, whoever does the searching.", function* () {
      yield* fetching(200, "<h1>Tea</h1><script>brew()</script>")
      const [{ text }] = resultsIn(yield* Session.get(session))
      expect([text.includes("# Tea"), text.includes("brew")]).toEqual([true, false])
    }),
    tells("For the subagent.", /no tool named/, () => Run.prompt(plain, "+nobody", { session })),
    tells("It quotes git.", /not a git repository/, () => {
      const sandbox = (directory) => Host.layer({ directory })
      const child = Worktree.asTool(plain, { name: "t", description: "", repository: testDirectory(), sandbox })
      return hi(agentWith(child)).pipe(P.saying([Scripted.call("t", { task: "Go" }), "Sorry."]))
    })
  ),
  row(
    "Io",
    "A skill, the store's file, a guard's schema or an MCP program cannot be used.",
    fails("InvalidWorkspace skill", () => P.opening({ ".surefoot/skills/a/SKILL.md": Buffer.from([0xff, 0xfe, 0]) })),
    fails("StoreUnavailable io", () => P.built(Sqlite.layer({ path: join(P.fileOf(""), "s.db") }))),
    fails("InvalidConfig invalid", () => Guards.output({ schema: "schema.json" })),
    fails("McpFailed connect", () => Mcp.connect({ name: "s", command: [join(testDirectory(), "absent")] }))
  ),
  row(
    "Internal: caps",
    "There is no room for another entry, or for another subagent.",
    fails(
      "StoreUnavailable full",
      () =>
        // SQLite reports this cap as it does a full disk.
        Effect.provide(
          Effect.zipRight(P.sql("PRAGMA max_page_count = 1"), Run.prompt(plain, "x".repeat(100_000))),
          sqlite
        ),
      "For the journal, which holds the audit trail."
    ),
    fails(
      "StoreUnavailable full",
      P.inMemory(
        function* (memory) {
          yield* memory.remember(P.ann, { text: "Tea" })
          const error = yield* Effect.flip(memory.remember(P.ann, { text: "Coffee" }))
          expect(yield* memory.recall(P.ann, "Tea")).toHaveLength(1)
          yield* error
        },
        { maxFacts: 1 }
      ),
      "For memory, which forgets nothing to make room."
    ),
    shows("A subagent past the limit is an error result.", function* () {
      const self = agentWith(tool("t", (_, call) => Effect.map(call.delegate(self, "+t"), ({ text }) => text)))
      expect((yield* Run.prompt(self, "+t")).text).toContain("No more subagents")
    })
  ),
  row(
    "Internal: others",
    "The bus has shut down, a tool's process dies, a page cannot be fetched, or saved memories are damaged.",
    fails("BusFailed closed", () => Effect.flatMap(P.onBus(Effect.succeed), (bus) => bus.publish(P.topic, "a"))),
    tells("For the process.", /outcome is unknown/, function* () {
      const { server, pids, lines } = mcpServer("usual")
      const tools = yield* (yield* Mcp.connect(server)).tools
      const called = Effect.repeat(Effect.sleep(5), { until: () => lines().includes("call hang") })
      yield* Effect.fork(Effect.map(called, () => process.kill(pids().at(-1), "SIGKILL")))
      yield* Run.prompt(agentWith(...tools), "+mcp__s__hang", { session })
    }),
    { ...tells("For the page: the model reads it.", /503/, () => fetching(503, "Later")), error: "ToolFailure" },
    fails("StoreCorrupt format", importingMemory({ fact: "b", text: "Milk", links: ["nothing"] }))
  ),
  row(
    "every poisoned lock",
    "A bug strikes one run, which shares state with others.",
    shows("That run dies. The limiter, cache, budget and store go on to serve the next.", function* () {
      const model = Scripted.make([() => Effect.die("bug"), "Hello."])
      const pool = yield* Pool.make({ name: "pool", tokens: 6000 })
      const provider = cached(yield* cacheOf, RateLimit.wrap({ concurrency: 1, wait: false })(model.providerLayer))
      const shared = yield* P.built(Layer.mergeAll(provider, Pool.layer(pool), sqlite))
      expect(yield* Effect.exit(Effect.provide(hi(), shared))).toSatisfy(
        (exit) => Exit.isFailure(exit) && Cause.isDie(exit.cause)
      )
      expect((yield* Effect.provide(hi(), shared)).text).toBe("Hello.")
    })
  ),
  row(
    "PromptCacheError",
    "The cache has no room or lifetime, its snapshot is damaged, or a request is not JSON.",
    fails(
      "InvalidConfig invalid",
      refusals({
        capacity: () => Cache.make({ capacity: 0, ttl: 1 }),
        ttl: () => Cache.make({ capacity: 1, ttl: 0 })
      })
    ),
    fails(
      "StoreCorrupt format",
      function* ({ model }) {
        const cache = yield* cacheOf
        const asked = Effect.provide(ask(), cached(cache, model.providerLayer))
        const error = yield* Effect.zipRight(asked, Effect.flip(cache.restore("{")))
        yield* asked
        expect(model.requests).toHaveLength(1)
        yield* error
      },
      "The cache keeps what it had."
    ),
    fails("InvalidInput options", () => hi(plain, { providerOptions: { scripted: { big: 1n } } }))
  ),
  row(
    "RateLimitError",
    "Your own rate limit is set wrongly, or holds a request back.",
    fails("InvalidConfig invalid", () => RateLimit.make({ requests: { limit: 0, per: 1 } })),
    fails("ProviderRateLimited queue-full", () => crowded({ queue: 1 })),
    fails("ProviderRateLimited busy", () => crowded({ wait: false })),
    fails("ProviderRateLimited exhausted", ({ model }) =>
      Effect.zipRight(hi(), hi()).pipe(limited({ requests: { limit: 1, per: "1 hour" }, wait: false }, model))
    ),
    fails(
      "ProviderRateLimited vetoed",
      function* ({ model }) {
        const verdicts = [Effect.fail("no"), Effect.void]
        const options = { concurrency: 1, wait: false, admit: () => verdicts.shift() }
        yield* yield* Effect.zipLeft(Effect.flip(hi()), hi()).pipe(limited(options, model))
      },
      "A veto gives its slot back."
    )
  ),
  row(
    "CucaExportError",
    "An export cannot be written, or read back.",
    fails(
      "StoreCorrupt integrity",
      () => P.importing((text) => text.replace("Hello.", "Jello.")),
      "No part of it is imported.",
      function* () {
        expect((yield* Session.list()).items).toHaveLength(1)
      }
    ),
    fails(
      "StoreCorrupt format",
      importingMemory({ fact: "b", text: 7, links: [] }),
      "For memory, it names the scope and the field.",
      function* ({ message }) {
        expect(message).toContain("user:ann, text")
      }
    ),
    needing(
      "postgres",
      fails(
        "InvalidConfig not-installed",
        function* ({ server, freshUrl }) {
          // This role may not add an extension, so it makes no difference whether the server has pgvector to offer.
          const url = Redacted.value(yield* freshUrl)
          yield* Effect.promise(() =>
            server().psql(url, "CREATE ROLE app LOGIN PASSWORD 'app'; GRANT CREATE ON SCHEMA public TO app")
          )
          yield* openMemory(url.replace(/\/\/.*@/, "//app:app@"), { embedder: embedderOf() })
        },
        "For vectors, in a PostgreSQL without pgvector."
      )
    ),
    fails("StoreUnavailable io", () => Effect.zipRight(hi(), Session.export(session, join(P.fileOf(""), "export"))))
  ),
  row(
    "VectorStoreError",
    "Memory is set up wrongly, or a fact, its vector or the embedder is at fault.",
    fails("InvalidConfig invalid", P.remembering("Tea", { minSimilarity: 2 })),
    fails("MemoryFailed embedding", P.remembering("Tea", { embed: () => Effect.succeed([[NaN]]) })),
    fails("MemoryFailed too-large", P.remembering("Green tea", { maxBytes: 4 })),
    fails(
      "MemoryFailed embedder",
      P.remembering("Tea", { embed: () => new P.Fraud(), requireVectors: true }),
      "The embedder's own error is the `cause`.",
      function* ({ cause }) {
        expect(cause).toBeInstanceOf(P.Fraud)
      }
    )
  ),
  row(
    "swallowed errors",
    "An observer fails, or a reply cannot be cached.",
    shows("A warning is logged, and the turn completes.", function* ({ logs }) {
      expect((yield* P.hooked({ observe: () => Effect.fail("broken") })).text).toBe("Hello.")
      expect(logs.splice(0).join()).toMatch(/hook0/)
      const large = Scripted.make(["x".repeat(2 ** 20)]).providerLayer
      expect((yield* Effect.provide(hi(), cached(yield* cacheOf, large))).finish).toBe("stop")
      expect(logs.join()).toMatch(/cache/i)
    })
  )
]
