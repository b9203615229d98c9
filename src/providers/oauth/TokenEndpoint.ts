import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import * as Redacted from "effect/Redacted"
import * as Schema from "effect/Schema"
import { type InvalidConfig, ProviderUnauthorized } from "../../domain/Errors.js"
import { messageOf } from "../../domain/Text.js"
import { quote } from "../wire/Failure.js"
import { countAt, jsonIn, objectAt, stringAt } from "../wire/Fields.js"
import * as NodeTransport from "../wire/NodeTransport.js"
import { Transport, type TransportService } from "../wire/Transport.js"
import { sendAndRead } from "../wire/WholeResponse.js"

/** What a sign-in gives. `Schema.encode` turns it into JSON with the secrets in the clear, for a place that may hold them. */
export const Tokens = Schema.Struct({
  accessToken: Schema.Redacted(Schema.String),
  refreshToken: Schema.optional(Schema.Redacted(Schema.String)),
  /** When the access token is next replaced, in milliseconds since the epoch. Without it, that is never. */
  refreshAt: Schema.optional(Schema.Finite)
})
export type Tokens = typeof Tokens.Type

export const oauthFailed = (message: string, rest: { status?: number; retryable?: boolean; cause?: unknown } = {}) =>
  new ProviderUnauthorized({
    reason: "oauth",
    message,
    ...(rest.retryable && { remedy: "Try again when the authorization server answers." }),
    ...rest
  })

const maxResponseBytes = 2 ** 20

const post = (
  transport: TransportService,
  url: URL,
  headers: Readonly<Record<string, string>>,
  form: URLSearchParams
) =>
  sendAndRead(
    transport,
    { url, headers, body: Buffer.from(form.toString()) },
    { maxBytes: maxResponseBytes, onTooLarge: () => "it sent too much", onBroken: messageOf }
  )

export interface Client {
  readonly url: URL
  readonly id: string
  readonly secret: Redacted.Redacted | undefined
  readonly basic: boolean
  readonly timeoutMillis: number
}

/** Trades a grant for tokens. Its `Redacted` fields are blotted out of whatever the server says. */
export type Exchange = (
  grant: Readonly<Record<string, string | Redacted.Redacted>>
) => Effect.Effect<Tokens, ProviderUnauthorized>

export const tokenEndpoint = (client: Client): Effect.Effect<Exchange, InvalidConfig> =>
  Effect.gen(function* () {
    const given = yield* Effect.serviceOption(Transport)
    const transport = Option.isSome(given) ? given.value : yield* NodeTransport.make(client.url)
    const secret = client.secret && Redacted.value(client.secret).trim()
    const basic = secret && client.basic ? btoa(`${encodeURIComponent(client.id)}:${encodeURIComponent(secret)}`) : ""
    const headers = {
      "content-type": "application/x-www-form-urlencoded",
      accept: "application/json",
      ...(basic !== "" && { authorization: `Basic ${basic}` })
    }
    const where = `The token endpoint at ${client.url.origin}`

    return (grant) =>
      Effect.gen(function* () {
        const form = new URLSearchParams({ client_id: client.id, ...(secret && !basic && { client_secret: secret }) })
        const secrets = [secret ?? "", basic]
        for (const [name, value] of Object.entries(grant)) {
          form.set(name, Redacted.isRedacted(value) ? Redacted.value(value) : value)
          if (Redacted.isRedacted(value)) secrets.push(Redacted.value(value))
        }
        const quoted = (text: string) => quote({ secrets: secrets.filter(Boolean) }, text, 300)
        const askedAt = yield* Clock.currentTimeMillis
        const { status, body: text } = yield* post(transport, client.url, headers, form).pipe(
          Effect.timeoutFail({ duration: client.timeoutMillis, onTimeout: () => "it did not answer in time" }),
          Effect.mapError((why) => oauthFailed(`${where} failed: ${quoted(why)}.`, { retryable: true }))
        )
        // The body may hold tokens, so no error quotes more than its two fields that explain a refusal.
        const body = objectAt(jsonIn(text))
        const [accessToken, refreshToken] = [stringAt(body.access_token), stringAt(body.refresh_token)]
        if (status >= 300 || accessToken === "") {
          const said = [body.error, body.error_description].map(stringAt).filter(Boolean).join(": ")
          return yield* oauthFailed(`${where} answered ${status}: ${quoted(said) || "it gave no access token"}`, {
            status,
            retryable: status === 429 || status >= 500
          })
        }
        const life = countAt(Number(body.expires_in ?? 3600)) * 1000
        return {
          accessToken: Redacted.make(accessToken),
          ...(refreshToken !== "" && { refreshToken: Redacted.make(refreshToken) }),
          // Early, so that a token does not expire on its way to the model.
          ...((refreshToken !== "" || body.expires_in !== undefined || "refresh_token" in grant) && {
            refreshAt: askedAt + life - Math.min(60_000, life / 2)
          })
        }
      })
  })
