export { offerUnsafe as unsafeOffer } from "effect/Queue"
