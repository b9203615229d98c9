import {
  ContextOverflow,
  MalformedResponse,
  ModelUnavailable,
  type ProviderError,
  ProviderRateLimited,
  ProviderUnauthorized,
  ProviderUnavailable,
  QuotaExceeded,
  RequestRejected
} from "../../domain/Errors.js"
import { isJsonArray, isJsonObject, type Json, type JsonObject } from "../../domain/Json.js"
import { excerpt, messageOf } from "../../domain/Text.js"
import { arrayAt, countAt, jsonIn, objectAt, stringAt } from "./Fields.js"
import type { ResponseHeaders } from "./Transport.js"

/** Who was asked, and what an error about it must not quote. */
export interface Party {
  readonly provider: string
  readonly id: string
  readonly origin: string
  readonly secrets: ReadonlyArray<string>
}

/** Secrets go first, since a cut could leave half of one. */
export const quote = ({ secrets }: Pick<Party, "secrets">, text: string, length?: number): string =>
  excerpt(
    secrets
      .flatMap((secret) => {
        const escaped = JSON.stringify(secret).slice(1, -1)
        return [secret, escaped, escaped.replaceAll("/", "\\/"), encodeURIComponent(secret)]
      })
      .sort((a, b) => b.length - a.length)
      .reduce((rest, secret) => rest.replaceAll(secret, "<redacted>"), text),
    length
  )

export const unavailable = (party: Party, reason: ProviderUnavailable["reason"], what: string): ProviderUnavailable =>
  new ProviderUnavailable({ reason, message: `${party.provider} at ${party.origin} ${what}.` })

export const malformed = (
  party: Party,
  reason: MalformedResponse["reason"],
  what: string,
  body?: string
): ProviderError =>
  new MalformedResponse({
    reason,
    message: `${party.provider} at ${party.origin} ${what}.`,
    ...(body && { body: quote(party, body) })
  })

/** A failure of the network. The cause is a copy, because an HTTP client's own error holds the request's headers. */
export const broken = (party: Party, failure: unknown, answered: boolean): ProviderUnavailable => {
  const code = failure instanceof Error && "code" in failure ? String(failure.code) : undefined
  const said = quote(party, failure instanceof Error && failure.message === "" && code ? code : messageOf(failure))
  const reset = answered || /^(ECONNRESET|EPIPE|UND_ERR_SOCKET)$/.test(code ?? "")
  return new ProviderUnavailable({
    reason: reset ? "reset" : "connect",
    message: `${party.provider} at ${party.origin} ${reset ? "broke the connection" : "could not be reached"}: ${said}.`,
    cause: Object.assign(new Error(said), { name: failure instanceof Error ? failure.name : "Error", code })
  })
}

/** What a server said in place of a reply. An error inside a stream has no status of its own. */
export interface Refusal {
  readonly status: number | undefined
  readonly headers: ResponseHeaders
  readonly body: string
  readonly now: number
}

const errorIn = (json: Json | undefined): JsonObject => {
  const outer = objectAt(isJsonArray(json) ? json[0] : json)
  if (isJsonObject(outer.error)) return errorIn(outer.error)
  return typeof outer.error === "string" ? { message: outer.error, ...outer } : outer
}

const retryAfter = ({ headers, now }: Refusal, error: JsonObject): number | undefined => {
  const header = String(headers["retry-after"] ?? "")
  // Inside a stream there are no headers to carry the wait.
  const [, amount, unit] = /try again in ([\d.]+)(ms|s)\b/.exec(stringAt(error.message)) ?? []
  return [
    parseFloat(String(headers["retry-after-ms"])),
    /^[\d.]+$/.test(header)
      ? Number(header) * 1000
      : /[a-z]/i.test(header)
        ? Math.max(0, Date.parse(header) - now)
        : NaN,
    ...arrayAt(error.details).map((detail) => parseFloat(stringAt(objectAt(detail).retryDelay)) * 1000),
    Number(amount) * (unit === "s" ? 1000 : 1)
  ]
    .map(Math.ceil)
    .find((millis) => millis >= 0 && millis < Infinity)
}

const tokenCounts = [
  /(?<requested>\d+) tokens > (?<limit>\d+)/,
  /maximum context length is (?<limit>\d+)(?:.{0,80}?(?:resulted in|requested|has)\D{1,12}(?<requested>\d+))?/,
  /keep the first (?<requested>\d+) tokens.{0,120}context length of only (?<limit>\d+)/,
  /token count \(?(?<requested>\d+)\)? exceeds\D{1,60}(?<limit>\d+)/
]

const overflowIn = (words: string, error: JsonObject): { limit?: number; requested?: number } => {
  const found = tokenCounts.map((pattern) => pattern.exec(words)?.groups).find(Boolean)
  const limit = countAt(error.n_ctx) || Number(found?.limit)
  const requested = countAt(error.n_prompt_tokens) || Number(found?.requested)
  return { ...(limit > 0 && { limit }), ...(requested > 0 && { requested }) }
}

const anyOf = (...patterns: ReadonlyArray<RegExp>): RegExp =>
  new RegExp(patterns.map(({ source }) => source).join("|"), "i")

const says = {
  quota: anyOf(
    /insufficient[_ ](quota|balance|credits)|credit[_ ]balance|credits are depleted/,
    /billing_(error|hard_limit|not_active)|api usage limits|usage_limit_exceeded|spend(ing)?[_ ](limit|cap)/,
    // The id of a quota of Gemini's. Its `retryDelay` is in seconds, though the quota returns only the next day.
    /\bGenerate\w+PerDay/
  ),
  overflow: anyOf(
    /context_length_exceeded|exceed_context_size|(prompt|input) (is )?too long|maximum (context|prompt) length/,
    /(input|prompt) token count.{0,40} exceeds|context size has been exceeded|context window exceeds limit/,
    /(exceeds?|greater than|longer than) (the )?(available |model's )?context (window|size|limit|length)/,
    /reduce the length of the messages|exceeded model token limit|input \(\d+ tokens\) is too large/,
    /context length of only|too_many_prompt_tokens|input tokens exceeded|total number of tokens in the prompt/,
    /too many tokens: size limit|tokens to keep from the initial prompt is greater/
  ),
  filter: anyOf(
    /content_filter|(content|bio)_policy|content management policy/,
    /requires moderation|invalid_prompt.{0,80}flagged/
  ),
  badKey:
    /API_KEY_INVALID|invalid_api_key|authentication_error|UNAUTHENTICATED|Incorrect API key|security token .{0,30}is (invalid|expired)/,
  forbidden: /permission_error|PERMISSION_DENIED/,
  retired: /model_decommissioned|\bmodel\b.{0,120}(has been (deprecated|decommissioned|retired)|no longer available)/i,
  noModel:
    /model_not_found|DeploymentNotFound|model identifier is invalid|\b(unknown|invalid|no such) model\b|not a valid model|\bmodels?\b\S*( \S+){0,2} (is |was |does )?not (found|exist)/i,
  rate: /rate_limit|throttlingException|RESOURCE_EXHAUSTED|too_many_requests/,
  /** The model's own slip, which another attempt usually avoids. */
  slip: /tool_use_failed|output_parse_failed/,
  serverFlag: /requires (the )?--[a-z][\w-]+/,
  overloaded: /overloaded|\bUNAVAILABLE\b/,
  invalid:
    /invalid_request|validationException|invalid_prompt|INVALID_ARGUMENT|request_too_large|data_residency_mismatch/,
  schema: /invalid_json_schema|invalid_function_parameters|invalid schema|schema conversion failed|input_schema/i,
  grammar:
    /compiled grammar is too large|schema is too complex|too many (optional parameters|parameters with union types)/i,
  content: anyOf(
    /(invalid|invalid_base64|empty|unsupported|failed_to_download)_image|\bimage_(too_|parse_error|file_)/,
    /unsupported (image|mime|file)|(image|audio) input is not supported|not support (image|vision)/,
    /image exceeds|could not process image|image\.source\.base64|image dimensions? exceed|support image input/,
    /unable to process input image|image: unknown format|missing data required for image input|invalid image/,
    /(n't|not) support the (image|video|document)|unknown variant `(image_url|file)`|pdf specified (was|is)/
  )
}

/** No wait helps a request that is larger than all the tokens that the account may use in a minute. */
const neverFits = (words: string): boolean => {
  const [, limit, requested] = /Request too large for .{0,200}?Limit (\d+), Requested (\d+)/.exec(words) ?? []
  return Number(requested) > Number(limit)
}

/** The one translation from what a server refused with to our errors. */
export const refused = (party: Party, refusal: Refusal): ProviderError => {
  const json = jsonIn(refusal.body)
  const error = errorIn(json)
  const own = stringAt(error.message) || stringAt(error.detail) || refusal.body.trim()
  // OpenRouter says only "Provider returned error", and has the cause beside that.
  const { raw } = objectAt(error.metadata)
  const cause = stringAt(errorIn(typeof raw === "string" ? jsonIn(raw) : raw).message) || stringAt(raw)
  const said = cause === "" ? own : `${own}: ${cause}`
  // Only the error's own fields are searched, since some servers echo the prompt beside them.
  const details = arrayAt(error.details).map(objectAt)
  const words = [error.code, error.type, error.status, said, raw]
    .concat(details.map(({ reason }) => reason))
    .concat(details.flatMap(({ violations }) => arrayAt(violations).map((one) => objectAt(one).quotaId)))
    .map((field) => stringAt(field).slice(0, 2000))
    .join(" ")
  const code = Number(stringAt(error.code) || countAt(error.code))
  const status = refusal.status ?? (code >= 400 && code < 600 ? code : 0)
  const lead = `${party.provider} ${refusal.status ? `answered ${status}` : "ended its reply with an error"}`
  const fields = {
    message: said === "" ? `${lead}.` : `${lead}: ${quote(party, said, 300)}`,
    body: quote(party, refusal.body),
    ...(status > 0 && { status })
  }
  const retryAfterMs = retryAfter(refusal, error)
  // OpenAI's and Anthropic's own clients obey this header. On a stream's 200, it says nothing of a later error.
  const final = (refusal.status ?? 0) >= 400 && refusal.headers["x-should-retry"] === "false"
  const later = { ...fields, ...(retryAfterMs !== undefined && { retryAfterMs }), ...(final && { retryable: false }) }

  if (status >= 300 && status < 400) {
    const to = quote(party, String(refusal.headers.location ?? "nowhere"), 200)
    const remedy = "Set the base URL to the server's final address: credentials never follow a redirect."
    return new RequestRejected({ ...fields, reason: "invalid", message: `${lead}, a redirect to ${to}.`, remedy })
  }
  // The body decides before the status does: a spent quota comes as 429, a bad key as 400 and an overflow as 500.
  if (says.quota.test(words)) return new QuotaExceeded(fields)
  if (says.overflow.test(words)) return new ContextOverflow({ ...fields, ...overflowIn(words, error) })
  if (says.filter.test(words)) return new RequestRejected({ ...fields, reason: "content-filter" })
  if (says.content.test(words)) return new RequestRejected({ ...fields, reason: "unsupported-content" })
  if (says.retired.test(words)) return new ModelUnavailable({ ...fields, reason: "sunset" })
  if (
    says.noModel.test(words) ||
    (status === 404 &&
      (/\bmodel\b/i.test(words) || said.split(/[\s"'`]+/).some((word) => word.replace(/\.$/, "") === party.id)))
  ) {
    return new ModelUnavailable({ ...fields, reason: "not-found" })
  }
  if (status === 402) return new QuotaExceeded(fields)
  if (status === 401 || says.badKey.test(words)) return new ProviderUnauthorized({ ...fields, reason: "credentials" })
  if (status === 403 || says.forbidden.test(words)) return new ProviderUnauthorized({ ...fields, reason: "permission" })
  if (says.overloaded.test(words)) return new ProviderUnavailable({ ...later, reason: "overloaded" })
  if (says.slip.test(words)) return new ProviderUnavailable({ ...later, reason: "server" })
  if (says.serverFlag.test(words)) {
    return new RequestRejected({
      ...fields,
      reason: "invalid",
      remedy: "Start the server with the flag that it names."
    })
  }
  if (neverFits(words)) {
    const remedy = "Shorten the input or lower maxOutputTokens, or have the provider raise the limit."
    return new ProviderRateLimited({ ...fields, reason: "provider", retryable: false, remedy })
  }
  if (status === 429 || says.rate.test(words)) return new ProviderRateLimited({ ...later, reason: "provider" })
  if (status === 503 || status === 529) return new ProviderUnavailable({ ...later, reason: "overloaded" })
  if (says.grammar.test(words)) {
    const remedy = 'Simplify the output schema, or set the model\'s nativeOutput to "never".'
    return new RequestRejected({ ...fields, reason: "unsupported-schema", remedy })
  }
  if (says.schema.test(words)) return new RequestRejected({ ...fields, reason: "unsupported-schema" })
  if (status === 408 || status >= 500 || (status === 0 && !says.invalid.test(words))) {
    return new ProviderUnavailable({ ...later, reason: "server" })
  }
  const remedy = status === 404 ? "Check the base URL, which includes the version (as in /v1)." : undefined
  return new RequestRejected({ ...fields, reason: "invalid", remedy })
}

/** What the socket itself said, from under the wrappers of a client or a library. */
export const rootOf = (failure: unknown): unknown =>
  failure instanceof Error && failure.cause instanceof Error ? rootOf(failure.cause) : failure
