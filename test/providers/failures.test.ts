import { describe, expect, it } from "vitest"
import { type Http, modelServer, type Reply, sse, startModelServer } from "../support/ModelServer.js"
import { eachWire, failure, modelAt, replaying, wires } from "./ask.js"

const error = (status: number, error: object | string, headers = {}): Http => ({ status, headers, body: { error } })
const inStream = (...frames: Array<unknown>): Http => ({ body: sse(...frames) })
const page = { "content-type": "text/html" }
const finished = { choices: [{ delta: { content: "Hi" }, finish_reason: "stop" }] }
const llamaOverflow = { type: "exceed_context_size_error", message: "too big", n_prompt_tokens: 600, n_ctx: 512 }

/** What a server sent; the tag and reason that it is; and any other fields. */
const table: Array<[string, Reply, string, object?]> = [
  ["429", error(429, { message: "Slow down" }), "ProviderRateLimited provider", { status: 429 }],
  [
    "Retry-After in seconds",
    error(429, {}, { "retry-after": "1.5" }),
    "ProviderRateLimited provider",
    { retryAfterMs: 1500 }
  ],
  [
    "retry-after-ms",
    error(429, {}, { "retry-after": "1", "retry-after-ms": "250" }),
    "ProviderRateLimited provider",
    { retryAfterMs: 250 }
  ],
  [
    "Gemini's RetryInfo",
    error(429, {
      status: "RESOURCE_EXHAUSTED",
      message: "You exceeded your current quota",
      details: [{}, { retryDelay: "34s" }]
    }),
    "ProviderRateLimited provider",
    { retryAfterMs: 34_000 }
  ],
  ["429 with insufficient_quota", error(429, { code: "insufficient_quota" }), "QuotaExceeded"],
  [
    "400 about credit",
    error(400, { type: "invalid_request_error", message: "Your credit balance is too low" }),
    "QuotaExceeded"
  ],
  ["402", error(402, "Pay"), "QuotaExceeded"],
  ["401", error(401, {}), "ProviderUnauthorized credentials"],
  ["403", error(403, {}), "ProviderUnauthorized permission"],
  [
    "400 with API_KEY_INVALID",
    error(400, { status: "INVALID_ARGUMENT", details: [{ reason: "API_KEY_INVALID" }] }),
    "ProviderUnauthorized credentials"
  ],
  ["context_length_exceeded", error(400, { code: "context_length_exceeded" }), "ContextOverflow"],
  [
    "prompt is too long",
    error(400, { message: "prompt is too long: 210 tokens > 200 maximum" }),
    "ContextOverflow",
    { limit: 200, requested: 210 }
  ],
  [
    "maximum context length",
    {
      status: 400,
      body: { message: "This model's maximum context length is 200 tokens. However, you requested 210 tokens" }
    },
    "ContextOverflow",
    { limit: 200, requested: 210 }
  ],
  [
    "Gemini's input token count",
    {
      status: 400,
      body: [{ error: { message: "The input token count (210) exceeds the maximum number of tokens allowed (200)." } }]
    },
    "ContextOverflow",
    { limit: 200, requested: 210 }
  ],
  ["llama.cpp's overflow as 400", error(400, llamaOverflow), "ContextOverflow", { limit: 512, requested: 600 }],
  ["llama.cpp's overflow as 500", error(500, llamaOverflow), "ContextOverflow"],
  [
    "404 that names the model",
    error(404, { type: "not_found_error", message: "model: x" }),
    "ModelUnavailable not-found"
  ],
  [
    "Gemini's 404",
    error(404, { message: "models/gemini-x is not found for API version v1beta" }),
    "ModelUnavailable not-found"
  ],
  ["400 that names the model", error(400, { message: "The model `x` does not exist" }), "ModelUnavailable not-found"],
  ["a retired model", error(400, { code: "model_decommissioned" }), "ModelUnavailable sunset"],
  [
    "404 for a wrong path",
    { status: 404, body: "Not Found" },
    "RequestRejected invalid",
    { remedy: expect.stringContaining("base URL") }
  ],
  [
    "400 that only mentions the model",
    error(400, { message: "top_k is not supported with this model" }),
    "RequestRejected invalid"
  ],
  [
    "422 that echoes the prompt",
    { status: 422, body: { message: "Bad role", input: "my credit balance" } },
    "RequestRejected invalid"
  ],
  ["a content filter's status", error(400, { code: "content_filter" }), "RequestRejected content-filter"],
  ["a refused image", error(500, { message: "image input is not supported" }), "RequestRejected unsupported-content"],
  ["a refused schema", error(400, { code: "invalid_json_schema" }), "RequestRejected unsupported-schema"],
  ["408", error(408, {}), "ProviderUnavailable server"],
  [
    "a proxy's 502 page",
    { status: 502, headers: page, body: `<html>${"x".repeat(200_000)}`, end: "stall" },
    "ProviderUnavailable server"
  ],
  [
    "503 with Retry-After",
    error(503, {}, { "retry-after": "2" }),
    "ProviderUnavailable overloaded",
    { retryAfterMs: 2000 }
  ],
  ["529", error(529, {}), "ProviderUnavailable overloaded"],
  [
    "overloaded_error in a stream",
    inStream({ type: "error", error: { type: "overloaded_error" } }),
    "ProviderUnavailable overloaded"
  ],
  ["a status inside a stream", inStream({ error: { code: 429, message: "Upstream" } }), "ProviderRateLimited provider"],
  ["an error after the finish", inStream(finished, { error: { message: "Lost" } }), "ProviderUnavailable server"],
  ["an error as a 200's JSON", error(200, { code: "insufficient_quota" }), "QuotaExceeded"],
  ["a reset before the headers", (response) => void response.destroy(), "ProviderUnavailable reset"],
  ["a reset in the stream", { text: "Hel", fault: "reset" }, "ProviderUnavailable reset"],
  ["a stream with no ending", { text: ["Hel", "lo"], fault: "close" }, "ProviderUnavailable truncated"],
  ["[DONE] with no finish", inStream("[DONE]"), "ProviderUnavailable truncated"],
  [
    "a page as a 200",
    { headers: page, body: "<html>Sign in</html>" },
    "MalformedResponse not-a-stream",
    { body: "<html>Sign in</html>" }
  ],
  ["other JSON as a 200", { body: { ok: true } }, "MalformedResponse not-a-stream"],
  ["an empty 200", { headers: page, body: "" }, "MalformedResponse empty"],
  ["a frame that is not JSON", inStream("{oops"), "MalformedResponse json"],
  ["bytes that are not UTF-8", { body: Buffer.from("data: \xff\n\n", "latin1") }, "MalformedResponse encoding"],
  ["a call with no name", { calls: [{ name: "" }] }, "MalformedResponse shape"]
]

const violating = (quotaId: string) =>
  error(429, { status: "RESOURCE_EXHAUSTED", details: [{ violations: [{ quotaId }] }] })
const tooLarge = (status: number, requested: number) =>
  error(status, {
    code: "rate_limit_exceeded",
    message: `Request too large for m in organization o on tokens per min (TPM): Limit 300, Requested ${requested}.`
  })
const withCodes = (expected: string, reply: (code: string) => Reply, codes: string): typeof table =>
  codes.split(" ").map((code) => [code, reply(code), expected])
const withWords = (expected: string, status: number, ...messages: Array<string>): typeof table =>
  messages.map((message) => [message, error(status, { message }), expected])
const midStream = (code: string) => inStream({ error: { code, message: "No." } })
const final = { retryable: false }

/** Vendors' own codes and wordings. All wires share the translation, so one is enough for these. */
const wordings: typeof table = [
  ...withCodes(
    "QuotaExceeded",
    (code) => error(429, { code }),
    "credit_balance_exhausted organization_usage_limit_exceeded project_spend_limit_exceeded"
  ),
  ...withWords(
    "QuotaExceeded",
    429,
    "This request would exceed your account's monthly spend limit",
    "Your prepayment credits are depleted"
  ),
  ["Gemini's daily quota", violating("GenerateRequestsPerDayPerProjectPerModel"), "QuotaExceeded"],
  ["Gemini's rate", violating("GenerateRequestsPerMinutePerProjectPerModel"), "ProviderRateLimited provider"],
  ...withWords(
    "ContextOverflow",
    400,
    "tokens to keep from the initial prompt is greater than the context length",
    "prompt too long; exceeded max context length by 9 tokens",
    "Please reduce the length of the messages or completion",
    "The input (9 tokens) is longer than the model's context length (8 tokens)",
    "prompt token count of 9 exceeds the limit of 8",
    "context window exceeds limit",
    "Your request exceeded model token limit: 8"
  ),
  ...withWords(
    "RequestRejected unsupported-schema",
    400,
    "The compiled grammar is too large",
    "Schema is too complex for compilation",
    "Schemas contains too many optional parameters (25)",
    "Too many parameters with union types (17)"
  ),
  ...withCodes(
    "RequestRejected unsupported-content",
    midStream,
    "invalid_base64_image image_too_large image_too_small image_parse_error image_file_too_large " +
      "unsupported_image_media_type empty_image_file failed_to_download_image image_file_not_found"
  ),
  ...withCodes("RequestRejected content-filter", midStream, "bio_policy image_content_policy_violation"),
  ...withCodes("RequestRejected invalid", midStream, "data_residency_mismatch"),
  ["a request over a minute's tokens", tooLarge(429, 301), "ProviderRateLimited provider", final],
  ["the same as 413", tooLarge(413, 301), "ProviderRateLimited provider", final],
  ["a request within a minute's tokens", tooLarge(429, 300), "ProviderRateLimited provider"],
  ["x-should-retry: false", error(500, {}, { "x-should-retry": "false" }), "ProviderUnavailable server", final],
  [
    "x-should-retry on a stream that fails later",
    { ...midStream("server_error"), headers: { "x-should-retry": "false" } },
    "ProviderUnavailable server"
  ],
  [
    "a wait in words",
    inStream({ error: { code: "rate_limit_exceeded", message: "Please try again in 1.5s." } }),
    "ProviderRateLimited provider",
    { retryAfterMs: 1500 }
  ]
]

const retryable = /^(ProviderRateLimited|ProviderUnavailable|MalformedResponse empty)/

const check = async (model: string, reply: Reply, expected: string, fields = {}) => {
  const [_tag, reason] = expected.split(" ")
  const server = await modelServer(() => reply)
  const found = await failure(modelAt(server, model, { retries: 1, maxRetryDelay: 1 }))
  expect(found).toMatchObject({ _tag, ...(reason && { reason }), retryable: retryable.test(expected), ...fields })
  expect(JSON.stringify(found).length).toBeLessThan(2000)
  expect(server.requests).toHaveLength(found.retryable && !("retryAfterMs" in fields) ? 2 : 1)
}

describe.each(eachWire)("on the %s wire", (_, model) => {
  it.each(table)("%s has its tag, and is retried only if it may pass", (_, reply, expected, fields) =>
    check(model, reply, expected, fields)
  )
})

it.each(wordings)("%s is understood", (_, reply, expected, fields) => check(wires.chat, reply, expected, fields))

it.each<[keyof typeof wires, string, Array<object>, string]>([
  [
    "responses",
    "a nested error",
    [{ type: "response.failed", response: { error: { code: "rate_limit_exceeded" } } }],
    "ProviderRateLimited"
  ],
  ["responses", "a flat error", [{ type: "error", code: "context_length_exceeded" }], "ContextOverflow"],
  [
    "responses",
    "a refusal",
    [{ type: "response.output_item.done", item: { type: "message", content: [{ refusal: "No." }] } }],
    "RequestRejected content-filter"
  ],
  [
    "chat",
    "a refusal",
    [{ choices: [{ delta: { refusal: "No." }, finish_reason: "stop" }] }],
    "RequestRejected content-filter"
  ],
  ["chat", "a finish of error", [{ choices: [{ finish_reason: "error" }] }], "ProviderUnavailable server"],
  [
    "messages",
    "a schema that was not enforced",
    [{ type: "message_delta", delta: { stop_reason: "schema_enforcement_failed" } }, { type: "message_stop" }],
    "ProviderUnavailable server"
  ],
  ["gemini", "a blocked prompt", [{ promptFeedback: { blockReason: "OTHER" } }], "RequestRejected content-filter"],
  [
    "gemini",
    "a malformed call",
    [{ candidates: [{ finishReason: "MALFORMED_FUNCTION_CALL" }] }],
    "ProviderUnavailable server"
  ]
])("on the %s wire, %s is a typed failure", (wire, _, frames, expected) =>
  check(wires[wire], inStream(...frames), expected)
)

it("a server that is not running is unavailable, with the socket's error as the cause", async () => {
  const server = await startModelServer([])
  await server.close()
  expect(await failure(modelAt(server))).toMatchObject({
    reason: "connect",
    retryable: true,
    cause: { code: "ECONNREFUSED" }
  })
})

it("a failed TLS handshake is unavailable", async () => {
  const { url } = await modelServer([])
  expect(await failure(modelAt({ url: url.replace("http", "https") }))).toMatchObject({
    _tag: "ProviderUnavailable",
    reason: "connect"
  })
})

const megabyte = "x".repeat(2 ** 20)
it.each([
  ["frame", ["data: ", ...Array(33).fill(megabyte)]],
  ["JSON body", ['{"a":"', ...Array(33).fill(megabyte)]],
  ["reply", Array(33).fill(sse({ choices: [{ delta: { content: megabyte } }] }))],
  [
    "number of calls",
    [sse({ choices: [{ delta: { tool_calls: Array.from({ length: 40_000 }, (_, index) => ({ index, id: "a" })) } }] })]
  ]
])("a %s past the limit is refused", async (_, chunks) => {
  expect(await failure(replaying(wires.chat, () => chunks))).toMatchObject({
    _tag: "MalformedResponse",
    reason: "too-large"
  })
})
