import { ServerUnavailable } from "../../domain/Errors.js"

/** How many of something a server holds at once, in all and for one tenant. */
export interface Limits {
  readonly total: number
  readonly perTenant: number
}

/** Counts what is in use. Actors with no tenant are held to the total only. */
export class Quota {
  private used = 0
  private readonly byTenant = new Map<string, number>()

  constructor(
    private readonly limits: Limits,
    /** As in "running turns". */
    private readonly what: string
  ) {}

  /** Takes one, or gives the reason why there is none. */
  take(tenant: string | undefined): ServerUnavailable | undefined {
    const { total, perTenant } = this.limits
    const own = tenant === undefined ? 0 : (this.byTenant.get(tenant) ?? 0)
    if (own >= perTenant) return this.busy("tenant", perTenant)
    if (this.used >= total) return this.busy("server", total)
    this.used++
    if (tenant !== undefined) this.byTenant.set(tenant, own + 1)
    return undefined
  }

  release(tenant: string | undefined): void {
    this.used--
    if (tenant === undefined) return
    const left = (this.byTenant.get(tenant) ?? 1) - 1
    if (left === 0) this.byTenant.delete(tenant)
    else this.byTenant.set(tenant, left)
  }

  private busy(whose: string, limit: number): ServerUnavailable {
    return new ServerUnavailable({ reason: "busy", message: `The ${whose} has its limit of ${limit} ${this.what}.` })
  }
}
