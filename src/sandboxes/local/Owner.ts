import { createHash } from "node:crypto"
import { hostname } from "node:os"
import { linkTarget } from "./Paths.js"

/** Process ids mean something only on one machine, and within one of its namespaces. */
const machine = (): string =>
  createHash("sha256")
    .update(`${hostname()} ${linkTarget("/proc/self/ns/pid")}`)
    .digest("hex")
    .slice(0, 12)

let name: string | undefined

/** Names this process on what it must clear away, so that another can do it if this one dies. */
export const self = (): string => (name ??= `${machine()}.${process.pid}`)

/** Whether that owner has certainly ended. One on another machine never has. */
export const isDead = (owner: string): boolean => {
  const [where, pid] = owner.split(".")
  if (owner === self() || where !== machine() || !/^[1-9]\d*$/.test(pid ?? "")) return false
  try {
    return !process.kill(Number(pid), 0)
  } catch (cause) {
    return cause instanceof Error && "code" in cause && cause.code === "ESRCH"
  }
}
