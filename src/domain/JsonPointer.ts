import * as Either from "effect/Either"
import { isJsonArray, isJsonObject, type Json } from "./Json.js"

/** The key that one step of a `$ref` names. Schema libraries may leave a `%` unescaped, and then it stands for itself. */
export const keyOf = (step: string): string =>
  Either.getOrElse(
    Either.try(() => decodeURIComponent(step)),
    () => step
  )
    .replaceAll("~1", "/")
    .replaceAll("~0", "~")

const childOf = (parent: Json | undefined, key: string): Json | undefined => {
  if (isJsonArray(parent)) return /^(0|[1-9]\d*)$/.test(key) ? parent[Number(key)] : undefined
  return isJsonObject(parent) && Object.hasOwn(parent, key) ? parent[key] : undefined
}

/** What a `$ref` such as `#/$defs/name` points to. Whatever comes before its first slash is taken to mean `root`. */
export const valueAt = (root: Json, ref: string): Json | undefined =>
  ref.split("/").slice(1).map(keyOf).reduce(childOf, root)
