/** Effect 4's `takeAll` waits for one. */
export { clear as takeAll } from "effect/Queue"
