import * as Effect from "effect/Effect"
import { InvalidConfig, type SessionBusy, type StoreCorrupt, type StoreUnavailable } from "./domain/Errors.js"
import { invalidSetting } from "./domain/Settings.js"
import type { Listed } from "./domain/Stored.js"
import type { Scope } from "./memory/Memory.js"
import { nameOf } from "./memory/store/checks.js"
import { eraseScopes } from "./memory/store/erase.js"
import * as Session from "./run/Session.js"
import { hasPrefix, namespaced } from "./server/authority/namespace.js"
import { Store } from "./services/Store.js"
import { Database } from "./stores/Database.js"
import { CurrentDriver } from "./stores/sql/Driver.js"
import { dropStrays } from "./stores/sql/Leases.js"

/** Whose data to erase. */
export interface Options {
  readonly owner: string
  /** The owner's tenant. Without it, or its prefix on `owner`, only sessions that have no tenant are erased. */
  readonly tenant?: string | undefined
  /** The scopes of memory to clear. By default it is `{ user }`, with the owner's name as a server stores it. */
  readonly memory?: ReadonlyArray<Scope> | undefined
}

/** What one call removed. */
export interface Erased {
  /** Children are among them. */
  readonly sessions: number
  readonly facts: number
  /** Sessions that were left, since they are stored under the same `owner` but with another tenant. */
  readonly inOtherTenants: number
}

const notSql = () =>
  new InvalidConfig({
    reason: "missing",
    field: "store",
    message: "Erasure needs the whole layer of a SQLite or PostgreSQL store.",
    remedy: "Provide that layer, or remove the sessions of another store with Session.remove."
  })

const oldestFirst = (owner: string) =>
  Effect.gen(function* () {
    const store = yield* Store
    const all: Array<Pick<Listed, "session" | "tenant">> = []
    let cursor: string | undefined
    do {
      const { items, next } = yield* store.list({ owner }, { limit: 200, cursor })
      for (const { session, tenant } of items) all.push({ session, tenant })
      cursor = next
    } while (cursor !== undefined)
    return all.reverse()
  })

/**
 * Removes an owner's sessions, with their children, and the owner's memory. On SQLite it then overwrites what is left of
 * them in the files. After a failure or a crash, call it again and it finishes. A session that is running is left, and
 * is reported as `SessionBusy` once the rest is erased.
 */
export const erase = ({
  owner,
  tenant,
  memory
}: Options): Effect.Effect<Erased, InvalidConfig | SessionBusy | StoreUnavailable | StoreCorrupt, Store | Database> =>
  Effect.gen(function* () {
    // A filter with no owner would match everybody's sessions.
    if (typeof owner !== "string" || owner === "") return yield* invalidSetting("owner", "must be a name")
    // A server puts the tenant's prefix before the name, and a program that gives both to `Run` does not.
    const served = hasPrefix(owner) ? owner : namespaced(tenant, owner)
    const scopes = yield* Effect.mapError(Effect.forEach(memory ?? [{ user: served }], nameOf), () =>
      invalidSetting("memory", "must name a user or a workspace in each scope, in 1 to 2,000 bytes")
    )
    const driver = yield* Effect.mapError(Effect.serviceOptional(CurrentDriver), notSql)

    const all = (yield* Effect.forEach(new Set([owner, served]), oldestFirst)).flat()
    const own = all.filter((listed) => listed.tenant === tenant || (tenant === undefined && hasPrefix(owner)))
    let busy: SessionBusy | undefined
    // Parents go first, so that none is left to start its child again. A child has its parent's owner, and is found alone.
    for (const { session } of own) {
      yield* Effect.catchTags(Session.remove(session), {
        NoSuchSession: () => Effect.void,
        SessionBusy: (error) => Effect.sync(() => (busy ??= error))
      })
    }
    const facts = yield* eraseScopes(yield* Database, driver.space, scopes)
    yield* driver.space.freeing(() => dropStrays(driver))
    yield* driver.space.scrub
    return busy === undefined ? { sessions: own.length, facts, inOtherTenants: all.length - own.length } : yield* busy
  })
