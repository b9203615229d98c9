export { hasInterrupts as isInterrupted } from "effect/Exit"
