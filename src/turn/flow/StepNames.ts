/**
 * Steps of one name are told apart by their order. That is certain within a fiber, and between fibers that follow each
 * other, such as the rounds of a loop. It is not between branches that run side by side.
 */
export class StepNames {
  private time = 0
  /** When each fiber but the workflow's own took its first step. */
  private readonly began = new WeakMap<object, number>()
  /** The latest step of each name. */
  private readonly latest = new Map<string, { readonly fiber: object; ended: number }>()

  constructor(private readonly trunk: object) {}

  /** Takes a name for a step, and gives what to call when that ends. It gives nothing if another branch has the name. */
  take(name: string, fiber: object): (() => void) | undefined {
    const now = ++this.time
    if (fiber !== this.trunk && !this.began.has(fiber)) this.began.set(fiber, now)
    const last = this.latest.get(name)
    if (last && last.fiber !== fiber && last.ended > (this.began.get(fiber) ?? now)) return undefined
    const step = { fiber, ended: Infinity }
    this.latest.set(name, step)
    return () => {
      step.ended = ++this.time
    }
  }
}
