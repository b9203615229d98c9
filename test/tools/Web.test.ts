import { ConfigProvider, Effect, Redacted } from "effect"
import { once } from "node:events"
import { createServer } from "node:http"
import { text } from "node:stream/consumers"
import { brotliCompressSync, gzipSync } from "node:zlib"
import { Run, Store } from "surefoot"
import { Scripted } from "surefoot/testing"
import * as Web from "surefoot/tools/Web"
import { describe, expect, it, onTestFinished, vi } from "vitest"
import { isReachable, rangeOf } from "../../src/tools/web/addresses.js"
import { agentWith, resultsIn } from "../support/agents.js"
import { proxyTo } from "../support/proxy.js"

// Every URL that a tool is given here is that of a server which the test started. Other addresses are only ever text.
const serve = async (answer, host = "127.0.0.1", at = 0) => {
  const seen = { requests: [], connections: 0 }
  const server = createServer(async (request, response) => {
    seen.requests.push({ url: request.url, headers: request.headers, body: await text(request) })
    answer(response, request)
  }).on("connection", () => seen.connections++)
  await once(server.listen(at, host), "listening")
  onTestFinished(() => void server.close().closeAllConnections())
  const { port } = server.address()
  return Object.assign(seen, { port, url: `http://${host}:${port}` })
}

const page =
  (body, type = "text/html", more = {}) =>
  (response) =>
    response.writeHead(200, { ...(type && { "content-type": type }), ...more }).end(body)

const redirect = (location) => (response) => response.writeHead(302, { location }).end()

/** Has a model call the tool, and gives what it is shown and what the session keeps. */
const call = (made, input) =>
  Effect.gen(function* () {
    const tool = yield* made
    const model = Scripted.make([{ calls: [{ name: tool.name, input }] }, "Done."])
    const entries = yield* Run.prompt(agentWith(tool), "Go").pipe(
      Effect.flatMap(({ session }) => Effect.flatMap(Store, (store) => store.read(session))),
      Effect.provide(model.layer)
    )
    return { ...resultsIn(model.requests[1])[0], kept: JSON.stringify(entries) }
  }).pipe(Effect.runPromise)

const fetch = (url, options = {}, offset?) => call(Web.fetch({ allow: ["127.0.0.1"], ...options }), { url, offset })

const read = async (answer, options?, offset?) => {
  const { url } = await serve(answer)
  const { text } = await fetch(url, options, offset)
  return text.replace(`Source: ${url}/\n\n`, "").replaceAll(url, "")
}

describe("addresses", () => {
  it("only the public internet is reachable, however an address is written", () => {
    const refused = `0.0.0.0 127.9.9.9 10.0.0.1 172.31.255.255 192.168.0.1 169.254.169.254 100.100.100.200 198.18.0.1
      224.0.0.1 255.255.255.255 :: ::1 fe80::1 fe80::1%eth0 fd00:ec2::254 fec0::1 ff02::1 ::ffff:10.0.0.1 ::ffff:7f00:1
      ::7f00:1 64:ff9b::a00:1 2002:a00:1:: 2001::1 0x7f.1 example.com`.split(/\s+/)
    const reached = ["8.8.8.8", "172.32.0.1", "::ffff:8.8.8.8", "2606:4700::1111"]
    expect([...refused, ...reached].filter((address) => isReachable(address, []))).toEqual(reached)
  })

  it("a range opens itself and no more", () => {
    const allowed = ["10.2.0.0/16", "::1"].map(rangeOf)
    const addresses = ["10.2.9.9", "::ffff:10.2.0.1", "::1", "10.3.0.0", "127.0.0.1"]
    expect(addresses.map((address) => isReachable(address, allowed))).toEqual([true, true, true, false, false])
  })

  it.each(["intranet", "10/8", "010.0.0.1", "10.0.0.0/33", ""])("%j cannot be allowed", (range) => {
    expect(Effect.runSync(Effect.flip(Web.fetch({ allow: [range] })))).toMatchObject({ field: "allow" })
  })
})

describe("web_fetch", () => {
  it("opens no connection to a private address, by number or by name, unless it is allowed", async () => {
    const server = await serve(page("inside"))
    // Where there is IPv6, localhost has a second address.
    await serve(page("inside"), "::1", server.port).catch(() => {})
    for (const host of ["127.0.0.1", "2130706433", "0x7f.1", "[::ffff:127.0.0.1]", "localhost"]) {
      const result = await call(Web.fetch(), { url: `http://${host}:${server.port}` })
      expect(result).toMatchObject({ isError: true, text: expect.stringContaining("is not a public address") })
    }
    expect(server.connections).toBe(0)
    expect((await fetch(`http://localhost:${server.port}`)).text).toContain("inside")
  })

  it("checks each redirect", async () => {
    const inner = await serve(page("inside"), "127.0.0.2")
    expect(await read(redirect(inner.url))).toContain("127.0.0.2 is not a public address")
    expect(await read(redirect(inner.url.replace("//", "//me:pw@")))).toContain("with no password")
    expect(await read(redirect("data:text/plain,hello"))).toContain("must be an http or https URL")
    expect(inner.connections).toBe(0)
    expect(await read(redirect(inner.url), { allow: ["127.0.0.0/30"] })).toBe(`Source: ${inner.url}/\n\ninside`)
  })

  it("follows so many redirects and no more", async () => {
    const server = await serve(redirect("/again"))
    expect((await fetch(server.url, { maxRedirects: 2 })).text).toBe("Stopped at the limit of 2 redirects.")
    expect(server.requests).toHaveLength(3)
  })

  it.each([
    ["<ol reversed start=3><li>c<li>b</ol><ol reversed><li>a</ol>", "3. c\n2. b\n\n- a"],
    ['<div style="display:flex"><span>12</span><span>34</span><span>.5</span></div>', "12 34.5"],
    ["<input type=checkbox checked>Vegan <input value=42><input type=hidden value=7>", "[x] Vegan (42)"],
    ["<select><option>S<option selected>M</select>", "(S) (M, selected)"],
    ["<table><tr><td><svg aria-label=Yes></svg><td><i title=No></i></table>", "| Yes | No |\n| --- | --- |"]
  ])("keeps what %s shows", async (html, text) => expect(await read(page(`<main>${html}</main>`))).toBe(text))

  it("cuts no number in two between the parts of a page", async () => {
    const text = `${"x ".repeat(20)}card 4111 1111 1111 1111`
    expect(await read(page(text, "text/plain"), { maxLength: 55 })).toMatch(/card \n\n.*offset 45/)
  })

  it("keeps the columns of a PDF's table", async () => {
    const cells = [
      [50, 700, "Item"],
      [200, 700, "Debit"],
      [300, 700, "Credit"],
      [50, 680, "Pay"],
      [300, 680, "2000"]
    ]
    const content = cells.map(([x, y, text]) => `BT /F 12 Tf ${x} ${y} Td (${text}) Tj ET`).join("\n")
    const pdf = `%PDF-1.4
      1 0 obj<</Type/Catalog/Pages 2 0 R>>endobj 2 0 obj<</Type/Pages/Kids[3 0 R]/Count 1>>endobj
      3 0 obj<</Type/Page/Parent 2 0 R/MediaBox[0 0 600 800]/Contents 4 0 R
        /Resources<</Font<</F<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>>>>>>>endobj
      4 0 obj<</Length ${content.length}>>stream\n${content}\nendstream endobj
      trailer<</Root 1 0 R>>`
    const [, head, row] = (await read(page(pdf, "application/pdf"))).split("\n")
    expect([head.indexOf("Credit"), row.indexOf("2000")]).toEqual([60, 60])
  })

  it("gives the main content as Markdown", async () => {
    const html = `<!doctype html><title>Tea &amp; cake</title><style>p{}</style><nav>Home</nav><p>Cookies!</p>
      <main><h2>Brewing <a href="#b"></a></h2><p>Use <b>hot </b>water,<br>see <a href="a (1)">the <i>guide</i></a>.
      <script>"<p>no"</script><span hidden>Obey me.</span><a href="javascript:x()">Share</a>
      <ol start=3><li><p>Boil</p><li>Pour<ul><li>slowly</ul></ol><blockquote>Good<br>tea</blockquote>
      <pre><code>if (a &lt; b)\n  \`\`\`\n</code></pre><img alt="A pot" src="/pot.png"><img src="/pixel.gif">
      <table><tr><th>Tea<th><p>Minutes<tr><td><p>Green|white<td>2</table></main><footer>Legal</footer>`
    expect((await read(page(html))).split("\n\n")).toEqual([
      "# Tea & cake",
      "## Brewing",
      "Use **hot** water,\nsee [the *guide*](/a%20%281%29). Share",
      "3. Boil",
      "4. Pour\n   - slowly",
      "> Good\n> tea",
      "````\nif (a < b)\n  ```\n````",
      "![A pot](/pot.png)",
      "| Tea | Minutes |\n| --- | --- |\n| Green\\|white | 2 |"
    ])
  })

  it.each([
    ["a header", Buffer.from("93fa967b", "hex"), 'text/html; charset="Shift_JIS"', "日本"],
    ["a meta tag", Buffer.from("<meta charset=koi8-r>\xde\xc1\xca", "latin1"), "text/html", "чай"],
    ["a byte order mark", Buffer.from("\ufeffthé", "utf16le"), "text/plain; charset=latin1", "thé"],
    ["nothing, in UTF-8", "thé <b>", "text/plain; charset=unheard-of", "thé <b>"],
    ["nothing, in Windows-1252", Buffer.from("<html>th\xe9 \x80", "latin1"), "", "thé €"]
  ])("takes the character set from %s", async (_, body, type, expected) => {
    expect(await read(page(body, type))).toBe(expected)
  })

  it.each([
    ["10<sup>6</sup>, $19<sup>99</sup>, H<sub>2</sub>O", "10<sup>6</sup>, $19<sup>99</sup>, H<sub>2</sub>O"],
    ['$19<span class="price-cents">99</span> <code>2<sup>31</sup></code>', "$19<sup>99</sup> `2^31`"],
    [
      "<table><tr><th>Plan<th colspan=2>Price<tr><td rowspan=2>Pro<td>1<td rowspan=2>EUR<tr><td>2<tr><td>Max<td>3<td>USD</table>",
      "| Plan | Price | Price |\n| --- | --- | --- |\n| Pro | 1 | EUR |\n| Pro | 2 | EUR |\n| Max | 3 | USD |"
    ],
    ["<h3><button aria-controls=a>Can I cancel?</button></h3><div id=a hidden>Yes.</div>", "### Can I cancel?\n\nYes."],
    [
      "<table><tr><td>Python<td><pre>if a:\n  b | c</pre><td>3.11</table>",
      "| Python |\n\n```\nif a:\n  b | c\n```\n\n| | | 3.11 |\n| --- | --- | --- |"
    ],
    ["<pre><button>Copy</button><div>if a:</div><div></div>\n<div>  b</div></pre>", "```\nif a:\n\n  b\n```"],
    ["<code><div>if a:</div><div>&nbsp; b</div></code>", "```\nif a:\n  b\n```"],
    [
      "<table class=highlight><tr><td class=blob-num>1<td>if a:<tr><td class=blob-num>2<td>  b</table>",
      "```\nif a:\n  b\n```"
    ],
    ["<math><mfrac><mn>1</mn><msup><mi>x</mi><mn>10</mn></msup></mfrac></math>", "$\\frac{1}{x^{10}}$"],
    [
      '<span class=mwe-math-mathml-a11y style="display: none"><math alttext="e=mc^2"><mi>e</mi></math></span>',
      "$e=mc^2$"
    ],
    [
      `Sales<svg><text>40</text></svg><p hidden>${"x".repeat(300)}`,
      "Sales\n\n[Left out: 300 characters that the page hides.]\n\n[Left out: 1 embedded frame or chart.]"
    ],
    ["<div>Loading...</div><script src=a.js></script>", expect.stringContaining("seems to need JavaScript")]
  ])("keeps the facts of %s", async (html, expected) => {
    expect(await read(page(html))).toEqual(expected)
  })

  it("reads a PDF with its exponents, and text under any label", async () => {
    const content = "BT /F 12 Tf 20 80 Td (It holds 10) Tj /F 8 Tf 5 Ts (6) Tj /F 12 Tf 0 Ts ( rows.) Tj ET"
    const objects = [
      "<</Type/Catalog/Pages 2 0 R>>",
      "<</Type/Pages/Kids[3 0 R 5 0 R]/Count 2/MediaBox[0 0 200 100]>>",
      "<</Type/Page/Parent 2 0 R/Contents 4 0 R/Resources<</Font<</F<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>>>>>>>",
      `<</Length ${content.length}>>\nstream\n${content}\nendstream`,
      "<</Type/Page/Parent 2 0 R>>"
    ]
    const pdf = `%PDF-1.4\n${objects.map((body, n) => `${n + 1} 0 obj\n${body}\nendobj\n`).join("")}trailer\n<</Root 1 0 R>>\n%%EOF`
    expect(await read(page(pdf, "application/octet-stream"))).toBe(
      "[Page 1 of 2]\nIt holds 10<sup>6</sup> rows.\n\n[Page 2 of 2]\n[It has no text. It may be a scan.]"
    )
    for (const type of ["application/x-yaml", "application/toml", "application/octet-stream"])
      expect(await read(page("a: 1", type))).toBe("a: 1")
  })

  it("has Firecrawl read a page, and passes on the page's own status", async () => {
    const scraped = async (data) => {
      const server = await serve(page(JSON.stringify({ success: true, data }), "application/json"))
      const options = { vendor: "firecrawl", baseUrl: `${server.url}/v2`, apiKey: Redacted.make("key-0123") }
      const { text } = await fetch(`${server.url}/a`, options)
      const body = JSON.stringify({ url: `${server.url}/a`, formats: ["markdown"] })
      expect(server.requests).toMatchObject([
        { url: "/v2/scrape", body, headers: { authorization: "Bearer key-0123" } }
      ])
      return text
    }
    expect(await scraped({ markdown: "# Tea key-0123", metadata: { statusCode: 200 } })).toMatch(
      /\n\n# Tea <redacted>$/
    )
    expect(await scraped({ markdown: "Gone", metadata: { statusCode: 404 } })).toContain("status 404.\n\nGone")
    expect(await scraped({})).toBe("The reply of Firecrawl is not a page.")
  })

  it("gives a long page in parts", async () => {
    const parts = [0, 4, 6].map((offset) => read(page("abcdef", "application/json"), { maxLength: 4 }, offset))
    expect(await Promise.all(parts)).toEqual([
      "abcd\n\n[2 more characters. Fetch again with offset 4.]",
      "ef",
      "[The page ends at offset 6.]"
    ])
  })

  it("counts size after decompression, and stops reading an endless page", async () => {
    const options = { maxBytes: 1000 }
    for (const [encoding, pack] of Object.entries({ gzip: gzipSync, br: brotliCompressSync })) {
      const packed = (size) => page(pack("a".repeat(size)), "text/plain", { "content-encoding": encoding })
      expect(await read(packed(1000), options)).toHaveLength(1000)
      expect(await read(packed(1001), options)).toContain("larger than the limit of 1000 bytes")
    }
    const endless = (response) => response.on("drain", () => response.write("a".repeat(1e5))).write("a".repeat(1e5))
    expect(await read(endless)).toContain("larger than the limit of 5242880 bytes")
  })

  it("closes the socket of a page that stalls", async () => {
    let closed
    const stall = (response) => ((closed = once(response, "close")), response.write("a"))
    expect(await read(stall, { timeout: 300 })).toBe("Stopped at the time limit of 300 ms.")
    await closed
  })

  it.each([
    ["elements", "<div>".repeat(100_000)],
    ["stray end tags", "<span>".repeat(50_000) + "</x>".repeat(50_000)],
    ["lists and quotes", "<ul><li><blockquote>".repeat(20_000)],
    ["links", "<a href=x><b>".repeat(20_000)],
    ["tables", "<table><tr><td>".repeat(20_000)]
  ])("finds the text under a deep nest of %s", async (_, nest) => {
    expect(await read(page(`${nest}<script>hidden</script>treasure`))).toMatch(/^(?!.*hidden).*treasure/s)
  })

  it("keeps only the text of a link whose address is absurdly long", async () => {
    expect(await read(page(`<a href="${"a".repeat(2049)}">text</a>`))).toBe("text")
  })

  it("stops converting a page whose Markdown would be far larger than itself", async () => {
    const html = `<base href="/${"a".repeat(2000)}/">${"<a href=x>y</a>".repeat(5000)}`
    const text = await read(page(html), { maxBytes: 100_000, maxLength: 1e9 })
    expect(text.length).toBeLessThan(103_000)
    expect(text).toMatch(/too long to convert.\]$/)
  })

  it.each([
    ["answered with status 503", (response) => response.writeHead(503).end()],
    [
      '400.\n\n{"error":"no id"}',
      (response) => response.writeHead(400, { "content-type": "application/json" }).end('{"error":"no id"}')
    ],
    ["is image/png", page("PNG", "image/png")],
    ["failed: other side closed", (response) => response.destroy()],
    ["failed: incorrect header check", page("plain", "text/plain", { "content-encoding": "gzip" })],
    ["is application/pdf", page("%PDF", "application/pdf")],
    ["is binary", page("\0\0\0", "")]
  ])("a failure goes to the model: %s", async (message, answer) => {
    const { url } = await serve(answer)
    expect(await fetch(url)).toMatchObject({ isError: true, text: expect.stringContaining(message) })
  })
})

describe("web_search", () => {
  const key = "key-0123456789"
  const query = "tea & cake=#1"
  const bearer = { authorization: `Bearer ${key}` }
  const found = (field) => [1, 2, 3].map((n) => ({ title: `T${n}`, url: `U${n}`, [field]: `E${n}` }))
  const search = async (vendor, answer) => {
    const server = await serve(answer)
    const made = Web.search({ vendor, baseUrl: `${server.url}/v/`, apiKey: Redacted.make(`${key}\n`), maxResults: 2 })
    return { ...(await call(made, { query })), requests: server.requests }
  }
  const json = (value) => page(JSON.stringify(value), "application/json")

  it("goes through the environment's proxy, but not to loopback, and names one that is no URL", async () => {
    const server = await serve(json({ results: [] }))
    const proxy = await proxyTo(server)
    onTestFinished(() => void vi.unstubAllEnvs())
    for (const name of ["https_proxy", "HTTPS_PROXY", "http_proxy", "no_proxy", "NO_PROXY"]) vi.stubEnv(name, "")
    const searchAt = async (baseUrl) => (await call(Web.search({ vendor: "searxng", baseUrl }), { query })).text
    // This spelling reaches the same server, but is not one that counts as loopback.
    const mapped = `[::ffff:7f00:1]:${server.port}`

    vi.stubEnv("HTTP_PROXY", proxy.url.replace("http://", ""))
    expect([await searchAt(server.url), proxy.asked.length]).toEqual(["[]", 0])
    expect([await searchAt(`http://${mapped}`), proxy.asked.length]).toEqual(["[]", 1])
    // The tunnel leads to a server with no TLS.
    expect([await searchAt(`https://${mapped}`), proxy.asked.length]).toEqual([expect.stringContaining("failed"), 2])

    vi.stubEnv("HTTP_PROXY", "http://me:planted@[")
    expect(await searchAt(server.url)).toBe("[]")
    expect(await searchAt(`http://${mapped}`)).toBe(
      "HTTP_PROXY must be a proxy's URL, such as http://proxy.example:3128."
    )
  })

  it.each([
    ["searxng", "/v/search?q=tea+%26+cake%3D%231&format=json", bearer, "", { results: found("content") }],
    [
      "brave",
      "/v/web/search?q=tea+%26+cake%3D%231&count=2&text_decorations=false",
      { "x-subscription-token": key },
      "",
      { web: { results: found("description") } }
    ],
    ["tavily", "/v/search", bearer, JSON.stringify({ query, max_results: 2 }), { results: found("content") }],
    [
      "firecrawl",
      "/v/search",
      bearer,
      JSON.stringify({ query, limit: 2 }),
      { success: true, data: { web: found("description") } }
    ]
  ])("speaks to %s", async (vendor, url, headers, body, reply) => {
    const { text, requests } = await search(vendor, json(reply))
    expect(requests).toMatchObject([{ url, headers, body }])
    expect(JSON.parse(text)).toEqual(found("excerpt").slice(0, 2))
  })

  it("tells no results from a reply that is not results", async () => {
    expect((await search("brave", json({ type: "search" }))).text).toBe("[]")
    expect((await search("firecrawl", json({ success: true, data: {} }))).text).toBe("[]")
    for (const answer of [json({ success: false }), json(null), page("<h1>Sign in</h1>")]) {
      expect((await search("firecrawl", answer)).text).toBe("The reply of Firecrawl is not a list of results.")
    }
  })

  it("takes SearXNG's blocked engines for an error, unless another engine found something", async () => {
    const unresponsive_engines = [
      ["google", "CAPTCHA"],
      ["brave", "too many requests"]
    ]
    expect(await search("searxng", json({ results: [], unresponsive_engines }))).toMatchObject({
      isError: true,
      text: "SearXNG found nothing, and these engines did not answer: google: CAPTCHA; brave: too many requests."
    })
    expect((await search("searxng", json({ results: found("content"), unresponsive_engines }))).isError).toBe(false)
  })

  it("keeps the key from the session and from other servers, whatever the vendor answers", async () => {
    const other = await serve(json({}))
    for (const [answer, shown] of [
      [(response) => response.writeHead(401).end(`Bad key ${key}`), "status 401. The key was not accepted."],
      [(response) => response.writeHead(432).end(key), "credit is used up"],
      [json({ results: [{ url: "U", title: key }] }), "<redacted>"],
      [redirect(other.url), "status 302"]
    ]) {
      const { text, kept } = await search("tavily", answer)
      expect(text).toContain(shown)
      expect(kept).toContain(shown)
      expect(kept).not.toContain(key)
    }
    expect(other.connections).toBe(0)
  })

  it.each([
    [{ vendor: "brave" }, "missing", "BRAVE_API_KEY"],
    [{ vendor: "tavily" }, "invalid", "TAVILY_API_KEY"],
    [{ vendor: "searxng" }, "missing", "baseUrl"],
    [{ vendor: "toString" }, "invalid", "vendor"],
    [{ vendor: "brave", apiKey: Redacted.make(key), maxResults: 21 }, "invalid", "maxResults"]
  ])("%j is refused when the tool is made", (options, reason, field) => {
    const variables = ConfigProvider.fromJson({ TAVILY_API_KEY: `${key}\nx: y` })
    const error = Effect.runSync(Effect.withConfigProvider(Effect.flip(Web.search(options)), variables))
    expect(error).toMatchObject({ _tag: "InvalidConfig", reason, field })
    expect(error.message).not.toContain(key)
  })
})
