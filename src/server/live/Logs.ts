import { RunLog } from "./RunLog.js"

/** How long an ended run's deltas wait for a reader that is still connecting. */
const lingerMillis = 10_000

/** The latest run of each session that this process is running, or has just run. */
export class Logs {
  /** The process will begin no more runs. */
  stopped = false
  private readonly logs = new Map<string, RunLog>()
  private readonly waiting = new Map<string, Set<() => void>>()

  get(session: string): RunLog | undefined {
    return this.logs.get(session)
  }

  /** Begins a log, given the entry that began its run. */
  open(session: string, seq: number): RunLog {
    const log = new RunLog({ seq, index: 0 })
    this.logs.set(session, log)
    for (const notify of this.waiting.get(session) ?? []) notify()
    return log
  }

  close(session: string, log: RunLog): void {
    log.close()
    setTimeout(() => this.logs.get(session) === log && this.logs.delete(session), lingerMillis).unref()
  }

  /** Forgets a session that was removed, whose id may be used again. */
  forget(session: string): void {
    this.logs.delete(session)
  }

  stop(): void {
    this.stopped = true
    for (const listeners of this.waiting.values()) for (const notify of listeners) notify()
  }

  /** Calls back when the session has a log other than this one, or never will. It gives the function that stops listening. */
  onNext(session: string, known: RunLog | undefined, notify: () => void): () => void {
    const listeners = this.waiting.get(session) ?? new Set()
    this.waiting.set(session, listeners.add(notify))
    if (this.stopped || (this.logs.get(session) ?? known) !== known) notify()
    return () => void (listeners.delete(notify) && listeners.size === 0 && this.waiting.delete(session))
  }
}
