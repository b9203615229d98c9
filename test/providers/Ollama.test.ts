import { Effect, Schema, Stream } from "effect"
import { execFile, spawn } from "node:child_process"
import { once } from "node:events"
import { mkdtempSync, rmSync, writeFileSync } from "node:fs"
import { createServer } from "node:http"
import type { AddressInfo } from "node:net"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { promisify } from "node:util"
import { Agent, Run, Tool } from "surefoot"
import * as Model from "surefoot/providers/Model"
import { afterAll, beforeAll, expect, it, vi } from "vitest"
import { writeTinyModel } from "../support/gguf.js"
import { describeWith, program } from "../support/needs.js"
import { freePort } from "../support/port.js"
import { inTurn } from "./contract.js"

const ollama = program("ollama")

/** Ollama offers tools only to a model whose template has them, and finds its calls by how the template writes one. */
const template = `{{- if .Tools }}<|im_start|>system
<tools>
{{ range .Tools }}{{ json . }}
{{ end }}</tools><|im_end|>
{{ end }}
{{- range .Messages }}<|im_start|>{{ .Role }}
{{ if eq .Role "tool" }}<tool_response>{{ end }}{{ .Content }}
{{- if .ToolCalls }}<tool_call>
{{ range .ToolCalls }}{"name": "{{ .Function.Name }}", "arguments": {{ .Function.Arguments }}}
{{ end }}</tool_call>{{ end }}<|im_end|>
{{ end }}<|im_start|>assistant
`

describeWith("ollama", ollama, "a live Ollama with a tiny model", () => {
  const input = { count: 2, to: { zip: 150 } }
  /** Each request's messages, and the prompt that Ollama made of them. */
  const seen: Array<{ messages: Array<{ content: string | null }>; prompt: string }> = []
  let model: ReturnType<typeof Model.layer>
  let stop = async () => {}

  beforeAll(async () => {
    const home = mkdtempSync(join(tmpdir(), "surefoot-ollama-"))
    const origin = `http://127.0.0.1:${await freePort()}`
    const env = {
      PATH: process.env.PATH,
      HOME: home,
      OLLAMA_HOST: origin,
      OLLAMA_NO_CLOUD: "1",
      OLLAMA_CONTEXT_LENGTH: "4096"
    }
    const child = spawn(ollama!, ["serve"], { env, stdio: "ignore", detached: true })
    const exited = once(child, "exit")
    const spy = createServer(async (request, response) => {
      const body = Buffer.concat(await request.toArray()).toString()
      const pass = (body: string) => fetch(origin + request.url, { method: request.method!, ...(body && { body }) })
      if (request.url!.endsWith("/completions")) {
        const rendered = await (
          await pass(JSON.stringify({ ...JSON.parse(body), stream: false, _debug_render_only: true }))
        ).json()
        seen.push({ messages: JSON.parse(body).messages, prompt: rendered._debug_info?.rendered_template })
      }
      const answer = await pass(body)
      response.writeHead(answer.status).end(await answer.text())
    })
    stop = async () => {
      spy.close().closeAllConnections()
      process.kill(-child.pid!, "SIGKILL")
      await exited
      rmSync(home, { recursive: true, force: true, maxRetries: 5 })
    }
    await once(spy.listen(0, "127.0.0.1"), "listening")
    await vi.waitFor(() => fetch(origin), { timeout: 60_000 })
    writeTinyModel(join(home, "tiny.gguf"), {
      text: "All is well.",
      call: { name: "ship", input },
      answer: "It has shipped."
    })
    const parameters = ["num_thread 1", "num_predict 200", "repeat_penalty 1"].map((one) => `PARAMETER ${one}`)
    writeFileSync(join(home, "Modelfile"), ["FROM ./tiny.gguf", `TEMPLATE """${template}"""`, ...parameters].join("\n"))
    await promisify(execFile)(ollama!, ["create", "tiny"], { env, cwd: home })
    model = Model.layer("ollama/tiny", {
      baseUrl: `http://127.0.0.1:${(spy.address() as AddressInfo).port}/v1`,
      retries: 0
    })
  })
  afterAll(() => stop())

  it("shows the model a tool's whole schema, and runs its call", async () => {
    const inputs: Array<unknown> = []
    const Address = Schema.Struct({ zip: Schema.Int }).annotations({ identifier: "Address", description: "Where to" })
    const ship = Tool.make({
      name: "ship",
      description: "Ships",
      input: Schema.Struct({ count: Schema.Int.pipe(Schema.lessThan(9)), to: Address }),
      run: (given) => Effect.sync(() => inputs.push(given))
    })
    const report = await inTurn(Run.prompt(Agent.make({ name: "a", tools: [ship], temperature: 0 }), "Go"), model)
    expect([inputs, report.text]).toEqual([[input], "It has shipped."])
    expect(JSON.parse(/<tools>\n(.*)/.exec(seen[0]!.prompt)![1]!).function.parameters.properties).toMatchObject({
      count: { type: "integer", description: expect.stringContaining("exclusiveMaximum: 9") },
      to: { type: "object", description: "Where to", required: ["zip"], properties: { zip: { type: "integer" } } }
    })
  })

  it("goes past its window by compacting, and never has a message dropped", async () => {
    seen.length = 0
    const agent = Agent.make({ name: "a", temperature: 0 })
    // The tiny model counts a token for each byte, which is three times our guess.
    const prompts = [300, 1500, 700, 1500, 1200, 300, 1500, 900].map((size, turn) => `Turn${turn}:`.padEnd(size, "x"))
    const turns = Effect.forEach(prompts, (prompt) => Stream.runCollect(Run.stream(agent, prompt, { session: "s" })))
    const events = (await inTurn(turns, model)).flatMap((all) => [...all])
    expect(events.filter(({ _tag }) => _tag === "Compacted").length).toBeGreaterThan(1)
    const dropped = seen.flatMap(({ messages, prompt }) =>
      messages.filter(({ content }) => !prompt.includes(content ?? ""))
    )
    expect(dropped).toEqual([])
  })

  it.each([6000, 30_000])("refuses a prompt of %i bytes, which Ollama would cut", async (size) => {
    const error = await inTurn(
      Effect.flip(Run.prompt(Agent.make({ name: "a", temperature: 0 }), "x".repeat(size))),
      model
    )
    expect(error).toMatchObject({ _tag: "ContextOverflow", limit: 4096 })
  })

  it("goes on after an image that the model cannot read", async () => {
    const image = { type: "image", mediaType: "image/png", data: "AAAA" } as const
    const paper = { type: "file", mediaType: "application/pdf", data: "AAAA" } as const
    const { text } = await inTurn(Run.prompt(Agent.make({ name: "a", temperature: 0 }), ["See", image, paper]), model)
    expect(text).toBe("All is well.")
  })
})
