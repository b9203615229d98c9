import * as Config from "effect/Config"
import * as Effect from "effect/Effect"
import type { Dispatcher } from "undici"
import type { InvalidConfig } from "../../domain/Errors.js"
import { invalidSetting } from "../../domain/Settings.js"

export interface Proxy {
  /** The variable that named it. */
  readonly name: string
  /** It may hold a password. */
  readonly url: string
  readonly noProxy: string
}

export const isLoopback = (url: URL): boolean => /^(localhost|127(\.\d+){3}|\[::1\])$/.test(url.hostname)

/** As in curl, the name in lower case comes first. */
const variable = (name: string): Effect.Effect<string> =>
  Config.nonEmptyString(name.toLowerCase()).pipe(
    Config.orElse(() => Config.string(name)),
    Effect.match({ onSuccess: (value) => value.trim(), onFailure: () => "" })
  )

const firstProxy = (names: ReadonlyArray<string>): Effect.Effect<Proxy | undefined> =>
  Effect.gen(function* () {
    for (const name of names) {
      const given = yield* variable(name)
      if (given === "") continue
      return { name, url: given.includes("://") ? given : `http://${given}`, noProxy: yield* variable("NO_PROXY") }
    }
    return undefined
  })

/** The variables that may name the proxy for each protocol. The first one that is set is used. */
export interface ProxyVariables {
  readonly http: ReadonlyArray<string>
  readonly https: ReadonlyArray<string>
}

export const byProtocol: ProxyVariables = { http: ["HTTP_PROXY"], https: ["HTTPS_PROXY"] }
export const orHttpProxy: ProxyVariables = { http: ["HTTP_PROXY"], https: ["HTTPS_PROXY", "HTTP_PROXY"] }

/** A proxy's loopback is not ours. */
const routeOf = (url: URL): "direct" | keyof ProxyVariables => {
  if (isLoopback(url)) return "direct"
  return url.protocol === "https:" ? "https" : "http"
}

/** The proxy for a server, if it has one. `NO_PROXY` is left to the dispatcher. */
export const proxyFor = (url: URL, variables: ProxyVariables): Effect.Effect<Proxy | undefined> => {
  const route = routeOf(url)
  return firstProxy(route === "direct" ? [] : variables[route])
}

/** New connections, through a proxy or direct. They leave time limits to their caller. */
export const makeDispatcher = (proxy: Proxy | undefined): Effect.Effect<Dispatcher, InvalidConfig> =>
  Effect.gen(function* () {
    const { Agent, EnvHttpProxyAgent } = yield* Effect.promise(() => import("undici"))
    const noTimeouts = { headersTimeout: 0, bodyTimeout: 0 }
    if (proxy === undefined) return new Agent(noTimeouts)
    const { name, url, noProxy } = proxy
    const invalid = () => invalidSetting(name, "must be a proxy's URL, such as http://proxy.example:3128")
    if (!/^(https?|socks5?):/i.test(url)) return yield* invalid()
    return yield* Effect.try({
      try: () => new EnvHttpProxyAgent({ httpProxy: url, httpsProxy: url, noProxy, ...noTimeouts }),
      // The parser's error quotes the URL.
      catch: invalid
    })
  })

/** For a client that learns of its servers as it goes. */
export const makeDispatchers = (variables: ProxyVariables): Effect.Effect<(url: URL) => Dispatcher, InvalidConfig> =>
  Effect.map(
    Effect.all({
      direct: makeDispatcher(undefined),
      http: Effect.flatMap(firstProxy(variables.http), makeDispatcher),
      https: Effect.flatMap(firstProxy(variables.https), makeDispatcher)
    }),
    (dispatchers) => (url) => dispatchers[routeOf(url)]
  )
