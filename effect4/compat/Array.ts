export { isArrayNonEmpty as isNonEmptyArray } from "effect/Array"
