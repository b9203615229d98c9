import { Effect, Schema } from "effect"
import { createRequire } from "node:module"
import * as Mcp from "surefoot/tools/Mcp"
import * as RunCode from "surefoot/tools/RunCode"
import * as Wasm from "surefoot/tools/Wasm"
import * as Web from "surefoot/tools/Web"
import { tool } from "../../support/agents.js"
import { fails, gives, limit, tells } from "../Row.js"
import { called, serving, text, times } from "../scene.js"

const fetched = (answer, address = (url) => url) =>
  Effect.gen(function* () {
    const url = yield* serving(answer)
    return yield* called(yield* Web.fetch({ allow: ["127.0.0.1"] }), { url: address(url) })
  })

const page =
  (body, type = "text/plain") =>
  (response) =>
    response.setHeader("content-type", type).end(body)

const searched = (answer, query = "x", options = {}) =>
  Effect.gen(function* () {
    const baseUrl = yield* serving(answer)
    return JSON.parse(yield* called(yield* Web.search({ vendor: "searxng", baseUrl, ...options }), { query }))
  })

const results = (count, content = "") => JSON.stringify({ results: times(count, () => ({ url: "u", content })) })

export const web = {
  title: "Web tools",
  about: "See [the web tools](web-tools.md).",
  rows: [
    limit("`fetch`: a URL", "8,192 characters", tells(/at most 8192/), (n) =>
      fetched(page("Hi"), (url) => `${url}/`.padEnd(n, "x"))
    ),
    limit("`fetch`: a page, decompressed", "5 MiB", tells(/limit of 5242880 /), (n) => fetched(page(text(n))), {
      option: "maxBytes"
    }),
    limit(
      "`fetch`: one result",
      "20,000 characters",
      gives("A note says how to go on"),
      (n) => Effect.map(fetched(page(text(n))), (shown) => /offset 20000/.test(shown)),
      { option: "maxLength" }
    ),
    limit(
      "`fetch`: redirects",
      "5",
      tells(/5 redirects/),
      (n) => fetched((response) => (n-- > 0 ? response.writeHead(302, { location: "/" }) : response).end("Hi")),
      { option: "maxRedirects" }
    ),
    limit("`fetch`: a link in a page", "2,048 characters", gives("Only its text is kept"), (n) =>
      Effect.map(fetched(page(`<a href="/${text(n - 1)}">Hi</a>`, "text/html")), (shown) => shown.endsWith("\nHi"))
    ),
    limit("`fetch`: nesting of HTML", "256 levels", gives("The open elements are closed, and the text is kept"), (n) =>
      Effect.map(fetched(page(`<h1>${"<span>".repeat(n - 1)}Hi`, "text/html")), (shown) => shown.endsWith("\nHi"))
    ),
    limit("`fetch`: time", "30 seconds", tells(/time limit/), () => fetched(() => {}), {
      option: "timeout",
      wait: true
    }),
    limit("`search`: a query", "400 characters", tells(/at most 400/), (n) => searched(page(results(1)), text(n))),
    limit(
      "`search`: results",
      "8",
      gives("The rest are left out"),
      (n) => Effect.map(searched(page(results(n))), ({ length }) => length < n),
      { option: "maxResults" }
    ),
    limit("`search`: the option `maxResults`", "20", fails("InvalidConfig invalid"), (n) =>
      searched(page(results(1)), "x", { maxResults: n })
    ),
    limit("`search`: a field of a result", "2,000 characters", gives("It is cut"), (n) =>
      Effect.map(searched(page(results(1, text(n)))), ([{ excerpt }]) => excerpt !== text(n))
    ),
    limit("`search`: the vendor's reply", "4 MiB", tells(/limit of 4194304 /), (n) =>
      searched(page(results(1).padEnd(n)))
    ),
    limit("`search`: time", "30 seconds", tells(/time limit/), () => searched(() => {}), {
      option: "timeout",
      wait: true
    })
  ]
}

const code = (source, options = {}) => Effect.flatMap(RunCode.make(options), (made) => called(made, { code: source }))

let wabt
const moduleOf = (body, rest = "", options = {}) =>
  Effect.gen(function* () {
    wabt ??= yield* Effect.promise(() => createRequire(import.meta.url)("wabt")())
    const source = `(module (memory (export "memory") 1) ${rest} (func $main (export "_start") ${body}))`
    const module = wabt.parseWat("", source).toBinary({}).buffer
    return yield* Wasm.make({ name: "module", description: "", input: Schema.Struct({}), module, ...options })
  })
const running = (body, options?) => Effect.flatMap(moduleOf(body, "", options), (made) => called(made))

export const webAssembly = {
  title: "WebAssembly",
  about: "For each call of [`run_code` or a module](webassembly.md). Fuel counts function calls and turns of loops.",
  rows: [
    limit(
      "`run_code`: fuel",
      "100 million",
      tells(/instruction limit of (100000000|50000) /),
      (_, options) => code("for (;;);", { maxTime: "5 minutes", ...options }),
      { option: "fuel", lowered: 50_000, endless: true }
    ),
    limit(
      "A module's fuel",
      "2,000 million",
      tells(/instruction limit/),
      // Entering the function takes one.
      (n, options) =>
        running(
          `(local $i i32) (loop (br_if 0 (i32.lt_u (local.tee $i (i32.add (local.get $i) (i32.const 1))) (i32.const ${n - 1}))))`,
          { maxTime: "5 minutes", ...options }
        ),
      { option: "fuel", lowered: 1000 }
    ),
    limit(
      "Memory",
      "128 MiB",
      tells(/memory limit of 134217728 /),
      (n) => running(`(if (i32.lt_s (memory.grow (i32.const ${n / 65_536 - 1})) (i32.const 0)) (then unreachable))`),
      { option: "maxMemory", step: 65_536 }
    ),
    limit("The option `maxMemory`", "2 GiB", fails("InvalidConfig invalid"), (n) => moduleOf("", "", { maxMemory: n })),
    limit(
      "Time, without waits for tools and people",
      "30 seconds",
      tells(/time limit of 30000 /),
      () => running("(loop (br 0))", { fuel: 2 ** 52 }),
      { option: "maxTime", wait: true }
    ),
    limit(
      "All that is printed and returned",
      "256 KiB",
      tells(/output limit/),
      (n) => code(`return "x".repeat(${n - 2})`),
      { option: "maxOutput" }
    ),
    limit("The option `maxOutput`", "16 MiB", fails("InvalidConfig invalid"), (n) =>
      moduleOf("", "", { maxOutput: n })
    ),
    limit("`run_code`: the stack", "1 MiB", tells(/stack limit/), () => code("const f = () => 1 + f(); f()"), {
      endless: true
    }),
    limit("A module's stack", "16 MiB", tells(/stack limit/), () => running("(call $main)"), { endless: true }),
    limit(
      "`run_code`: tool calls",
      "1,000",
      tells(/1000 tool calls/),
      (n) =>
        code(`await Promise.all(Array.from({ length: ${n} }, () => tools.idle({})))`, {
          tools: [tool("idle", () => Effect.void, { sideEffect: "none" })]
        }),
      { slow: "both" }
    ),
    limit("A module's tables", "8", fails("InvalidConfig invalid", /table/), (n) =>
      moduleOf("", "(table 1 funcref)".repeat(n))
    ),
    limit("Entries that a table starts with", "1 million", fails("InvalidConfig invalid", /table/), (n) =>
      moduleOf("", `(table ${n} funcref)`)
    )
  ]
}

const greeting = { protocolVersion: "2025-06-18", capabilities: { tools: {} }, serverInfo: { name: "s", version: "1" } }
const toolsOf = (count) => ({
  tools: times(count, (index) => ({ name: `t${index}`, inputSchema: { type: "object" } }))
})

/** The tools of a server over HTTP. A method that gives nothing never answers, and `size` pads the answer to a call. */
const connected = (given, size = 0) =>
  Effect.gen(function* () {
    const methods = { initialize: () => greeting, ping: () => ({}), "tools/list": () => toolsOf(1), ...given }
    const url = yield* serving((response, { body }) => {
      const { id, method } = JSON.parse(body || "{}")
      if (id === undefined) return response.writeHead(body ? 202 : 405).end()
      const answer = methods[method]
        ? { result: methods[method]() }
        : { error: { code: -32601, message: "Method not found" } }
      const json = JSON.stringify({ jsonrpc: "2.0", id, ...answer }).padEnd(method === "tools/call" ? size : 0)
      if (answer.result ?? answer.error) response.setHeader("content-type", "application/json").end(json)
    })
    return yield* (yield* Mcp.connect({ name: "s", url })).tools
  })

const calling = (methods, size?) => Effect.flatMap(connected(methods, size), ([first]) => called(first))
const saying = (words) => ({ "tools/call": () => ({ content: [{ type: "text", text: words }] }) })

const overStdio = (size) => `
  const results = { initialize: ${JSON.stringify(greeting)}, "tools/list": ${JSON.stringify(toolsOf(1))}, "tools/call": { content: [] } }
  require("node:readline").createInterface(process.stdin).on("line", (line) => {
    const { id, method } = JSON.parse(line)
    const answer = results[method] ? { result: results[method] } : { error: { code: -32601, message: "" } }
    if (id !== undefined) console.log(JSON.stringify({ jsonrpc: "2.0", id, ...answer }).padEnd(method === "tools/call" ? ${size} : 0))
  })`

const questioning = (left) => {
  const complete = { resultType: "complete", ttlMs: 0, cacheScope: "private" }
  return {
    "server/discover": () => ({ ...complete, supportedVersions: ["2026-07-28"], capabilities: { tools: {} } }),
    "tools/list": () => ({ ...complete, ...toolsOf(1) }),
    "tools/call": () =>
      --left > 0 ? { resultType: "input_required", requestState: `${left}` } : { ...complete, content: [] }
  }
}

export const mcp = {
  title: "MCP servers",
  about: "The options are those of [`Mcp.connect`](mcp.md).",
  rows: [
    limit(
      "A server's tools",
      "1,024",
      fails("McpFailed protocol", /more than 1024/),
      (n) => connected({ "tools/list": () => toolsOf(n) }),
      { slow: "at" }
    ),
    limit("A result's text", "200,000 characters", gives("The head and the tail are kept"), (n) =>
      Effect.map(calling(saying(text(n))), (shown) => /^x+\n.*left out.*\nx+$/.test(shown))
    ),
    limit("A message over HTTP", "64 MiB", tells(/more than 67108864 /), (n) => calling(saying("Hi"), n), {
      slow: "both"
    }),
    limit(
      "A message on stdio",
      "64 Mi characters",
      tells(/more than 67108864 /, "the server is stopped"),
      function* (n) {
        const { tools } = yield* Mcp.connect({ name: "s", command: [process.execPath, "-e", overStdio(n)] })
        yield* called((yield* tools)[0])
      },
      { slow: "both" }
    ),
    limit(
      "Rounds of one call, where each question starts another",
      "32",
      tells(/32 rounds/),
      (n) => calling(questioning(n)),
      { slow: "both" }
    ),
    limit("A call's time", "5 minutes", tells(/300000 ms/), () => calling({ "tools/call": () => {} }), {
      option: "timeout",
      wait: true
    }),
    limit(
      "Time to start, and to list the tools",
      "30 seconds",
      fails("McpFailed timeout"),
      () => connected({ initialize: () => {} }),
      { option: "startupTimeout", wait: true }
    )
  ]
}
