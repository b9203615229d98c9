/** An amount that was spent. It may be lowered when the true figure is known. */
export interface Charge {
  readonly until: number
  amount: number
}

/**
 * What was spent lately. A token bucket would let twice the limit through in one span, its burst and its refill, so
 * each charge is kept until it is a whole span old.
 */
export class Window {
  private charges: Array<Charge> = []
  private first = 0
  private total = 0

  constructor(
    readonly limit: number,
    private readonly spanMillis: number
  ) {}

  /** The milliseconds until `amount` fits. */
  wait(amount: number, now: number): number {
    this.expire(now)
    let excess = this.total + amount - this.limit
    let until = now
    for (let index = this.first; excess > 0; index++) {
      const charge = this.charges[index]
      if (charge === undefined) break
      excess -= charge.amount
      until = charge.until
    }
    return until - now
  }

  charge(amount: number, at: number): Charge {
    const charge = { until: at + this.spanMillis, amount }
    this.charges.push(charge)
    this.total += amount
    return charge
  }

  /** Replaces an estimate. What it left out counts from now, because a long reply outlasts its first charge. */
  settle(charge: Charge, amount: number, now: number): void {
    this.expire(now)
    if (amount > charge.amount) this.charge(amount - charge.amount, now)
    else if (charge.until > now) {
      this.total -= charge.amount - amount
      charge.amount = amount
    }
  }

  private expire(now: number): void {
    for (let charge; (charge = this.charges[this.first]) && charge.until <= now; this.first++) {
      this.total -= charge.amount
    }
    if (this.first * 2 > this.charges.length) {
      this.charges = this.charges.slice(this.first)
      this.first = 0
    }
  }
}
