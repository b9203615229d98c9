import * as Effect from "effect/Effect"
import * as Redacted from "effect/Redacted"
import type { InvalidConfig } from "../../domain/Errors.js"
import { invalidSetting } from "../../domain/Settings.js"

export interface Address {
  readonly url: Redacted.Redacted
  /** The same without `lock_timeout`, for a pooler that refuses it. Only transactions then set it. */
  readonly plainUrl: Redacted.Redacted
  /** That setting's value, in milliseconds. */
  readonly lockTimeout: number
  /** The host and the database, for messages. */
  readonly name: string
}

/** Checks a URL without ever quoting it, and has the server bound each wait for a lock by `waitMillis`. */
export const parseAddress = (given: Redacted.Redacted, waitMillis: number): Effect.Effect<Address, InvalidConfig> => {
  const url = URL.parse(Redacted.value(given).trim())
  // A password with a bare `/`, `?` or `#` spills into the parts that messages show.
  const spilled = url !== null && (url.hash !== "" || (url.pathname || url.search).includes("@"))
  if (url === null || spilled || !/^postgres(ql)?:$/.test(url.protocol)) {
    return Effect.fail(
      invalidSetting("url", "must be like postgres://user:password@host/database, with the password percent-encoded")
    )
  }
  const asked = url.searchParams.get("lock_timeout") || String(Math.ceil(waitMillis))
  // `pg` reads the number at its start, in milliseconds.
  const lockTimeout = Math.min(Math.max(parseInt(asked, 10) || 0, 0), 2 ** 31 - 1)
  const others = url.search
    .slice(1)
    .split("&")
    .filter((pair) => pair !== "" && !/^lock_timeout(=|$)/.test(pair))
  const withQuery = (pairs: ReadonlyArray<string>) =>
    Redacted.make(Object.assign(new URL(url), { search: pairs.join("&") }).href)
  return Effect.succeed({
    url: withQuery([...others, `lock_timeout=${lockTimeout}`]),
    plainUrl: withQuery(others),
    lockTimeout,
    name: `postgres://${url.host}${url.pathname}`
  })
}
