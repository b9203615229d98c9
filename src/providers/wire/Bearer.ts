import type * as Redacted from "effect/Redacted"

const issued = new WeakSet<Redacted.Redacted>()

/** Notes that a value came from a sign-in, so that it is never sent as an API key. */
export const asAccessToken = (token: Redacted.Redacted): Redacted.Redacted => (issued.add(token), token)

/** Anthropic's and Google's access tokens are also known by how they begin. */
export const isAccessToken = (value: string, given: string | Redacted.Redacted): boolean =>
  (typeof given !== "string" && issued.has(given)) || /^(sk-ant-oat|ya29\.)/.test(value)
