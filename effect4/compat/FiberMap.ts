export { hasUnsafe as unsafeHas } from "effect/FiberMap"
