import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"

export interface Limits {
  /** The most woken turns that run at once. */
  readonly total: number
  /** The most of them that one tenant has. Sessions with no tenant are held to the total only. */
  readonly perTenant: number
}

/** Why a session is woken. Neither kind waits in line behind the other. */
export type Kind = "due" | "crashed"

interface Line {
  readonly starting: Effect.Semaphore
  waiting: number
}

interface Share extends Readonly<Record<Kind, Line>> {
  readonly running: Effect.Semaphore
  users: number
}

/** How long a turn counts as starting. This paces a backlog, and lets nothing wait for a long turn. */
const startingMs = 1000

/** The most sessions in one line. The rest stay in the store until a later look. */
const maxWaiting = 1000

/** Decides when each woken turn may run. */
export class Shares {
  private readonly running: Effect.Semaphore
  private readonly byTenant = new Map<string | undefined, Share>()

  constructor(
    private readonly limits: Limits,
    /** The most turns of one tenant and kind that are starting at once. */
    private readonly starting: number
  ) {
    this.running = Effect.unsafeMakeSemaphore(limits.total)
  }

  hasRoom(tenant: string | undefined, kind: Kind): boolean {
    return (this.byTenant.get(tenant)?.[kind].waiting ?? 0) < maxWaiting
  }

  private join(tenant: string | undefined): Share {
    const line = (): Line => ({ starting: Effect.unsafeMakeSemaphore(this.starting), waiting: 0 })
    const share = this.byTenant.get(tenant) ?? {
      running: Effect.unsafeMakeSemaphore(tenant === undefined ? this.limits.total : this.limits.perTenant),
      due: line(),
      crashed: line(),
      users: 0
    }
    this.byTenant.set(tenant, share)
    share.users++
    return share
  }

  /** Runs a turn when its tenant and the process have room for it. */
  run<A, E, R>(tenant: string | undefined, kind: Kind, turn: Effect.Effect<A, E, R>): Effect.Effect<A, E, R> {
    const use = (share: Share) =>
      Effect.gen(this, function* () {
        const line = share[kind]
        const began = Effect.unsafeMakeLatch()
        const running = Effect.zipRight(began.open, turn).pipe(
          this.running.withPermits(1),
          share.running.withPermits(1)
        )
        line.waiting++
        const fiber = yield* Effect.fork(running).pipe(
          Effect.tap((fiber) => Effect.zipRight(began.await, Effect.timeoutOption(Fiber.await(fiber), startingMs))),
          line.starting.withPermits(1),
          Effect.ensuring(Effect.sync(() => line.waiting--))
        )
        return yield* Fiber.join(fiber)
      })
    return Effect.acquireUseRelease(
      Effect.sync(() => this.join(tenant)),
      use,
      (share) => Effect.sync(() => --share.users === 0 && this.byTenant.delete(tenant))
    )
  }
}
