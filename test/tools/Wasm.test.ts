import { it } from "@effect/vitest"
import { Effect, Schema } from "effect"
import { readFileSync, writeFileSync } from "node:fs"
import { createRequire } from "node:module"
import { join } from "node:path"
import { Run } from "surefoot"
import { Scripted } from "surefoot/testing"
import * as Wasm from "surefoot/tools/Wasm"
import { describe, expect } from "vitest"
import loadWabt from "wabt"
import { meter } from "../../src/tools/wasm/meter.js"
import { agentWith, given, resultsIn } from "../support/agents.js"
import { scopedDirectory } from "../support/directory.js"

const wabt = await loadWabt()
const assemble = (text) =>
  wabt.parseWat("test.wat", text, { threads: true, tail_call: true, exceptions: true }).toBinary({}).buffer

/** A command whose one I/O vector, at 0, points at the `$length` bytes from 100. */
const command = (body, rest = "") =>
  assemble(`(module
    (import "wasi_snapshot_preview1" "fd_read" (func $read (param i32 i32 i32 i32) (result i32)))
    (import "wasi_snapshot_preview1" "fd_write" (func $write (param i32 i32 i32 i32) (result i32)))
    (import "wasi_snapshot_preview1" "fd_prestat_get" (func $prestat (param i32 i32) (result i32)))
    (import "wasi_snapshot_preview1" "sock_accept" (func $accept (param i32 i32 i32) (result i32)))
    (import "wasi_snapshot_preview1" "proc_exit" (func $exit (param i32)))
    (memory (export "memory") 1)
    (data (i32.const 0) "\\64\\00\\00\\00\\00\\10\\00\\00")
    (func $echo (param $fd i32)
      (drop (call $read (i32.const 0) (i32.const 0) (i32.const 1) (i32.const 4)))
      (drop (call $write (local.get $fd) (i32.const 0) (i32.const 1) (i32.const 8))))
    ${rest}
    (func $main (export "_start") ${body}))`)

const Input = Schema.Struct({ text: Schema.String })
const make = (module, options = {}) => Wasm.make({ name: "mine", description: "", input: Input, module, ...options })

const resultOf = (module, options = {}) =>
  given([Scripted.call("mine", { text: "é😀" }), "Done."], function* (model) {
    expect((yield* Run.prompt(agentWith(yield* make(module, options)), "Go")).text).toBe("Done.")
    return resultsIn(model.requests[1])[0]
  })

const echo = command("(call $echo (i32.const 1))")

describe("a WebAssembly module as a tool", () => {
  it.scopedLive("reads its input as JSON, and its output is the result, checked if it has a schema", () =>
    Effect.gen(function* () {
      const file = join(yield* scopedDirectory, "echo.wasm")
      writeFileSync(file, echo)
      expect(yield* resultOf(file)).toEqual({ text: '{"text":"é😀"}', isError: false })
      expect(yield* resultOf(echo, { output: Input })).toEqual({ text: '{"text":"é😀"}', isError: false })
      expect((yield* resultOf(echo, { output: Schema.Number })).text).toContain("output does not fit its schema")
    })
  )

  it.live.each([
    ["an exit code", "(call $echo (i32.const 2)) (call $exit (i32.const 3))", 'exit code 3\n{"text":"é😀"}'],
    ["a trap", "unreachable", "RuntimeError: unreachable"],
    ["a wild pointer", "(drop (call $write (i32.const 1) (i32.const -8) (i32.const 1) (i32.const 0)))", "RangeError"],
    ["asking for a directory", "(call $exit (call $prestat (i32.const 3) (i32.const 0)))", "exit code 8"],
    ["asking for a socket", "(call $exit (call $accept (i32.const 3) (i32.const 0) (i32.const 0)))", "exit code 52"]
  ])("%s is an error result", ([, body, text]) =>
    Effect.map(resultOf(command(body)), (result) =>
      expect(result).toEqual({ isError: true, text: expect.stringContaining(`The module failed: ${text}`) })
    )
  )

  const grow = "(loop (br_if 0 (i32.ne (memory.grow (i32.const 16)) (i32.const -1))))"
  it.live.each([
    ["an endless loop", command("(loop (br 0))"), { fuel: 1e6 }, "instruction limit of 1000000"],
    ["endless tail calls", command("(return_call $main)"), { fuel: 1e6 }, "instruction limit"],
    ["a start function's loop", command("", "(func $s (loop (br 0))) (start $s)"), { fuel: 1e6 }, "instruction limit"],
    ["a loop with fuel to spare", command("(loop (br 0))"), { fuel: 1e15, maxTime: 100 }, "time limit of 100 ms"],
    ["a memory hog", command(`${grow} unreachable`), {}, "memory limit of 134217728"],
    ["deep recursion", command("(call $main)"), {}, "stack limit"],
    [
      "endless output",
      command("(loop (drop (call $write (i32.const 1) (i32.const 0) (i32.const 1) (i32.const 8))) (br 0))"),
      {},
      "output limit"
    ]
  ])("%s ends in a result that names the limit, and the run goes on", ([, module, options, limit]) =>
    Effect.map(resultOf(module, options), (result) =>
      expect(result).toEqual({ isError: true, text: expect.stringContaining(limit) })
    )
  )

  it.live("memory stops growing exactly at the limit, and fuel is counted exactly", () =>
    Effect.gen(function* () {
      const byPage = grow.replace("i32.const 16", "i32.const 1")
      const body = `${byPage} (drop (memory.grow (i32.const 0))) (call $exit (memory.size))`
      expect((yield* resultOf(command(body), { maxMemory: 2 ** 24, fuel: 257 })).text).toContain("exit code 256")
      expect((yield* resultOf(command(body), { maxMemory: 2 ** 24, fuel: 256 })).text).toContain("instruction limit")
    })
  )

  it.live("bytes in an instruction's operands are not taken for instructions", () => {
    const body = `
      (drop (f64.const 0x1.3400340034003p-971)) (drop (i64.const 0x4003400340034003)) (drop (i32.const 3))
      (drop (i8x16.extract_lane_u 3 (v128.const i8x16 3 64 3 64 3 64 3 64 3 64 3 64 3 64 3 64)))
      (drop (v128.load8_lane offset=3 3 (i32.const 64) (v128.load offset=64 (i32.const 3))))
      (memory.fill (i32.const 64) (i32.const 3) (i32.const 3)) (memory.copy (i32.const 70) (i32.const 64) (i32.const 3))
      (block (block (block (block (br_table 3 3 3 (i32.const 0))))))
      (drop (select (result i32) (global.get $own) (table.size 0) (i32.const 3)))
      (call $echo (global.get $own))`
    return Effect.map(
      resultOf(command(body, "(global $own i32 (i32.const 1)) (table 3 funcref)"), { fuel: 2 }),
      (result) => expect(result.text).toBe('{"text":"é😀"}')
    )
  })

  it("half a megabyte from a real compiler is still valid when it has been given limits", () => {
    const bytes = readFileSync(createRequire(import.meta.url).resolve("@jitl/quickjs-wasmfile-release-sync/wasm"))
    const metered = Effect.runSync(meter(bytes, { fuel: 1, pages: 256, millis: 1, output: 1 }))
    expect([WebAssembly.validate(metered), metered.length > bytes.length]).toEqual([true, true])
  })

  const bare = (rest, memory = "1") =>
    assemble(`(module ${rest} (memory (export "memory") ${memory}) (func (export "_start")))`)
  it.live.each([
    ["is not WebAssembly", new Uint8Array([1, 2, 3]), "does not compile"],
    ["is missing", "/nowhere/tool.wasm", "cannot be read"],
    ["imports from the host", bare('(import "env" "system" (func))'), "not the function env.system"],
    ["is no command", assemble("(module)"), "exports no function _start"],
    ["starts too large", bare("", "4000"), "over maxMemory"],
    ["has a huge table", bare("(table 2000000 funcref)"), "table of over"],
    ["shares its memory", bare("", "1 1 shared"), "not supported"],
    ["could catch its own end", bare("(func (try (do) (catch_all)))"), "not supported"]
  ])("a module that %s is InvalidConfig", ([, module, why]) =>
    Effect.map(Effect.flip(make(module)), (error) =>
      expect(error).toMatchObject({ _tag: "InvalidConfig", field: "module", message: expect.stringContaining(why) })
    )
  )
})
