/**
 * Runs inside QuickJS before the model's code, and gives the function that moves the program on. That takes the
 * answer to the oldest open call. It keeps what it needs of the globals, since the model's code may replace them.
 */
export const prelude = String.raw`(send, setup) => {
  const { parse, stringify } = JSON
  const { code, names, seed } = parse(setup)

  let [a, b, c, d] = seed
  const next = () => {
    const sum = (a + b + d++) | 0
    a = b ^ (b >>> 9)
    b = (c + (c << 3)) | 0
    c = (((c << 21) | (c >>> 11)) + sum) | 0
    return sum >>> 0
  }
  Math.random = () => ((next() >>> 5) * 2 ** 26 + (next() >>> 6)) / 2 ** 53

  const plain = (_, value) =>
    typeof value === "bigint" ? String(value)
    : value instanceof Error ? String(value)
    : value instanceof Map || value instanceof Set ? [...value]
    : value
  const show = (value) => {
    if (typeof value !== "object" || value instanceof Error) return String(value)
    try { return stringify(value, plain) } catch { return Object.prototype.toString.call(value) }
  }
  const log = (...values) => send("log", stringify(values.map(show).join(" ") + "\n"))
  globalThis.console = { log, info: log, warn: log, error: log, debug: log }

  JSON.parse = (given, reviver) => {
    const text = String(given)
    if (!/\d{16}/.test(text)) return parse(text, reviver)
    parse(text)
    let first
    const kept = text.replace(/"[^"\\]*(?:\\.[^"\\]*)*"|-?\d[\d.eE+-]*/g, (token) => {
      if (!/^-?\d{16,}$/.test(token) || String(Number(token)) === token) return token
      first ??= token
      return '"' + token + '"'
    })
    if (first) log("JSON.parse gave integers that it would have rounded as strings, such as", first.slice(0, 40))
    return parse(kept, reviver)
  }

  const waiting = []
  let returned = false
  globalThis.tools = Object.fromEntries(names.map((name) => [name, (input = {}) => new Promise((resolve, reject) => {
    send("call", stringify(input) ?? "null", name)
    waiting.push({ name, resolve, reject })
  })]))

  const describe = (error) => {
    const line = error instanceof Error && /<input>:(\d+)/.exec(error.stack ?? "")
    return show(error) + (line ? " (line " + (line[1] - 2) + ")" : "")
  }
  ;(async () => (async () => {}).constructor(code)())()
    .then((value) => {
      send("done", stringify(value, plain) ?? "")
      returned = true
    })
    .catch((error) => send("failed", stringify(describe(error))))

  return (answer) => {
    const { value, error } = parse(answer)
    const { name, resolve, reject } = waiting.shift()
    if (error === undefined) return resolve(value)
    if (returned) log("A call of", name, "that nothing waited for failed:", error)
    reject(Object.assign(new Error(error), { name: "ToolError" }))
  }
}`
