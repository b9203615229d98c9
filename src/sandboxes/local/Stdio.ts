import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import { execFile } from "node:child_process"
import { randomUUID } from "node:crypto"
import * as fs from "node:fs"
import { Socket } from "node:net"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { promisify } from "node:util"
import { searchPath } from "./Environment.js"

// What Node calls a pipe is a socket, which Linux will not open by name, so `echo > /dev/stderr` and `cat /dev/stdin`
// would fail in a command. There, a command gets real pipes and a real file. Elsewhere, and where the temporary
// directory cannot be written, these give `undefined` and Node's own will do.

const { O_RDONLY, O_WRONLY, O_NONBLOCK } = fs.constants
const batch = 32

/** The read ends of pipes that have no name any more. Only a program can make one, so they are made in batches. */
const spare: Array<number> = []
let refilling: Promise<void> | undefined

const refill = async (): Promise<void> => {
  const directory = fs.mkdtempSync(join(tmpdir(), "surefoot-pipes-"))
  try {
    const paths = Array.from({ length: batch }, (_, index) => join(directory, String(index)))
    await promisify(execFile)("mkfifo", paths, { env: { PATH: searchPath().join(":") } })
    for (const path of paths) spare.push(fs.openSync(path, O_RDONLY | O_NONBLOCK))
  } finally {
    fs.rmSync(directory, { recursive: true, force: true })
  }
}

const takeSpare = async (): Promise<number> => {
  while (true) {
    const fd = spare.pop()
    if (fd !== undefined) return fd
    await (refilling ??= refill().finally(() => (refilling = undefined)))
  }
}

/** Every pipe is read into this, so a flood of output makes no garbage. */
const buffer = Buffer.allocUnsafeSlow(64 * 1024)

const onLinux = <A>(attempt: () => Promise<A>): Effect.Effect<A | undefined> =>
  process.platform === "linux"
    ? Effect.orElseSucceed(Effect.tryPromise(attempt), () => undefined)
    : Effect.succeed(undefined)

export interface OutputPipe {
  /** The end for the child. */
  readonly fd: number
  /** Closes our copy of the child's end, so that the reader ends when the child's does. */
  readonly handOver: () => void
  readonly reader: Socket
}

/** A pipe whose chunks are valid only during `onChunk`. */
export const outputPipe = (
  onChunk: (chunk: Buffer) => void
): Effect.Effect<OutputPipe | undefined, never, Scope.Scope> =>
  Effect.acquireRelease(
    onLinux(async () => {
      const readEnd = await takeSpare()
      const fd = fs.openSync(`/proc/self/fd/${readEnd}`, O_WRONLY)
      const callback = (length: number) => {
        onChunk(buffer.subarray(0, length))
        return true
      }
      const options = { fd: readEnd, writable: false, onread: { buffer, callback } }
      let open = true
      const handOver = () => {
        if (open) fs.closeSync(fd)
        open = false
      }
      return { fd, handOver, reader: new Socket(options).resume() }
    }),
    (pipe) => Effect.sync(() => (pipe?.handOver(), pipe?.reader.destroy()))
  )

/** The descriptor of a file that has no name and holds the input. */
export const inputFile = (input: string | Uint8Array): Effect.Effect<number | undefined, never, Scope.Scope> =>
  Effect.acquireRelease(
    onLinux(async () => {
      const path = join(tmpdir(), `surefoot-input-${randomUUID()}`)
      const writer = await fs.promises.open(path, "wx", 0o600)
      try {
        fs.unlinkSync(path)
        await writer.writeFile(input)
        return fs.openSync(`/proc/self/fd/${writer.fd}`, O_RDONLY)
      } finally {
        await writer.close()
      }
    }),
    (fd) => Effect.sync(() => fd !== undefined && fs.closeSync(fd))
  )
