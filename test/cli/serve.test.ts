import { existsSync, readFileSync, writeFileSync } from "node:fs"
import { join } from "node:path"
import * as Client from "surefoot/client"
import { expect, it } from "vitest"
import { root } from "../support/bundle.js"
import { bash, until, user } from "./cli.js"

const serving = async (me, args, env = {}) => {
  const server = me.start(["serve", "--port", "0", ...args], { env })
  await until(() => server.seen.stdout.includes("\n") || server.child.exitCode !== null)
  const [, url, token] = /(http:\/\/127\.0\.0\.1:\d+)\/(?:#token=(\S+))?\n/.exec(server.seen.stdout) ?? []
  expect(url, server.seen.stderr).toBeDefined()
  return { ...server, url, token }
}

it("runs the manual's curl lines, drains on SIGTERM, and shows the sessions again with no model", async () => {
  const write = { calls: [{ name: "write", input: { path: "hello.txt", content: "Hello" } }] }
  const me = await user([write, "Written.", bash("touch began; until [ -e go ]; do sleep 0.05; done"), "Drained."])
  const { url, token, child, ended } = await serving(me, me.model)
  const page = readFileSync(join(root, "docs/server.md"), "utf8")
  const [start, answer] = Array.from(page.matchAll(/```sh\n([^`]*curl[^`]*)```/g), ([, lines]) => lines)
  expect((await me.paste(start, { URL: url, TOKEN: token })).stdout).toContain('"_tag":"InputRequested"')
  expect(existsSync(join(me.workspace, "hello.txt"))).toBe(false)
  expect((await me.paste(answer, { URL: url, TOKEN: token })).stdout).toContain('"status":"completed"')
  expect(readFileSync(join(me.workspace, "hello.txt"), "utf8")).toBe("Hello")

  const client = Client.promises({ url, token, reconnectFor: 1 })
  await expect(client.prompt("coder", "Wait", { session: "slow" })).rejects.toMatchObject({ _tag: "Suspended" })
  const slow = client.resume("coder", "slow", { answers: { call00001: Client.Answer.allow() } })
  slow.catch(() => {})
  await until(() => existsSync(join(me.workspace, "began")))
  child.kill("SIGTERM")
  await expect.poll(async () => (await fetch(`${url}/v1/health`)).status, { timeout: 20_000 }).toBe(503)
  writeFileSync(join(me.workspace, "go"), "")
  expect((await slow).text).toBe("Drained.")
  expect((await ended).status).toBe(0)

  const mine = "a-token-of-my-own-choice"
  const reader = { ...(await serving(me, ["--retain", "365d"], { SUREFOOT_TOKEN: mine })), token: mine }
  expect(reader.seen.stdout + reader.seen.stderr).not.toContain(mine)
  const { items } = await Client.promises(reader).session.list()
  expect(items.map(({ status }) => status)).toEqual(["completed", "completed"])

  const forgetful = await serving(me, ["--retain", "1ms"])
  await until(() => forgetful.seen.stderr.includes("Old sessions removed: 2."))
  expect((await Client.promises(reader).session.list()).items).toEqual([])
})

it("takes a module's policy and context, and warns of several actors with no policy", async () => {
  const module = `import { Context, Effect, Layer, Schema } from "effect"
    export const authenticator = Layer.succeed(Context.GenericTag("surefoot/Authenticator"), { authenticate: () => Effect.succeed({ id: "ann", tenant: "acme" }) })
    export const policy = process.env.NO_POLICY ? undefined : Layer.succeed(Context.GenericTag("surefoot/Policy"), { allows: ({ action }) => Effect.succeed(action !== "remove") })
    export const serverContext = { derive: ({ tenant }) => ({ tenant }) }
    export default { name: "one", tools: [], context: { tag: Context.GenericTag("Who"), schema: Schema.Struct({ tenant: Schema.String }) } }`
  const me = await user(["Hi."], { "agents.mjs": module })
  const flags = [...me.model, "--agent", "agents.mjs"]
  const strict = await serving(me, flags)
  const client = Client.promises({ url: strict.url, token: "any" })
  const { session } = await client.prompt("one", "Hello")
  await expect(client.session.remove(session)).rejects.toMatchObject({ _tag: "ActorForbidden" })
  const lax = await serving(me, flags, { NO_POLICY: "1" })
  await until(() => lax.seen.stderr.includes("no Server.Policy"))
  expect(strict.seen.stderr).not.toContain("no Server.Policy")
  await Client.promises({ url: lax.url, token: "any" }).session.remove(session)
})

it("serves a module's list of agents, to the callers that its authenticator knows", async () => {
  const module = `import { Context, Effect, Layer } from "effect"
    export const authenticator = Layer.succeed(Context.GenericTag("surefoot/Authenticator"), { authenticate: () => Effect.succeed({ id: "ann" }) })
    export default [{ name: "one", tools: [] }, { name: "two", tools: [] }]`
  const me = await user(["Hi."], { "agents.mjs": module })
  const { url, token } = await serving(me, [...me.model, "--agent", "agents.mjs"])
  expect(token).toBeUndefined()
  const client = Client.promises({ url, token: "any" })
  expect((await client.prompt("two", "Hello")).text).toBe("Hi.")
  expect((await client.session.list()).items).toMatchObject([{ agent: "two", owner: "ann" }])
})
