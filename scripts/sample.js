import { spawn } from "node:child_process"
import { once } from "node:events"
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs"
import { createServer } from "node:http"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { json } from "node:stream/consumers"
import { setTimeout } from "node:timers/promises"

const files = {
  "total.sh": 'total=0\nfor price in "$@"; do\n  total=$((total - price))\ndone\necho "$total"\n',
  "test.sh":
    'got=$(sh total.sh 12 30)\nif [ "$got" = 42 ]; then echo "ok: 12 and 30 make 42"; else echo "expected 42, got $got"; exit 1; fi\n'
}

const prompt = "The test fails. Find out why, and fix it."

const replies = [
  { text: "I'll run the test first.", name: "bash", input: { command: "sh test.sh" } },
  { text: "The total has the wrong sign. Let me see how it is added up.", name: "read", input: { path: "total.sh" } },
  {
    text: "It subtracts each price.",
    name: "edit",
    input: { path: "total.sh", old_text: "total - price", new_text: "total + price" }
  },
  { text: "Now the test again.", name: "bash", input: { command: "sh test.sh" } }
]

/** The script claims success only if the real test run has shown it. */
const lastReply = (result) => ({
  text: result.includes("ok:")
    ? "Fixed: total.sh subtracted each price where it should add it. The test passes now."
    : `The test still does not pass: ${result}`
})

/** Plays the next reply as a Chat Completions stream. It has no tokenizer, so it counts four characters as a token. */
const respond = async (request, response) => {
  const { messages } = await json(request)
  const step = messages.filter(({ role }) => role === "assistant").length
  const { text, name, input } = replies[step] ?? lastReply(messages.at(-1).content)
  const send = (delta, finish_reason = null, usage) =>
    response.write(`data: ${JSON.stringify({ choices: [{ index: 0, delta, finish_reason }], usage })}\n\n`)
  const tokens = (value) => Math.ceil(JSON.stringify(value).length / 4)

  response.writeHead(200, { "content-type": "text/event-stream" })
  for (const word of text.split(/(?= )/)) {
    send({ content: word })
    if (process.stdout.isTTY) await setTimeout(30)
  }
  const call = { index: 0, id: `call_${step}`, type: "function", function: { name, arguments: JSON.stringify(input) } }
  if (name) send({ tool_calls: [call] })
  send({}, name ? "tool_calls" : "stop", { prompt_tokens: tokens(messages), completion_tokens: tokens([text, input]) })
  response.end("data: [DONE]\n\n")
}

/** Runs the real command line on a small task in a temporary directory, against a scripted model on loopback. */
export const runSample = async (bin) => {
  const directory = mkdtempSync(join(tmpdir(), "surefoot-sample-"))
  const workspace = join(directory, "workspace")
  mkdirSync(workspace)
  for (const [name, text] of Object.entries(files)) writeFileSync(join(workspace, name), text)
  const server = createServer(respond).listen(0, "127.0.0.1")
  await once(server, "listening")

  console.log(`No model is configured, so this is a sample task, and the model is scripted: its
replies are fixed, and come from a server on this machine. The loop, the SQLite
journal and the tools are real, and work in a temporary directory.

› ${prompt}`)
  const flags = {
    "--model": "compatible/scripted",
    "--base-url": `http://127.0.0.1:${server.address().port}/v1`,
    "--store": join(directory, "sample.db"),
    "--session": "sample",
    "--directory": workspace,
    "--approve": "always"
  }
  // Ctrl-C reaches the command line too, and the directory is removed once that has ended.
  process.on("SIGINT", () => {})
  const child = spawn(process.execPath, [bin, "run", prompt, ...Object.entries(flags).flat()], { stdio: "inherit" })
  const [status] = await once(child, "exit")
  server.close().closeAllConnections()
  rmSync(directory, { recursive: true, force: true })

  console.log(`
That model was scripted. To chat with a real one about the files here:

  ANTHROPIC_API_KEY=… npm start -- --model anthropic/claude-sonnet-5-5
  npm start -- --model ollama/qwen3

\`npm start -- --help\` lists the commands, and docs/cli.md has the rest.`)
  return status ?? 1
}
