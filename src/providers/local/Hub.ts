import * as Config from "effect/Config"
import * as Effect from "effect/Effect"
import * as Redacted from "effect/Redacted"
import type { RequestInit, Response } from "undici"
import { type InvalidConfig, ModelUnavailable, type ProviderError, ProviderUnauthorized } from "../../domain/Errors.js"
import { durationSetting, invalidSetting } from "../../domain/Settings.js"
import { broken, type Party, unavailable } from "../wire/Failure.js"
import { jsonIn, objectAt, stringAt } from "../wire/Fields.js"
import { makeDispatchers, orHttpProxy } from "../wire/Proxy.js"
import type { DownloadOptions } from "./Options.js"

/** A model in a repository: one file at a revision, or whichever file the hub gives for a tag. */
export interface Remote {
  readonly repository: string
  readonly file: string | undefined
  readonly revision: string
  readonly tag: string
}

export const remoteIn = (model: string): Remote | undefined => {
  const found = /^hf:(\w[\w.-]*\/\w[\w.-]*)(?:\/([^#]+\.gguf)(?:#(.+))?|:([\w.-]+))?$/i.exec(model)
  const [, repository, file, revision = "main", tag = "latest"] = found ?? []
  return repository === undefined || file?.split("/").includes("..") ? undefined : { repository, file, revision, tag }
}

export interface Hub {
  readonly url: string
  readonly headers: Readonly<Record<string, string>>
  readonly party: Party
  readonly stallMillis: number
  readonly fetch: (url: string, init: RequestInit) => Promise<Response>
}

export const variable = (name: string): Effect.Effect<string | undefined> =>
  Effect.orElseSucceed(Config.nonEmptyString(name), () => undefined)

/** Node's own `fetch` knows no proxy. A file may lie at another origin than its hub, so each request chooses. */
const proxiedFetch: Effect.Effect<Hub["fetch"], InvalidConfig> = Effect.gen(function* () {
  const { fetch } = yield* Effect.promise(() => import("undici"))
  const dispatcherFor = yield* makeDispatchers(orHttpProxy)
  return (url, init) => fetch(url, { ...init, dispatcher: dispatcherFor(new URL(url)) })
})

export const hubFor = (id: string, options: DownloadOptions): Effect.Effect<Hub, InvalidConfig> =>
  Effect.gen(function* () {
    const url = URL.parse(options.hubUrl ?? (yield* variable("HF_ENDPOINT")) ?? "https://huggingface.co")
    if (url === null || !/^https?:$/.test(url.protocol) || url.username) {
      return yield* invalidSetting("download.hubUrl", "must be an http or https URL with no password")
    }
    const token = ((options.token && Redacted.value(options.token)) ?? (yield* variable("HF_TOKEN")) ?? "").trim()
    if (!/^[!-~]*$/.test(token)) return yield* invalidSetting("download.token", "must be printable ASCII on one line")
    return {
      url: url.href.replace(/\/+$/, ""),
      headers: token === "" ? {} : { authorization: `Bearer ${token}` },
      party: { provider: "The model hub", id, origin: url.origin, secrets: token === "" ? [] : [token] },
      stallMillis: yield* durationSetting("download.stallTimeout", options.stallTimeout ?? "2 minutes"),
      fetch: yield* proxiedFetch
    }
  })

/** One wait for the hub, bounded by the stall timeout. */
export const overNetwork = <A>(
  { party, stallMillis }: Hub,
  answered: boolean,
  work: (signal: AbortSignal) => Promise<A>
): Effect.Effect<A, ProviderError> =>
  Effect.tryPromise({
    try: work,
    catch: (failure) => broken(party, (failure instanceof Error && failure.cause) || failure, answered)
  }).pipe(
    Effect.timeoutFail({
      duration: stallMillis,
      onTimeout: () => unavailable(party, "stalled", `sent nothing for ${stallMillis} ms`)
    })
  )

const ask = (hub: Hub, method: "GET" | "HEAD", url: string) =>
  Effect.gen(function* () {
    const { party } = hub
    const { headers, status, text } = yield* overNetwork(hub, false, async (signal) => {
      // The hub names the file in a manifest only for this user agent.
      const headers = { ...hub.headers, "user-agent": "llama-cpp" }
      const response = await hub.fetch(url, { method, headers, redirect: "manual", signal })
      return { headers: response.headers, status: response.status, text: await response.text() }
    })
    const message = `The model hub answered ${status} for ${party.id}.`
    if (status === 429 || status >= 500) return yield* unavailable(party, "server", `answered ${status}`)
    if (status === 401 || status === 403) {
      const remedy = "Check the repository's name, and set HF_TOKEN if it is private or gated."
      return yield* new ProviderUnauthorized({ reason: "permission", status, message, remedy })
    }
    if (status >= 400) return yield* new ModelUnavailable({ reason: "not-found", status, message })
    return { headers, text }
  })

/** The addresses of a model's parts at the hub. Most models have one. */
export const partsOf = (
  hub: Hub,
  { file, repository, revision, tag }: Remote
): Effect.Effect<ReadonlyArray<string>, ProviderError> =>
  Effect.gen(function* () {
    const manifest = file ? "" : (yield* ask(hub, "GET", `${hub.url}/v2/${repository}/manifests/${tag}`)).text
    const name = file ?? stringAt(objectAt(objectAt(jsonIn(manifest)).ggufFile).rfilename)
    if (name === "") {
      return yield* new ModelUnavailable({ reason: "not-found", message: `${hub.party.id} has no GGUF file.` })
    }
    const path = [revision, ...name.split("/")].map((part) => encodeURIComponent(part.toWellFormed())).join("/")
    const url = `${hub.url}/${repository}/resolve/${path}`
    const [, stem, total] = /^(.*)-\d{5}-of-(0*[1-9]\d{0,2})\.gguf$/.exec(url) ?? []
    return stem ? Array.from({ length: Number(total) }, (_, index) => partName(stem, index, Number(total))) : [url]
  })

/** How llama.cpp names the parts of a model that is split. */
export const partName = (stem: string, index: number, total: number): string =>
  `${stem}-${[index + 1, total].map((count) => String(count).padStart(5, "0")).join("-of-")}.gguf`

/** Where a file's bytes are, what to send there, and the SHA-256 that the hub states for them. */
export interface Link {
  readonly url: string
  readonly headers: Hub["headers"]
  readonly sha256: string | undefined
}

/** Redirects are followed here, since one of them states the checksum, and the token must stay at the hub. */
export const linkOf = (hub: Hub, url: string, hops = 5, stated?: string): Effect.Effect<Link, ProviderError> =>
  Effect.flatMap(ask(hub, "HEAD", url), ({ headers }) => {
    const sha256 = /[\da-f]{64}/.exec(headers.get("x-linked-etag") ?? "")?.[0] ?? stated
    const location = headers.get("location")
    if (location === null) return Effect.succeed({ url, headers: hub.headers, sha256 })
    const next = URL.parse(location, url)
    if (next === null || !/^https?:$/.test(next.protocol) || hops === 0) {
      return unavailable(hub.party, "server", "gave a redirect that cannot be followed")
    }
    return next.origin === hub.party.origin
      ? linkOf(hub, next.href, hops - 1, sha256)
      : Effect.succeed({ url: next.href, headers: {}, sha256 })
  })
