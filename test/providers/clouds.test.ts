import { EventStreamCodec } from "@smithy/eventstream-codec"
import { SignatureV4 } from "@smithy/signature-v4"
import { Effect, Redacted } from "effect"
import { createHash, createHmac } from "node:crypto"
import { once } from "node:events"
import { createServer, type IncomingMessage } from "node:http"
import type { AddressInfo } from "node:net"
import { join } from "node:path"
import { inspect } from "node:util"
import { Provider } from "surefoot"
import * as Model from "surefoot/providers/Model"
import type { HttpRequest } from "surefoot/providers/Transport"
import { afterEach, beforeEach, describe, expect, it, onTestFinished, vi } from "vitest"
import { messages } from "../support/dialects/messages.js"
import { testDirectory } from "../support/directory.js"
import { modelServer, sse } from "../support/ModelServer.js"
import { failure, intercepted, respond, run, textIn, withVariables } from "./ask.js"

// Every chain of credentials is pointed at a server of this file's, and its other sources are switched off.
beforeEach(() => {
  for (const name of Object.keys(process.env))
    if (/^(AWS|AZURE|GOOGLE|GCLOUD|ANTHROPIC|CLOUD_ML)_|_proxy$/i.test(name)) vi.stubEnv(name, undefined)
  const home = testDirectory()
  const none = join(home, "none")
  const off = {
    AWS_EC2_METADATA_DISABLED: "true",
    METADATA_SERVER_DETECTION: "none",
    AZURE_TOKEN_CREDENTIALS: "EnvironmentCredential"
  }
  setVariables({ ...off, HOME: home, CLOUDSDK_CONFIG: none, AWS_CONFIG_FILE: none, AWS_SHARED_CREDENTIALS_FILE: none })
})
afterEach(() => void vi.unstubAllEnvs())

const setVariables = (all: Record<string, string>) =>
  Object.entries(all).forEach(([name, value]) => vi.stubEnv(name, value))

type Answer = { status?: number; headers?: Record<string, string>; body: string | Uint8Array | object }

const serve = async (answer: (request: IncomingMessage, body: string) => Answer) => {
  const requests: Array<IncomingMessage & { body: string }> = []
  const server = createServer(async (request, response) => {
    const text = Buffer.concat(await request.toArray()).toString()
    requests.push(Object.assign(request, { body: text }))
    const { status = 200, headers, body } = answer(request, text)
    const isJson = typeof body === "object" && !(body instanceof Uint8Array)
    response.writeHead(status, { ...(isJson && { "content-type": "application/json" }), ...headers })
    const bytes = Buffer.from(isJson ? JSON.stringify(body) : (body as string))
    for (let at = 0; at < bytes.length; at += 37)
      await new Promise((resolve) => response.write(bytes.subarray(at, at + 37), resolve))
    response.end()
  })
  await once(server.listen(0, "127.0.0.1"), "listening")
  onTestFinished(() => server.close().closeAllConnections())
  const host = `127.0.0.1:${(server.address() as AddressInfo).port}`
  return { host, url: `http://${host}`, requests }
}

const claudeEvents = () => {
  const usage = { input: 1000, output: 10, cached: 900 }
  const { content, ending } = messages.write({
    model: "claude",
    text: ["Hé", "llo"],
    reasoning: undefined,
    sources: [],
    calls: [],
    finish: "stop",
    usage
  })
  return [...content, ...ending]
}

const twice = (model: string, options: Model.Options = {}) =>
  run(
    Effect.zipRight(respond(), respond({ instructions: "Be brief." })),
    Model.layer(model, { retries: 0, ...options })
  )

const cached = [{ type: "text", text: "Be brief.", cache_control: { type: "ephemeral" } }]

it.each<[string, Record<string, string>, string, string]>([
  [
    "azure/gpt-5.1",
    { AZURE_RESOURCE_NAME: "acme", AZURE_API_KEY: "k" },
    "https://acme.openai.azure.com/openai/v1/responses",
    "api-key"
  ],
  [
    "azure/prod",
    { AZURE_OPENAI_ENDPOINT: "https://acme.openai.azure.com/openai/v1/", AZURE_OPENAI_API_KEY: "k" },
    "https://acme.openai.azure.com/openai/v1/responses",
    "api-key"
  ],
  [
    "azure/grok-4.3",
    { AZURE_OPENAI_ENDPOINT: "https://acme.services.ai.azure.com", AZURE_API_KEY: "k" },
    "https://acme.services.ai.azure.com/openai/v1/chat/completions",
    "api-key"
  ],
  [
    "azure/claude-haiku-4-5",
    { ANTHROPIC_FOUNDRY_RESOURCE: "acme", ANTHROPIC_FOUNDRY_API_KEY: "k" },
    "https://acme.services.ai.azure.com/anthropic/v1/messages",
    "x-api-key"
  ],
  [
    "bedrock/us.anthropic.claude-haiku-4-5-20251001-v1:0",
    { AWS_REGION: "us-east-2", AWS_BEARER_TOKEN_BEDROCK: "k" },
    "https://bedrock-runtime.us-east-2.amazonaws.com/model/us.anthropic.claude-haiku-4-5-20251001-v1%3A0/invoke-with-response-stream",
    "authorization"
  ],
  [
    "vertex/gemini-2.5-pro",
    { GOOGLE_VERTEX_API_KEY: "k" },
    "https://aiplatform.googleapis.com/v1/publishers/google/models/gemini-2.5-pro:streamGenerateContent?alt=sse",
    "x-goog-api-key"
  ],
  [
    "vertex/gemini-2.5-pro",
    { GOOGLE_VERTEX_API_KEY: "k", GOOGLE_CLOUD_PROJECT: "p", GOOGLE_CLOUD_LOCATION: "europe-west1" },
    "https://europe-west1-aiplatform.googleapis.com/v1/projects/p/locations/europe-west1/publishers/google/models/gemini-2.5-pro:streamGenerateContent?alt=sse",
    "x-goog-api-key"
  ]
])("%s with %j is addressed as its cloud wants", async (model, variables, url, header) => {
  const sent: Array<HttpRequest> = []
  await failure(withVariables(intercepted(Model.layer(model), sent), variables))
  expect([sent[0]!.url.href, sent[0]!.headers[header]]).toEqual([url, expect.stringMatching(/^(Bearer )?k$/)])
})

it.each<[string, Model.Options, string]>([
  ["azure/x", {}, "AZURE_RESOURCE_NAME"],
  ["bedrock/x", {}, "AWS_REGION"],
  ["vertex/claude-haiku-4-5", {}, "GOOGLE_CLOUD_PROJECT"],
  ["bedrock/x", { cloud: { region: "evil.example/" } }, "cloud.region"]
])("%s with %j says what to set", async (model, options, field) => {
  expect(await failure(Model.layer(model, { apiKey: Redacted.make("k"), ...options }))).toMatchObject({
    _tag: "InvalidConfig",
    field
  })
})

it.each([
  ["azure/prod", { baseModel: "gpt-5" }],
  ["bedrock/us.anthropic.claude-sonnet-4-5-20250929-v1:0", {}],
  ["vertex/claude-sonnet-4-5@20250929", {}]
])("%s has its window and its price", async (id, options) => {
  const layer = Model.layer(id, {
    ...options,
    apiKey: Redacted.make("k"),
    cloud: { resource: "a", region: "b", project: "c" }
  })
  const { model } = await run(Provider, layer)
  expect([model.contextWindow! >= 200_000, model.price!.input > 0]).toEqual([true, true])
})

describe("Azure", () => {
  it("is reached with a managed identity's token for each API, and Claude's prompt is cached", async () => {
    const tokens = await serve(({ url }) => {
      const resource = new URL(url!, "http://127.0.0.1").searchParams.get("resource")
      return { body: { access_token: `for-${resource}`, expires_on: String(Math.floor(Date.now() / 1000) + 36_000) } }
    })
    const server = await modelServer(() => "Hello")
    setVariables({
      AZURE_TOKEN_CREDENTIALS: "ManagedIdentityCredential",
      IDENTITY_ENDPOINT: tokens.url,
      IDENTITY_HEADER: "h"
    })
    setVariables({ AZURE_OPENAI_ENDPOINT: new URL(server.url).origin })
    for (const id of ["gpt-5.1", "claude-haiku-4-5"]) await twice(`azure/${id}`)
    const [, openAi, , claude] = server.requests
    expect([openAi!.path, openAi!.headers.authorization]).toEqual([
      "/openai/v1/responses",
      "Bearer for-https://cognitiveservices.azure.com"
    ])
    expect([claude!.path, claude!.headers.authorization]).toEqual([
      "/anthropic/v1/messages",
      "Bearer for-https://ai.azure.com"
    ])
    expect([claude!.body.system, tokens.requests.length]).toEqual([cached, 2])
  })
})

it.each(["azure/gpt-5.1", "bedrock/anthropic.claude-opus-5", "bedrock/amazon.nova-pro-v1:0", "vertex/gemini-2.5-pro"])(
  "%s with no credentials is ProviderUnauthorized, and sends nothing",
  async (model) => {
    const server = await serve(() => ({ body: "" }))
    const error = await failure(Model.layer(model, { baseUrl: server.url, cloud: { region: "r", project: "p" } }))
    expect([error._tag, error.reason, server.requests]).toEqual(["ProviderUnauthorized", "credentials", []])
  }
)

describe("Vertex", () => {
  const signedIn = async () => {
    const headers = { "metadata-flavor": "Google" }
    const metadata = await serve(({ url }) => ({
      headers,
      body: url!.includes("/token") ? { access_token: "planted-token", expires_in: 3600 } : "googleapis.com"
    }))
    setVariables({
      METADATA_SERVER_DETECTION: "assume-present",
      GCE_METADATA_HOST: metadata.host,
      GOOGLE_CLOUD_PROJECT: "p",
      GOOGLE_CLOUD_LOCATION: "eu"
    })
    return metadata
  }

  it("reaches Claude with application default credentials, and its prompt is cached", async () => {
    const metadata = await signedIn()
    const server = await serve(() => ({ body: sse(...claudeEvents()) }))
    const reply = await twice("vertex/claude-sonnet-4-5@20250929", { baseUrl: `${server.url}/v1` })
    const { url, headers, body } = server.requests[1]!
    expect([url, headers.authorization]).toEqual([
      "/v1/projects/p/locations/eu/publishers/anthropic/models/claude-sonnet-4-5@20250929:streamRawPredict",
      "Bearer planted-token"
    ])
    expect(JSON.parse(body)).toEqual({
      anthropic_version: "vertex-2023-10-16",
      stream: true,
      max_tokens: 32_000,
      system: cached,
      messages: expect.anything()
    })
    expect([textIn(reply.content, "text"), reply.usage!.cachedTokens]).toEqual(["Héllo", 900])
    expect(metadata.requests.filter(({ url }) => url!.includes("/token"))).toHaveLength(1)
  })

  it.each([
    ["gemini-3-pro-preview", "publishers/google/models"],
    ["meta/llama-4-scout-maas", "endpoints/openapi/chat"]
  ])("reaches %s, and quotes no token", async (id, path) => {
    await signedIn()
    const server = await modelServer([
      "Hello",
      { status: 401, body: { error: { message: "planted-token has expired" } } }
    ])
    const error = await twice(`vertex/${id}`, { baseUrl: server.url }).catch((error) => error)
    expect(server.requests[0]).toMatchObject({
      path: expect.stringContaining(path),
      headers: { authorization: "Bearer planted-token" }
    })
    expect(inspect(error)).toMatch(/ProviderUnauthorized/)
    expect(inspect(error)).not.toContain("planted")
  })
})

describe("Bedrock", () => {
  const codec = new EventStreamCodec(
    (bytes) => Buffer.from(bytes).toString(),
    (text) => Buffer.from(text)
  )
  const frame = (kind: string, name: string, payload: object) =>
    codec.encode({
      headers: { ":message-type": { type: "string", value: kind }, [`:${kind}-type`]: { type: "string", value: name } },
      body: Buffer.from(JSON.stringify(payload))
    })
  const claudeFrames = () =>
    claudeEvents().map((event) =>
      frame("event", "chunk", { bytes: Buffer.from(JSON.stringify(event)).toString("base64"), p: "abc" })
    )
  const converseFrames = () => [
    frame("event", "contentBlockDelta", { contentBlockIndex: 0, delta: { text: "Héllo" } }),
    frame("event", "messageStop", { stopReason: "end_turn" }),
    frame("event", "metadata", { usage: { inputTokens: 100, outputTokens: 10 } })
  ]
  const streaming = (frames: Array<Uint8Array>) => ({
    headers: { "content-type": "application/vnd.amazon.eventstream" },
    body: Buffer.concat(frames)
  })
  const claude = "bedrock/us.anthropic.claude-sonnet-4-5-20250929-v1:0"
  const credentials = { accessKeyId: "ASIAPLANTED", secretAccessKey: "planted-secret", sessionToken: "planted-session" }

  const inContainer = async () => {
    const { accessKeyId: AccessKeyId, secretAccessKey: SecretAccessKey, sessionToken: Token } = credentials
    const role = await serve(() => ({
      body: { AccessKeyId, SecretAccessKey, Token, Expiration: new Date(Date.now() + 36e5).toISOString() }
    }))
    setVariables({ AWS_CONTAINER_CREDENTIALS_FULL_URI: role.url, AWS_REGION: "eu-west-1" })
    return role
  }

  class Sha256 {
    private readonly hash
    constructor(key?: string | Uint8Array) {
      this.hash = key ? createHmac("sha256", key) : createHash("sha256")
    }
    update = (data: Uint8Array) => void this.hash.update(data)
    digest = async () => this.hash.digest()
  }

  /** What AWS's own signer makes of a request as it arrived. */
  const signatureOf = async ({ url, headers, body }: IncomingMessage & { body: string }) => {
    const names = /SignedHeaders=([^,]*)/.exec(headers.authorization!)![1]!.split(";")
    const signer = new SignatureV4({
      credentials,
      region: "eu-west-1",
      service: "bedrock",
      sha256: Sha256,
      applyChecksum: false
    })
    const signingDate = new Date(String(headers["x-amz-date"]).replace(/(....)(..)(..T..)(..)/, "$1-$2-$3:$4:"))
    const request = {
      method: "POST",
      protocol: "http:",
      hostname: "127.0.0.1",
      path: url!,
      body,
      headers: Object.fromEntries(names.map((name) => [name, String(headers[name])]))
    }
    return (await signer.sign(request, { signingDate })).headers.authorization
  }

  it.each([
    [claude, claudeFrames, "invoke-with-response-stream"],
    ["bedrock/us.amazon.nova-pro-v1:0", converseFrames, "converse-stream"]
  ])("%s is signed with the default chain's credentials, as AWS's own signer signs", async (model, frames, path) => {
    const role = await inContainer()
    const server = await serve(() => streaming(frames()))
    setVariables({ AWS_ENDPOINT_URL_BEDROCK_RUNTIME: server.url })
    const reply = await twice(model)
    const request = server.requests[1]!
    expect([request.url!.split("/").at(-1), request.headers.authorization]).toEqual([path, await signatureOf(request)])
    expect([textIn(reply.content, "text"), reply.cost! > 0, role.requests.length]).toEqual(["Héllo", true, 1])
    if (model !== claude) return
    expect(JSON.parse(request.body)).toEqual({
      anthropic_version: "bedrock-2023-05-31",
      max_tokens: 32_000,
      system: cached,
      messages: expect.anything()
    })
    expect(reply.usage!.cachedTokens).toBe(900)
  })

  it.each([claude, "bedrock/amazon.nova-pro-v1:0"])("an error of %s quotes no credential", async (model) => {
    await inContainer()
    const server = await serve(({ headers }) => ({
      status: 403,
      body: { message: `Signed as ${headers["x-amz-security-token"]}` }
    }))
    const error = await failure(Model.layer(model, { baseUrl: server.url }))
    expect([error._tag, /planted/i.test(inspect(error))]).toEqual(["ProviderUnauthorized", false])
  })

  it.each<[string, (frames: Array<Uint8Array>) => Array<Uint8Array>, object]>([
    [
      "an exception",
      (frames) => [frames[0]!, frame("exception", "throttlingException", { message: "Slow down." })],
      { _tag: "ProviderRateLimited" }
    ],
    ["a cut", (frames) => [...frames.slice(0, -1), frames.at(-1)!.subarray(0, 30)], { reason: "truncated" }],
    [
      "a flipped bit",
      (frames) => frames.with(3, frames[3]!.with(100, frames[3]![100]! ^ 1)),
      { _tag: "MalformedResponse" }
    ]
  ])("%s in Claude's stream fails typed", async (_, damage, expected) => {
    const server = await serve(() => streaming(damage(claudeFrames())))
    expect(
      await failure(
        Model.layer(claude, { baseUrl: server.url, retries: 0, apiKey: Redacted.make("k"), cloud: { region: "r" } })
      )
    ).toMatchObject(expected)
  })
})
