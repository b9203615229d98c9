import { expect, it, onTestFinished } from "vitest"
import { llamaServer, startLlama } from "../support/llama.js"
import { describeWith } from "../support/needs.js"
import { user } from "./cli.js"

const against = async (lines: Parameters<typeof startLlama>[0], prompt: string, ...flags: Array<string>) => {
  const llama = await startLlama(lines)
  onTestFinished(llama.close)
  const schema = { type: "object", properties: { word: { type: "string" } }, required: ["word"] }
  const { surefoot } = await user([], { "a.txt": "marmalade", "schema.json": JSON.stringify(schema) })
  return surefoot(["run", prompt, "--model", "llamacpp/tiny", "--base-url", llama.url, "--sandbox", "host", ...flags])
}

describeWith("llama-server", llamaServer, "surefoot run against a real llama-server", () => {
  it("completes a turn with a tool call", async () => {
    const lines = { call: { name: "read", input: { path: "a.txt" } }, answer: "Done." }
    const { status, events } = await against(lines, "Read a.txt", "--json")
    expect(events.find(({ _tag }) => _tag === "ToolEnded").output).toContain("marmalade")
    expect([status, events.at(-1).report]).toMatchObject([0, { output: "Done.", steps: 2 }])
  })

  it("completes a turn with typed output", async () => {
    const lines = { call: { name: "final_answer", input: { word: "jam" } } }
    const { status, stdout } = await against(lines, "Say a word", "--output-schema", "schema.json")
    expect([status, stdout]).toEqual([0, '{"word":"jam"}\n'])
  })

  it("reports the server's overflow as ContextOverflow", async () => {
    const { status, events } = await against({ contextSize: 512 }, "Too long. ".repeat(100), "--json")
    expect([status, events.at(-1).error]).toMatchObject([1, { _tag: "ContextOverflow", limit: 512 }])
  })
})
