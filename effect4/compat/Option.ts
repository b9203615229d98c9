export { fromNullishOr as fromNullable } from "effect/Option"
