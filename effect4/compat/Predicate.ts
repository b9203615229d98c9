export { isObject as isRecord, isObjectKeyword as isObject } from "effect/Predicate"
