export { currentTimeMillis } from "effect/Clock"
