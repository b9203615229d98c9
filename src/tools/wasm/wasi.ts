import type * as Crypto from "node:crypto"
import type { Engine, Memory, Module } from "./Engine.js"
import type { Program } from "./Guest.js"
import type { Bounds } from "./Limits.js"

declare const WebAssembly: Engine

export interface Data {
  /** A module that `meter` has rewritten. */
  readonly module: Module
  readonly input: string
  readonly bounds: Bounds
}

interface Exports {
  readonly memory: Memory
  readonly _start: () => void
  readonly "surefoot:start"?: () => void
  readonly "surefoot:fuel": { value: bigint }
  readonly "surefoot:grown": { readonly value: number }
}

/** Runs a WASI command that has its three streams, a clock and random bytes. Every other system call fails. */
export const wasi: Program<Data> = (port, { module, input, bounds }) => {
  const errno = { ok: 0, badFile: 8, notImplemented: 52 }
  const { randomFillSync } = port.load<typeof Crypto>("node:crypto")
  const stderr = new TextDecoder()
  const stdout: Array<Buffer> = []
  let stdin = Buffer.from(input)
  let written = 0

  const guest = {
    /** Pointers arrive signed. One that is out of bounds throws, which ends the guest as a trap does. */
    bytes(pointer: number, length: number) {
      return Buffer.from(exports.memory.buffer, pointer >>> 0, length >>> 0)
    },
    transfer(vectors: number, count: number, total: number, move: (bytes: Buffer) => number) {
      const list = guest.bytes(vectors, count * 8)
      let moved = 0
      for (let at = 0; at < list.length; at += 8)
        moved += move(guest.bytes(list.readUInt32LE(at), list.readUInt32LE(at + 4)))
      guest.bytes(total, 4).writeUInt32LE(moved)
      return errno.ok
    },
    zero(length: number, ...pointers: Array<number>) {
      for (const pointer of pointers) guest.bytes(pointer, length).fill(0)
      return errno.ok
    },
    fail(text: string): never {
      if (exports["surefoot:fuel"].value < 0) return port.end({ _tag: "Limit", limit: "fuel" })
      if (exports["surefoot:grown"].value === -1) return port.end({ _tag: "Limit", limit: "memory" })
      return port.end(/call stack size/.test(text) ? { _tag: "Limit", limit: "stack" } : { _tag: "Failed", text })
    }
  }

  const system = {
    fd_read(fd: number, vectors: number, count: number, total: number) {
      if (fd !== 0) return errno.badFile
      return guest.transfer(vectors, count, total, (bytes) => {
        const length = stdin.copy(bytes)
        stdin = stdin.subarray(length)
        return length
      })
    },
    fd_write(fd: number, vectors: number, count: number, total: number) {
      if (fd !== 1 && fd !== 2) return errno.badFile
      return guest.transfer(vectors, count, total, (bytes) => {
        if (bytes.length === 0) return 0
        written += bytes.length
        if (written > bounds.output) port.end({ _tag: "Limit", limit: "output" })
        if (fd === 1) stdout.push(Buffer.from(bytes))
        else port.say({ _tag: "Log", text: stderr.decode(bytes, { stream: true }) })
        return bytes.length
      })
    },
    fd_fdstat_get(fd: number, status: number) {
      return fd >>> 0 > 2 ? errno.badFile : guest.zero(24, status)
    },
    // A C library asks this of one descriptor after another, until it hears that there is none.
    fd_prestat_get() {
      return errno.badFile
    },
    args_sizes_get(count: number, size: number) {
      return guest.zero(4, count, size)
    },
    environ_sizes_get(count: number, size: number) {
      return guest.zero(4, count, size)
    },
    clock_time_get(_clock: number, _precision: bigint, time: number) {
      guest.bytes(time, 8).writeBigUInt64LE(BigInt(Math.round((performance.timeOrigin + performance.now()) * 1e6)))
      return errno.ok
    },
    random_get(pointer: number, length: number) {
      randomFillSync(guest.bytes(pointer, length))
      return errno.ok
    },
    proc_exit(code: number) {
      if (code !== 0) guest.fail(`exit code ${code}`)
      return port.end({ _tag: "Done", text: Buffer.concat(stdout).toString() })
    }
  }
  const idle = ["args_get", "environ_get", "sched_yield", "fd_close"]
  const others = WebAssembly.Module.imports(module).map(({ name }): [string, () => number] => [
    name,
    () => (idle.includes(name) ? errno.ok : errno.notImplemented)
  ])
  const { exports } = new WebAssembly.Instance<Exports>(module, {
    wasi_snapshot_preview1: { ...Object.fromEntries(others), ...system }
  })

  port.listen(() => {
    exports["surefoot:fuel"].value = BigInt(bounds.fuel)
    try {
      exports["surefoot:start"]?.()
      exports._start()
      system.proc_exit(0)
    } catch (error) {
      guest.fail(String(error))
    }
  })
  port.say({ _tag: "Ready" })
}
