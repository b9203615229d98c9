import type * as Core from "quickjs-emscripten-core"
import type { Engine, Module } from "./Engine.js"
import type { Program, Request } from "./Guest.js"
import type { Bounds } from "./Limits.js"

declare const WebAssembly: Engine

export interface Data {
  /** The files of the two QuickJS packages, and the engine's compiled code. */
  readonly core: string
  readonly variant: string
  readonly module: Module
  readonly prelude: string
  /** The prelude's `{ code, names, seed }`, as JSON. */
  readonly setup: string
  readonly now: number
  readonly bounds: Bounds
  readonly maxCalls: number
}

/**
 * Runs JavaScript in lockstep with the host: the guest runs until nothing is left to do, hands over the calls that it
 * has made, and gets their answers in the order of the calls. So nothing that it sees depends on timing.
 */
export const quickjs: Program<Data> = async (port, data) => {
  const { bounds } = data
  // QuickJS gets its time and its zone from this thread's Date.
  Date.now = () => data.now
  Date.prototype.getTimezoneOffset = () => 0

  // QuickJS's own memory limit misses some allocations, and this one cannot.
  const memory = new WebAssembly.Memory({ initial: 256, maximum: bounds.pages })
  const grow = memory.grow.bind(memory)
  let full = false
  memory.grow = (pages) => {
    full = true
    const before = grow(pages)
    full = false
    return before
  }

  const core = port.load<typeof Core>(data.core)
  const variant = core.newVariant(port.load<{ default: Core.QuickJSSyncVariant }>(data.variant).default, {
    wasmMemory: memory,
    wasmModule: data.module
  })
  const runtime = (await core.newQuickJSWASMModuleFromVariant(variant)).newRuntime()
  const context = runtime.newContext()
  runtime.setMaxStackSize(1024 * 1024)
  // QuickJS asks once for every 10,000 calls and jumps.
  let fuel = bounds.fuel
  runtime.setInterruptHandler(() => (fuel -= 10_000) < 0 && port.end({ _tag: "Limit", limit: "fuel" }))

  const calls: Array<Request> = []
  const used = { output: 0, calls: 0, input: 0 }
  let result: string | undefined
  const guest = {
    spend(text: string) {
      used.output += Buffer.byteLength(text)
      if (used.output > bounds.output) port.end({ _tag: "Limit", limit: "output" })
      return text
    },
    fail(text: string): never {
      if (full || text.startsWith("InternalError: out of memory")) return port.end({ _tag: "Limit", limit: "memory" })
      return /^(InternalError: stack overflow|SyntaxError: stack overflow|RangeError: Maximum call stack)/.test(text)
        ? port.end({ _tag: "Limit", limit: "stack" })
        : port.end({ _tag: "Failed", text: text.slice(0, 2000) })
    },
    /** A string that did not fit would be written over the guest's own memory. */
    text(text: string) {
      full = false
      const handle = context.newString(text)
      return full ? guest.fail("") : handle
    },
    hear(kind: string, json: string, name: string) {
      if (json === "" && (kind !== "done" || full)) guest.fail("InternalError: out of memory")
      if (kind === "log") port.say({ _tag: "Log", text: guest.spend(String(JSON.parse(json))) })
      if (kind === "done") result = guest.spend(json)
      if (kind === "failed") guest.fail(String(JSON.parse(json)))
      if (kind !== "call") return
      if (++used.calls > data.maxCalls) port.end({ _tag: "Limit", limit: "calls" })
      used.input += json.length
      if (used.input > bounds.pages * 65_536) port.end({ _tag: "Limit", limit: "memory" })
      calls.push([name, json])
    },
    call(target: Core.QuickJSHandle, ...given: Array<Core.QuickJSHandle>) {
      const value = context.unwrapResult(context.callFunction(target, context.undefined, given))
      for (const handle of given) handle.dispose()
      context.unwrapResult(runtime.executePendingJobs())
      return value
    }
  }

  let answer: Core.QuickJSHandle | undefined
  port.listen((answers) => {
    try {
      answer ??= guest.call(
        context.unwrapResult(context.evalCode(data.prelude, "prelude")),
        context.newFunction("send", (...given) => {
          const [kind = "", json = "", name = ""] = given.map((handle) => context.getString(handle))
          guest.hear(kind, json, name)
        }),
        guest.text(data.setup)
      )
      for (const text of answers) guest.call(answer, guest.text(text)).dispose()
      if (calls.length === 0) guest.call(answer).dispose()
    } catch (error) {
      guest.fail(String(error))
    }
    if (calls.length > 0) return port.say({ _tag: "Calls", calls: calls.splice(0) })
    if (result === undefined) guest.fail("The code waits for a promise that nothing will settle.")
    port.end({ _tag: "Done", text: result ?? "" })
  })
  port.say({ _tag: "Ready" })
}
