import { Effect, Redacted } from "effect"
import * as Client from "surefoot/client"
import * as Server from "surefoot/server"

/** An actor is named as in "globex/clerk". "clerk" is acme's, and "none/clerk" has no tenant. */
export const tokenOf = (who) => `token-of-${who.includes("/") ? who : `acme/${who}`}-0123456789`

export const actors = ["acme", "globex", "none"].flatMap((tenant) =>
  ["clerk", "other", "manager", "finance", "admin", "root"].map((id) => ({
    id,
    tenant: tenant === "none" ? undefined : tenant,
    roles: [id],
    operator: id === "root",
    token: Redacted.make(tokenOf(`${tenant}/${id}`))
  }))
)

export const byRole = Server.Policy.byRole({
  ...{ approve: ["manager"], grant: ["manager"], revoke: ["manager"] },
  ...{ reconcile: ["finance"], settle: ["finance"], signal: ["finance"] },
  ...{ remove: ["admin"], export: ["admin"], manifest: ["admin"] }
})

export const clientsOf = (url) => ({
  url,
  as: (who) => Client.make({ url, token: Redacted.make(tokenOf(who)) }),
  call: (who, method, path, body?) =>
    Effect.promise(async () => {
      const headers = { authorization: `Bearer ${tokenOf(who)}` }
      const response = await fetch(url + path, { method, headers, body: JSON.stringify(body) })
      return { status: response.status, text: await response.text() }
    })
})

/** Serves agents to two tenants' staff and to namesakes with no tenant, until the scope closes. */
export const serveTo = (agents, policy, options = {}) =>
  Server.listen(agents, { port: 0, drain: 50, ...options }).pipe(
    Effect.provide([Server.Authenticator.tokens(actors), policy]),
    Effect.map(({ url }) => clientsOf(url))
  )
