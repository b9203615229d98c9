import { deserializeMessage, type JSONRPCMessage, serializeMessage, type Transport } from "@modelcontextprotocol/client"
import * as Either from "effect/Either"
import { type ChildProcess, spawn } from "node:child_process"
import { environmentOf, type Program } from "../../hooks/DeclaredProgram.js"
import { tethered, watch, type Watched } from "../../sandboxes/local/Tether.js"
import { withDigitsKept } from "./digits.js"
import { maxMessageSize } from "./Server.js"

const keptStderr = 16 * 1024
/** How long a server has to end by itself once its input is closed. */
const graceMillis = 500

/** Replaces the SDK's transport, which orphans the server when we are killed, and its children when it is killed. */
export class StdioTransport implements Transport {
  onclose: Transport["onclose"]
  onerror: Transport["onerror"]
  onmessage: Transport["onmessage"]
  /** The end of what the server wrote there. The SDK knows a stdio transport by this field and by `pid`. */
  stderr = ""
  pid: number | undefined
  /** How the process ended, if it did so without being told to. */
  ending: string | undefined
  private child: ChildProcess | undefined
  private watched: Watched | undefined
  private closing = false
  private line = ""

  constructor(private readonly program: Program) {}

  async start(): Promise<void> {
    const { command, cwd = process.cwd() } = this.program
    const [shell, ...args] = tethered(command)
    const child = spawn(shell, args, {
      cwd,
      env: environmentOf(this.program),
      detached: true,
      stdio: ["pipe", "pipe", "pipe", "pipe"]
    })
    this.child = child
    this.pid = child.pid
    this.watched = watch(child)
    void this.watched.closed.then((status) => {
      if (!this.closing) this.ending ??= status === null ? "It was killed." : `It exited with status ${status}.`
      this.onclose?.()
    })
    child.once("error", ({ message }) => (this.ending = `It could not start in ${cwd}: ${message}.`))
    child.stdout?.setEncoding("utf8").on("data", (text: string) => this.take(text))
    child.stderr
      ?.setEncoding("utf8")
      .on("data", (text: string) => (this.stderr = (this.stderr + text).slice(-keptStderr)))
  }

  private take(text: string): void {
    const lines = text.split("\n")
    lines[0] = this.line + lines[0]
    this.line = lines.pop() ?? ""
    for (const line of lines) {
      if (line.length > maxMessageSize) return this.overflow()
      // Servers log to stdout too, and not always in whole lines.
      const start = line.search(/\{\s*"/)
      const message =
        start < 0
          ? undefined
          : Either.getOrUndefined(Either.try(() => deserializeMessage(withDigitsKept(line.slice(start)))))
      if (message !== undefined) this.onmessage?.(message)
    }
    if (this.line.length > maxMessageSize) this.overflow()
  }

  private overflow(): void {
    this.line = ""
    this.ending = `It was stopped for a message of more than ${maxMessageSize} characters.`
    this.child?.stdout?.destroy()
    void this.close()
  }

  async send(message: JSONRPCMessage): Promise<void> {
    // A write fails only when the process has gone, which fails whatever waits for an answer.
    this.child?.stdin?.write(serializeMessage(message))
  }

  async close(): Promise<void> {
    const { child, watched } = this
    if (watched === undefined) return
    this.closing = true
    child?.stdin?.end()
    const timer = setTimeout(watched.stop, graceMillis)
    await watched.closed
    clearTimeout(timer)
  }
}
