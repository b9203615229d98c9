import * as Effect from "effect/Effect"
import * as Redacted from "effect/Redacted"
import type { InvalidConfig } from "../../domain/Errors.js"
import { invalidSetting } from "../../domain/Settings.js"

export interface Address {
  readonly url: Redacted.Redacted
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
  if (!url.searchParams.has("lock_timeout")) {
    url.search += `${url.search === "" ? "" : "&"}lock_timeout=${Math.ceil(waitMillis)}`
  }
  return Effect.succeed({ url: Redacted.make(url.href), name: `postgres://${url.host}${url.pathname}` })
}
