import * as Either from "effect/Either"
import * as Predicate from "effect/Predicate"
import { readFileSync, readlinkSync } from "node:fs"
import { hostname } from "node:os"

const orEmpty = (read: () => string) => Either.getOrElse(Either.try(read), () => "")

/** A process's state and its start, in ticks since boot, where Linux shows them. */
const inspect = (pid: number | string) => {
  const stat = orEmpty(() => readFileSync(`/proc/${pid}/stat`, "latin1"))
  // The fields follow the program's name, which may itself hold spaces and brackets.
  const fields = stat.slice(stat.lastIndexOf(")") + 2).split(" ")
  return { state: fields[0], start: fields[19] ?? "" }
}

const bootId = () => orEmpty(() => readFileSync("/proc/sys/kernel/random/boot_id", "latin1").trim())

/** Names the monotonic clock that this process reads. */
export const machineClock = (): string =>
  `${bootId() || hostname()} ${orEmpty(() => readlinkSync("/proc/self/ns/time"))}`

export interface Processes {
  /** This process, as a lease names it. */
  readonly self: string
  /** True only when the named process has certainly ended. Of the others, only a lease's expiry can tell. */
  readonly hasDied: (name: string) => boolean
}

/** `oneMachine` says that every holder runs on this machine, so that another boot must be an earlier one. */
export const make = (oneMachine: boolean): Processes => {
  const host = encodeURIComponent(hostname())
  const boot = bootId()
  // A pid means something only in its own namespace, and a start time only in its own.
  const space = ["pid", "time"].map((kind) => orEmpty(() => readlinkSync(`/proc/self/ns/${kind}`))).join("")
  const procIsOurs = orEmpty(() => readlinkSync("/proc/self")) === String(process.pid)
  const blind = process.platform === "linux" && space === ""

  return {
    self: [host, boot, space, process.pid, inspect("self").start].join(" "),
    hasDied: (name) => {
      const [itsHost, itsBoot, itsSpace, itsPid, itsStart] = name.split(" ")
      const pid = Number(itsPid)
      if (itsHost !== host || blind || !(pid > 0)) return false
      if (itsBoot !== boot) return oneMachine && itsBoot !== "" && boot !== ""
      if (itsSpace !== space) return false
      const probe = Either.try(() => process.kill(pid, 0))
      if (Either.isLeft(probe) && Predicate.hasProperty(probe.left, "code") && probe.left.code === "ESRCH") return true
      const { start, state } = inspect(pid)
      // A zombie still answers to its pid, and so does a later process that was given the same one.
      return procIsOurs && start !== "" && (state === "Z" || state === "X" || start !== itsStart)
    }
  }
}
