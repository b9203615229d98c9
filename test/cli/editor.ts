import * as Acp from "@agentclientprotocol/sdk"
import { spawn } from "node:child_process"
import { Readable, Writable } from "node:stream"
import { onTestFinished } from "vitest"
import { paced } from "../support/paced.js"
import { main } from "./cli.js"

/** An editor that starts the agent outside the project, and allows whatever it is asked. `pace` delays each read. */
export const editorOf = async (me, flags: Array<string> = [], pace?) => {
  const child = spawn(process.execPath, [main(), "acp", ...me.model, ...flags], { cwd: me.home, env: me.env })
  onTestFinished(() => void child.kill("SIGKILL"))
  const [updates, asked] = [[], []]
  const { agent } = Acp.client({ name: "editor" })
    .onNotification("session/update", ({ params }) => void updates.push(params.update))
    .onRequest("session/request_permission", ({ params }) => {
      asked.push(params.toolCall)
      return { outcome: { outcome: "selected", optionId: params.options[0].optionId } }
    })
    .connect(
      Acp.ndJsonStream(
        Writable.toWeb(child.stdin),
        Readable.toWeb(paced(child.stdout, pace)) as ReadableStream<Uint8Array>
      )
    )
  await agent.request("initialize", { protocolVersion: Acp.PROTOCOL_VERSION })
  const prompt = (sessionId, text) => agent.request("session/prompt", { sessionId, prompt: [{ type: "text", text }] })
  return {
    child,
    agent,
    asked,
    updates,
    prompt,
    seen: () => updates.map((update) => update.status ?? update.content.text)
  }
}
