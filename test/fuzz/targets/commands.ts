import { Effect, Schema } from "effect"
import { createRequire } from "node:module"
import { Errors } from "surefoot"
import * as Rules from "surefoot/hooks/Rules"
import * as Wasm from "surefoot/tools/Wasm"
import * as Command from "../../../src/cli/Command.js"
import * as Turn from "../../../src/cli/Turn.js"
import { damagedText, pick } from "../mutate.js"

// These lines are parsed and judged. Nothing runs them.
const lines = [
  `git log -n 3 | grep "a $(date) b" >/dev/null 2>&1 && echo 'done'`,
  "env A=1 eval nice sh -c 'find . -exec git push {} +'",
  "for a in {1..3} `ls`; do case $a in x) (( a + 1 ));; esac; done; f() { [[ ! -f ${a:-${b}} ]]; }",
  "cat <<END <(ls) $((1 + (2))) @(a|b)\n$a\nEND\nif a=(1 2); then ! time { b; } fi"
]

export const shellRules = {
  runs: 200,
  setUp: Effect.map(
    Rules.make({ allow: ["bash(git log)", "bash(grep)"], deny: ["bash(git push --force)"] }),
    (hook) => (given) =>
      Effect.flatMap(
        hook.beforeTool({ name: "bash", input: { command: damagedText(given, pick(lines, given.sample)).toString() } }),
        ({ deny }) => (deny ? new Errors.ToolFailure({ message: deny }) : Effect.void)
      )
  )
}

// The flags of `run`, which are of every kind, on a command that does nothing.
const command = Command.make({ args: ["[PROMPT]"], flags: Turn.flags, run: () => Effect.void })
const words = "Go --model=a/b -C . --approve never --max-steps 3 --deadline 1.5m --json --trust --retries=0"

export const flags = {
  runs: 200,
  setUp: Effect.succeed((given) => command("run", "", damagedText(given, words).toString().split(" ")))
}

const wat = `(module
  (import "wasi_snapshot_preview1" "proc_exit" (func $exit (param i32)))
  (memory (export "memory") 1 2) (table 2 funcref) (elem (i32.const 0) $f) (data "ab") (global $g (mut i32) (i32.const 1))
  (func $f (result i32) (local f64 v128)
    (local.set 0 (f64.const 1.5)) (local.set 1 (v128.load (i32.const 0)))
    (drop (i8x16.extract_lane_s 3 (i8x16.shuffle 0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 (local.get 1) (local.get 1))))
    (memory.init 0 (i32.const 0) (i32.const 0) (i32.const 1))
    (select (result i32) (memory.grow (i32.const 1)) (i32.load offset=300 (i32.const 0)) (global.get $g)))
  (func $s (block (loop (br_table 1 0 1 (call_indirect (result i32) (i32.const 0))))))
  (start $s) (func (export "_start") (call $exit (i32.const 0))))`

export const wasmMeter = {
  runs: 200,
  setUp: Effect.promise(async () => {
    const wabt = await createRequire(import.meta.url)("wabt")()
    const sound = wabt.parseWat("", wat).toBinary({}).buffer
    return ({ level, edits, noise }) => {
      const module = Uint8Array.from(level === "noise" ? noise : sound)
      for (const { at, from } of edits.slice(0, level === "text" ? 3 : 1)) module[at % module.length] = from
      // The meter must never turn a module that compiles into one that does not.
      return Effect.tapError(Wasm.make({ name: "w", description: "", input: Schema.Struct({}), module }), (error) =>
        error.message.includes("cannot be given limits") ? Effect.die(error) : Effect.void
      )
    }
  })
}
