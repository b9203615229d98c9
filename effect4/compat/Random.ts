export { nextBetween as nextRange } from "effect/Random"
