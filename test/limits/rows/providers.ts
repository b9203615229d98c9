import { Effect, Fiber, Layer, Redacted } from "effect"
import { Provider, Run } from "surefoot"
import * as Cache from "surefoot/providers/Cache"
import * as Model from "surefoot/providers/Model"
import * as OAuth from "surefoot/providers/OAuth"
import * as RateLimit from "surefoot/providers/RateLimit"
import { Scripted } from "surefoot/testing"
import { fails, gives, limit } from "../Row.js"
import { nested, plain, scripted, serving, text, times } from "../scene.js"

const frame = (delta, more = {}) => `data: ${JSON.stringify({ choices: [{ index: 0, delta, ...more }] })}\n\n`
export const reply = (content = "Done.") =>
  `${frame({ content })}${frame({}, { finish_reason: "stop" })}data: [DONE]\n\n`

const asking = (answer, options = {}) =>
  Effect.flatMap(serving(answer), (url) =>
    Run.prompt(plain, "Go").pipe(
      Effect.provide(Model.layer("compatible/m", { baseUrl: `${url}/v1`, ...options })),
      scripted()
    )
  )

const failing =
  (count, status, headers = {}) =>
  (response) =>
    count-- > 0 ? response.writeHead(status, headers).end("{}") : response.end(reply())

const request = {
  session: "s",
  step: 1,
  instructions: "",
  tools: [],
  messages: [{ role: "user", content: [{ type: "text", text: "Go" }] }]
}
const respond = Effect.flatMap(Provider, (provider) => provider.respond(request, () => Effect.void))

export const providers = {
  title: "Providers",
  about:
    "See [providers](providers.md), [their layers](provider-layers.md) and [OAuth](oauth.md). `progressTimeout` is five times `stallTimeout`.",
  rows: [
    limit(
      "A reply, where each part adds 1,024",
      "32 Mi characters",
      fails("MalformedResponse too-large"),
      (n) => asking((response) => response.end(reply(text(n - 1024))), { retries: 0 }),
      { slow: "both" }
    ),
    limit("A reply's citations", "1,000", gives("The rest are left out, with a `Notice`"), (n) => {
      const annotations = Array.from({ length: n }, (_, index) => ({ url: `https://example.com/${index}` }))
      const answered = asking((response) => response.end(frame({ annotations }) + reply()))
      return Effect.map(answered, ({ citations }) => citations.length < n)
    }),
    limit("Nesting of a frame, or of any other JSON text", "512 levels", fails("MalformedResponse json"), (n) =>
      asking((response) => response.end(`data: ${JSON.stringify(nested(n))}\n\n${reply()}`), { retries: 0 })
    ),
    limit("An error's body", "64 Ki characters", gives("The rest is not waited for"), (n) =>
      asking((response) => response.writeHead(400).write(text(n)), { retries: 0 }).pipe(
        Effect.flip,
        Effect.timeoutOption(n > 2 ** 16 ? 20_000 : 200),
        Effect.map((error) => error.value?._tag === "RequestRejected")
      )
    ),
    limit(
      "Retries of a request",
      "3",
      fails("ProviderUnavailable server", undefined, "or whatever the last try met"),
      (n) => asking(failing(n, 500), { maxRetryDelay: 1 }),
      { option: "retries" }
    ),
    limit(
      "A wait that the server asks for",
      "60 seconds",
      fails("ProviderRateLimited provider", undefined, "`retryAfterMs` has the wait"),
      (n, options) => asking(failing(1, 429, { "retry-after-ms": `${n}` }), options),
      { option: "maxRetryDelay", lowered: 20 }
    ),
    limit(
      "Silence in a reply",
      "2 minutes",
      fails("ProviderUnavailable stalled", undefined, "it is retried"),
      (_, options) => asking((response) => response.write(frame({ content: "a" })), { retries: 0, ...options }),
      {
        option: "stallTimeout",
        lowered: 50,
        endless: true
      }
    ),
    limit(
      "Silence but for keep-alives",
      "10 minutes",
      fails("ProviderUnavailable stalled", /only keep-alives/, "it is retried"),
      (_, options) =>
        asking(
          (response) => {
            const timer = setInterval(() => response.write(": ping\n\n"), 10)
            response.on("close", () => clearInterval(timer))
          },
          { retries: 0, ...options }
        ),
      { option: "progressTimeout", lowered: 50, endless: true }
    ),
    limit(
      "Requests that wait in a `RateLimit`",
      "1,000",
      fails("ProviderRateLimited queue-full"),
      function* (n, options) {
        const open = yield* Effect.makeLatch()
        const model = Scripted.make(() => open.whenOpen(Effect.succeed("Done.")))
        const services = yield* Layer.build(
          (yield* RateLimit.make({ concurrency: 1, ...options })).wrap(model.providerLayer)
        )
        const fibers = yield* Effect.all(times(n + 1, () => Effect.forkScoped(Effect.provide(respond, services))))
        yield* Effect.zipRight(Effect.sleep(50), open.open)
        yield* Effect.all(yield* Effect.forEach(fibers, Fiber.await))
      },
      { option: "queue", lowered: 10 }
    ),
    limit(
      "A reply that a `Cache` keeps, as JSON",
      "1 Mi characters",
      gives("It is logged, and not kept"),
      function* (n) {
        const envelope = JSON.stringify({ content: [{ type: "text", text: "" }], finish: "stop" }).length
        const model = Scripted.make(() => text(n - envelope))
        const cache = Cache.layer({
          capacity: 1,
          ttl: "1 hour",
          apiKey: Redacted.make("key"),
          provider: () => model.providerLayer
        })
        yield* Effect.provide(Effect.zip(respond, respond), cache)
        return model.requests.length === 2
      }
    ),
    limit("An OAuth token endpoint's reply", "1 MiB", fails("ProviderUnauthorized oauth", /too much/), (n) =>
      refreshing((response) => response.end(JSON.stringify({ access_token: "new", token_type: "Bearer" }).padEnd(n)))
    ),
    limit(
      "An OAuth exchange's time",
      "30 seconds",
      fails("ProviderUnauthorized oauth", /in time/),
      () => refreshing(() => {}),
      { option: "timeout", wait: true }
    )
  ]
}

const refreshing = (answer) =>
  Effect.gen(function* () {
    const url = yield* serving(answer)
    const tokens = {
      accessToken: Redacted.make("old"),
      refreshToken: Redacted.make("refresh"),
      refreshAt: 0,
      expiresAt: 0
    }
    const storage = { load: Effect.succeed(tokens), save: () => Effect.void }
    yield* (yield* OAuth.make({ clientId: "c", authorizationUrl: url, tokenUrl: url, storage })).token
  })
