import { spawn } from "node:child_process"
import { once } from "node:events"
import { mkdtempSync, rmSync } from "node:fs"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { setTimeout } from "node:timers/promises"
import { type Lines, writeTinyModel } from "./gguf.js"
import { program } from "./needs.js"
import { freePort } from "./port.js"

export { type Lines, writeTinyModel }

/** For `describeWith("llama-server", llamaServer, …)`. */
export const llamaServer = program("llama-server")

/**
 * Starts a real llama-server on loopback, with a tiny model that says these lines. It counts about a token for each
 * byte, so a prompt longer than `contextSize` overflows. You must `close` it.
 *
 *     const llama = await startLlama({ call: { name: "read", input: { path: "a.txt" } }, answer: "Done." })
 *     // --model llamacpp/tiny --base-url ${llama.url}
 *
 * For typed output, give JSON as `text` (an agent with no tools), or a `final_answer` call as `call` or `answer`.
 * `more` adds flags.
 */
export const startLlama = async ({
  contextSize = 16_384,
  more = [],
  ...lines
}: Lines & { contextSize?: number; more?: Array<string> } = {}) => {
  const directory = mkdtempSync(join(tmpdir(), "surefoot-llama-"))
  const port = await freePort()
  const flags = {
    "--model": writeTinyModel(join(directory, "tiny.gguf"), lines),
    "--host": "127.0.0.1",
    "--port": port,
    "--ctx-size": contextSize,
    "--parallel": 1,
    "--threads": 1,
    "--temp": 0,
    "--n-predict": 512
  }
  const child = spawn(llamaServer!, [...Object.entries(flags).flat().map(String), "--jinja", "--no-warmup", ...more])
  let log = ""
  for (const stream of [child.stdout, child.stderr]) stream.on("data", (text) => (log = (log + text).slice(-4000)))
  const exited = once(child, "close")
  const close = async () => {
    child.kill("SIGKILL")
    await exited
    rmSync(directory, { recursive: true, force: true })
  }
  const healthy = () =>
    fetch(`http://127.0.0.1:${port}/health`).then(
      ({ ok }) => ok,
      () => false
    )
  while (!(await healthy())) {
    if (child.exitCode !== null || child.signalCode !== null) {
      await close()
      throw new Error(`llama-server ended:\n${log}`)
    }
    await setTimeout(50)
  }
  return { url: `http://127.0.0.1:${port}/v1`, close }
}
