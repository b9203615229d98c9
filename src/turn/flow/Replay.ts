import * as Effect from "effect/Effect"
import { beginningOf, type FlowState, resultOf } from "../../journal/FlowState.js"
import { givenName } from "../../journal/ids.js"

/**
 * Follows a workflow through its history. A result is given only when all that came before it has happened again, so
 * branches meet in the order that they first did, and a race has the same winner.
 */
export class Replay {
  /** The recorded steps that the code has not come to. One that it had stopped waiting for need not be reached. */
  readonly unreached = new Set<string>()
  private readonly order: Array<string>
  private readonly pending: Set<string>
  private position = 0
  /** The results that a branch has asked for, each with what opens when its turn comes. */
  private readonly claimed = new Map<string, Effect.Latch>()
  private readonly retired = new Set<string>()
  private byGivenName: Map<string, Array<string>> | undefined

  constructor(private readonly flow: FlowState) {
    this.order = Array.from(flow.history)
    this.pending = new Set(this.order)
    for (const [name, { dropped, started }] of flow.steps) {
      if (!dropped && started.undoes === undefined) this.unreached.add(name)
    }
  }

  /** Whether the history has anything that the code has not come to. */
  get isBehind(): boolean {
    return this.pending.size > 0
  }

  reach(name: string): void {
    this.unreached.delete(name)
    this.pass(beginningOf(name))
  }

  /** What to wait for before a recorded result is given, if it is not its turn. Call `given` afterwards. */
  claim(name: string): Effect.Effect<void> | undefined {
    const event = resultOf(name)
    if (!this.pending.has(event) || this.order[this.position] === event) return undefined
    const turn = Effect.unsafeMakeLatch()
    this.claimed.set(event, turn)
    return turn.await
  }

  given(name: string): void {
    this.claimed.delete(resultOf(name))
    this.pass(resultOf(name))
  }

  /** Passes over what the code has not come to, up to the next result that a branch waits for. Says if there was one. */
  skipGap(): boolean {
    if (this.claimed.size === 0) return false
    for (let next = this.order[this.position]; next && !this.claimed.has(next); next = this.order[this.position]) {
      this.pass(next)
    }
    return true
  }

  /** Every recorded step has been reached, so what is left holds nothing up. */
  finish(): void {
    this.pending.clear()
    this.order.length = this.position = 0
  }

  /** Gives a new result its place. */
  expect(name: string): void {
    this.order.push(resultOf(name))
    this.pending.add(resultOf(name))
  }

  /** Stops expecting the steps of this name, and says whether any was recorded. */
  retire(given: string): boolean {
    if (this.byGivenName === undefined) {
      this.byGivenName = new Map()
      for (const name of this.flow.steps.keys()) {
        const base = givenName(name)
        if (this.byGivenName.get(base)?.push(name) === undefined) this.byGivenName.set(base, [name])
      }
    }
    const names = this.byGivenName.get(given)
    if (!this.retired.has(given)) for (const name of names ?? []) this.reach(name)
    this.retired.add(given)
    return names !== undefined
  }

  isRetired(name: string): boolean {
    return this.retired.has(givenName(name))
  }

  private pass(event: string): void {
    if (!this.pending.delete(event)) return
    let next = this.order[this.position]
    while (next !== undefined && !this.pending.has(next)) next = this.order[++this.position]
    if (next !== undefined) this.claimed.get(next)?.unsafeOpen()
  }
}
