/**
 * Runs inside QuickJS before the model's code, and gives the function that moves the program on. That takes the
 * answer to the oldest open call, or nothing when the program has run out. It keeps what it needs of the globals, since the model's code may replace them.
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

  // QuickJS has no Intl, and would pass over a locale or a time zone in silence.
  const localeMethods = [
    [Date, "toLocaleString"], [Date, "toLocaleDateString"], [Date, "toLocaleTimeString"], [Number, "toLocaleString"],
    [BigInt, "toLocaleString"], [Array, "toLocaleString"], [String, "toLocaleLowerCase"], [String, "toLocaleUpperCase"],
    [String, "localeCompare", 1]
  ]
  for (const [{ prototype }, name, first = 0] of localeMethods) {
    const original = prototype[name]
    Object.defineProperty(prototype, name, { configurable: true, writable: true, value(...given) {
      const [locale, options] = given.slice(first)
      const isDefault = (locale ?? "en-US") === "en-US" && stringify(options) === '{"timeZone":"UTC"}'
      if (isDefault || (locale === undefined && options === undefined)) return original.apply(this, given)
      throw new RangeError(name + " takes no locale, time zone or other option here, since there is no Intl. Times are in UTC.")
    } })
  }

  // Whatever handles a promise, be it await, then or Promise.all, first reads its constructor.
  const Promise = globalThis.Promise
  const { then } = Promise.prototype
  const [handled, watched, rejected] = [new WeakSet(), new WeakSet(), new Map()]
  Object.defineProperty(Promise.prototype, "constructor", {
    get() { return handled.add(this), Promise },
    set(value) { Object.defineProperty(this, "constructor", { value, writable: true, configurable: true }) }
  })
  const watch = (value) => {
    if (!(value instanceof Promise) || handled.has(value) || watched.has(value)) return value
    watched.add(value)
    then.call(value, undefined, (error) => handled.has(value) || rejected.set(value, error))
    handled.delete(value)
    return value
  }
  Object.defineProperties(globalThis, {
    __watch: { value: watch },
    __watchCalls: { value: (run) => function (...given) { return watch(run.apply(this, given)) } }
  })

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
    if (answer === undefined) {
      for (const [promise, error] of rejected) {
        if (handled.has(promise)) continue
        send("failed", stringify(describe(error) + ", in a promise that nothing awaited"))
      }
      return
    }
    const { value, error } = parse(answer)
    const { name, resolve, reject } = waiting.shift()
    if (error === undefined) return resolve(value)
    if (returned) log("A call of", name, "that nothing waited for failed:", error)
    reject(Object.assign(new Error(error), { name: "ToolError" }))
  }
}`
