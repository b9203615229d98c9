import { describe, expect, it } from "@effect/vitest"
import { Effect, Fiber, Logger, Redacted, Schema, TestClock } from "effect"
import { createHash } from "node:crypto"
import { once } from "node:events"
import { createServer } from "node:http"
import type { AddressInfo } from "node:net"
import { inspect } from "node:util"
import * as Model from "surefoot/providers/Model"
import * as OAuth from "surefoot/providers/OAuth"
import { scopedModelServer } from "../support/ModelServer.js"
import { ask } from "./asking.js"

type Answer = [status: number, body: unknown, headers?: Record<string, string>]

/** An authorization server that checks PKCE, and whose codes and refresh tokens work once. */
const authorizationServer = (override: (form: URLSearchParams) => Answer | void | Promise<Answer | void> = () => {}) =>
  Effect.gen(function* () {
    const grants: Array<Record<string, string | undefined>> = []
    const codes = new Map<string, URLSearchParams>()
    let issued = 0
    const decide = (form: URLSearchParams): Answer => {
      const begun = codes.get(form.get("code")!)
      codes.delete(form.get("code")!)
      const challenge = createHash("sha256")
        .update(form.get("code_verifier") ?? "")
        .digest("base64url")
      const valid = begun
        ? begun.get("code_challenge") === challenge && begun.get("redirect_uri") === form.get("redirect_uri")
        : form.get("refresh_token") === `planted-refresh-${issued}`
      if (!valid) return [400, { error: "invalid_grant" }]
      return [200, { access_token: `access-${++issued}`, refresh_token: `planted-refresh-${issued}`, expires_in: 3600 }]
    }
    const server = createServer(async (request, response) => {
      const { pathname, searchParams } = new URL(request.url!, "http://127.0.0.1")
      if (pathname === "/authorize") {
        codes.set("planted-code", searchParams)
        const location = `${searchParams.get("redirect_uri")}?code=planted-code&state=${searchParams.get("state")}`
        return response.writeHead(302, { location }).end()
      }
      const form = new URLSearchParams(Buffer.concat(await request.toArray()).toString())
      grants.push({ ...Object.fromEntries(form), authorization: request.headers.authorization })
      const [status, body, headers] = (await override(form)) ?? decide(form)
      response.writeHead(status, headers).end(JSON.stringify(body))
    }).listen(0, "127.0.0.1")
    yield* Effect.addFinalizer(() => Effect.sync(() => server.close().closeAllConnections()))
    yield* Effect.promise(() => once(server, "listening"))
    const origin = `http://127.0.0.1:${(server.address() as AddressInfo).port}`
    const client = { clientId: "app", authorizationUrl: `${origin}/authorize?tenant=a`, tokenUrl: `${origin}/token` }
    return { grants, client }
  })

const expired = {
  accessToken: Redacted.make("access-0"),
  refreshToken: Redacted.make("planted-refresh-0"),
  refreshAt: 0
}
const seeded = { load: Effect.succeed(expired), save: () => Effect.void }
const browse = (url: string) => Effect.promise(() => fetch(url))
const tokenOf = (oauth: OAuth.OAuth) => Effect.map(oauth.token, Redacted.value)

/** A storage of JSON text, as a file or a keychain would be. */
const textStorage = (initial?: OAuth.Tokens): OAuth.Storage => {
  const json = Schema.parseJson(OAuth.Tokens)
  let text = initial && Schema.encodeSync(json)(initial)
  return {
    load: Effect.sync(() => (text ? Schema.decodeSync(json)(text) : undefined)),
    save: (tokens) => Effect.sync(() => void (text = Schema.encodeSync(json)(tokens)))
  }
}

describe("OAuth", () => {
  it.scoped("a token that is revoked early is refreshed once, and it can be dropped", () =>
    Effect.gen(function* () {
      const { client, grants } = yield* authorizationServer()
      const oauth = yield* OAuth.make({ ...client, storage: textStorage({ ...expired, refreshAt: 1e15 }) })
      const revoked = { status: 401, body: { error: { message: "Revoked" } } }
      const server = yield* scopedModelServer([revoked, "Hello", revoked, revoked])
      const asking = Effect.provide(ask(), Model.layer("compatible/test", { baseUrl: server.url, apiKey: oauth.token }))
      expect([(yield* asking).text, grants.length, yield* tokenOf(oauth)]).toEqual(["Hello", 1, "access-1"])
      expect([(yield* Effect.flip(asking))._tag, grants.length, server.requests.length]).toEqual([
        "ProviderUnauthorized",
        2,
        4
      ])
      yield* oauth.invalidate
      expect(yield* tokenOf(oauth)).toBe("access-3")
      yield* oauth.signOut
      expect((yield* Effect.flip(oauth.token)).message).toBe("Nobody is signed in.")
    })
  )

  it.scoped("a browser signs in with PKCE, a stray request does not end the wait, and the port is closed after", () =>
    Effect.gen(function* () {
      const { client } = yield* authorizationServer()
      const storage = textStorage()
      const oauth = yield* OAuth.make({ ...client, scopes: ["a", "b"], parameters: { state: "mine" }, storage })
      expect(yield* Effect.flip(oauth.token)).toMatchObject({ _tag: "ProviderUnauthorized", reason: "oauth" })
      let redirect = ""
      yield* oauth.signIn((url) =>
        Effect.gen(function* () {
          const query = Object.fromEntries(new URL(url).searchParams)
          expect(query).toMatchObject({ tenant: "a", scope: "a b", code_challenge_method: "S256" })
          redirect = query.redirect_uri!
          expect((yield* browse(`${redirect}?code=other&state=mine`)).status).toBe(404)
          expect((yield* browse(url)).status).toBe(200)
        })
      )
      expect(yield* tokenOf(oauth)).toBe("access-1")
      expect(yield* tokenOf(yield* OAuth.make({ ...client, storage }))).toBe("access-1")
      expect(yield* Effect.isFailure(Effect.tryPromise(() => fetch(redirect)))).toBe(true)
    })
  )

  it.scoped("a redirect that the user handles completes only its own sign-in", () =>
    Effect.gen(function* () {
      const { client, grants } = yield* authorizationServer()
      const oauth = yield* OAuth.make({ ...client, redirectUri: "myapp://back" })
      const [mine, other] = [yield* oauth.authorize, yield* oauth.authorize]
      const callback = (yield* Effect.promise(() => fetch(mine.url, { redirect: "manual" }))).headers.get("location")!
      expect((yield* Effect.flip(other.complete(callback))).message).toContain("does not belong")
      const denied = callback.replace("code=planted-code", "error=access_denied")
      expect((yield* Effect.flip(mine.complete(denied))).message).toContain("access_denied")
      expect(grants).toEqual([])
      yield* mine.complete(`${callback}\n`)
      expect(yield* tokenOf(oauth)).toBe("access-1")
      expect(yield* Effect.flip(oauth.signIn(browse))).toMatchObject({ _tag: "InvalidConfig", field: "redirectUri" })
    })
  )

  it.scoped("ten runs that find the token expired cause one refresh, each time that it expires", () =>
    Effect.gen(function* () {
      const { client, grants } = yield* authorizationServer()
      const model = yield* scopedModelServer(({ headers }) => headers.authorization!)
      const oauth = yield* OAuth.make({ ...client, storage: seeded })
      const tenRuns = Effect.replicateEffect(ask(), 10, { concurrency: 10 }).pipe(
        Effect.map((replies) => [[...new Set(replies.map(({ text }) => text))], grants.length]),
        Effect.provide(Model.layer("compatible/test", { baseUrl: model.url, apiKey: oauth.token }))
      )
      expect(yield* tenRuns).toEqual([["Bearer access-1"], 1])
      yield* TestClock.adjust("58 minutes")
      expect(yield* tenRuns).toEqual([["Bearer access-1"], 1])
      yield* TestClock.adjust("1 minute")
      expect(yield* tenRuns).toEqual([["Bearer access-2"], 2])
    })
  )

  it.scoped("one failed refresh fails all ten, and the next run tries again", () =>
    Effect.gen(function* () {
      const answers: Array<Answer> = [[503, "down"]]
      const { client, grants } = yield* authorizationServer(() => answers.shift())
      const oauth = yield* OAuth.make({ ...client, storage: seeded })
      const errors = yield* Effect.replicateEffect(Effect.flip(oauth.token), 10, { concurrency: 10 })
      expect([...new Set(errors)]).toMatchObject([{ reason: "oauth", status: 503, retryable: true }])
      expect([yield* tokenOf(oauth), grants.length]).toEqual(["access-1", 2])
    })
  )

  it.scoped("a refresh outlives the run that began it, so a rotated token is not lost", () =>
    Effect.gen(function* () {
      const [arrived, proceed] = [yield* Effect.makeLatch(), yield* Effect.makeLatch()]
      const { client, grants } = yield* authorizationServer(() =>
        Effect.runPromise(Effect.zipRight(arrived.open, proceed.await))
      )
      const oauth = yield* OAuth.make({ ...client, storage: seeded })
      const first = yield* Effect.fork(oauth.token)
      yield* arrived.await
      yield* Fiber.interrupt(first)
      yield* proceed.open
      expect([yield* tokenOf(oauth), grants.length]).toEqual(["access-1", 1])
    })
  )

  it.scoped("a refresh that another process made is picked up from the storage", () =>
    Effect.gen(function* () {
      const { client, grants } = yield* authorizationServer()
      const options = { ...client, storage: textStorage(expired) }
      const both = Effect.forEach([yield* OAuth.make(options), yield* OAuth.make(options)], tokenOf)
      expect(yield* both).toEqual(["access-1", "access-1"])
      yield* TestClock.adjust("1 hour")
      expect([yield* both, grants.length]).toEqual([["access-2", "access-2"], 2])
    })
  )

  it.scoped("a failed save is logged, and a refresh token that is not replaced is kept", () =>
    Effect.gen(function* () {
      const logs: Array<string> = []
      const { client, grants } = yield* authorizationServer(() => [200, { access_token: "new", expires_in: "60" }])
      const oauth = yield* OAuth.make({ ...client, storage: { ...seeded, save: () => Effect.die("disk") } })
      yield* Effect.all([oauth.token, TestClock.adjust("30 seconds"), oauth.token]).pipe(
        Effect.provide(
          Logger.replace(
            Logger.defaultLogger,
            Logger.make(({ message }) => logs.push(String(message)))
          )
        )
      )
      expect(grants.map((grant) => grant.refresh_token)).toEqual(["planted-refresh-0", "planted-refresh-0"])
      expect(logs).toEqual(Array(2).fill("OAuth tokens were not saved"))
    })
  )

  it.scoped("a client's secret goes in a header or in the body", () =>
    Effect.gen(function* () {
      const { client, grants } = yield* authorizationServer(() => [200, { access_token: "new" }])
      for (const clientAuthentication of [undefined, "body"] as const) {
        yield* tokenOf(
          yield* OAuth.make({ ...client, storage: seeded, clientSecret: Redacted.make("a:b\n"), clientAuthentication })
        )
      }
      expect(grants.map(({ authorization, client_secret }) => [authorization, client_secret])).toEqual([
        [`Basic ${btoa("app:a%3Ab")}`, undefined],
        [undefined, "a:b"]
      ])
    })
  )

  it.scoped.each<[string, Answer]>([
    ["invalid_grant", [400, { error: "invalid_grant", error_description: "planted-refresh-0 of planted-secret" }]],
    ["no access token", [200, { refresh_token: "planted-refresh-1" }]],
    ["answered 307", [307, "", { location: "/elsewhere" }]],
    ["too much", [200, "x".repeat(2 ** 21)]]
  ])("an exchange that fails with %s says so, once, and quotes no secret", ([words, answer]) =>
    Effect.gen(function* () {
      const { client, grants } = yield* authorizationServer(() => answer)
      const oauth = yield* OAuth.make({ ...client, storage: seeded, clientSecret: Redacted.make("planted-secret") })
      const error = yield* Effect.flip(oauth.token)
      expect(error).toMatchObject({
        _tag: "ProviderUnauthorized",
        reason: "oauth",
        message: expect.stringContaining(words)
      })
      expect(inspect({ ...error, message: error.message }, { depth: 9 })).not.toContain("planted")
      expect(grants).toHaveLength(1)
    })
  )

  it.scoped("a token endpoint that never answers times out", () =>
    Effect.gen(function* () {
      const arrived = yield* Effect.makeLatch()
      const { client } = yield* authorizationServer(() => new Promise(() => arrived.unsafeOpen()))
      const waiting = yield* Effect.fork(Effect.flip((yield* OAuth.make({ ...client, storage: seeded })).token))
      yield* arrived.await
      yield* TestClock.adjust("30 seconds")
      expect(yield* Fiber.join(waiting)).toMatchObject({ reason: "oauth", retryable: true })
    })
  )

  it.scoped.each([
    ["clientId", " "],
    ["tokenUrl", "http://login.invalid/token"],
    ["authorizationUrl", "nowhere"],
    ["redirectUri", "nowhere"],
    ["timeout", 0]
  ] as const)("a wrong %s is InvalidConfig", ([field, value]) =>
    Effect.gen(function* () {
      const { client } = yield* authorizationServer()
      expect(yield* Effect.flip(OAuth.make({ ...client, [field]: value }))).toMatchObject({
        _tag: "InvalidConfig",
        field
      })
    })
  )
})
