import * as Either from "effect/Either"
import { isJsonArray, isJsonObject, type Json, type JsonObject, parseJson, toJson } from "../domain/Json.js"
import { Place, typeOf } from "./branches.js"

// Models and their servers make a few slips that have only one reading.

/** The object in a text that holds it twice, or holds it after an empty one. Any other text is given back. */
export const withoutEcho = (given: string): string => {
  const text = given.trim()
  const afterEmpty = text.startsWith("{}") ? text.slice(2).trimStart() : ""
  if (afterEmpty.startsWith("{")) return afterEmpty
  const middle = text.length >> 1
  const first = text.slice(0, middle).trim()
  return first.startsWith("{") && first === text.slice(middle).trim() ? first : given
}

/** Whether JSON text may have a string that holds a list or an object. */
export const hasQuotedJson = (text: string): boolean => /"\s*[[{]/.test(text)

const unquote = (place: Place, value: Json): Json => {
  if (typeof value === "string") {
    if (place.allowsType("string") || !/^\s*[[{]/.test(value)) return value
    const parsed = Either.flatMap(parseJson(value), toJson)
    return Either.isRight(parsed) && place.allowsType(typeOf(parsed.right)) ? unquote(place, parsed.right) : value
  }
  if (isJsonArray(value)) return value.map((item, index) => unquote(place.at(index), item))
  if (!isJsonObject(value)) return value
  return Object.fromEntries(Object.entries(value).map(([key, field = null]) => [key, unquote(place.at(key), field)]))
}

/** Parses each list or object that came as a string, where the schema allows no string. Gives nothing if there is none. */
export const unquoted = (schema: JsonObject, value: Json): Json | undefined => {
  const mended = Either.getOrUndefined(toJson(unquote(Place.of(schema), value)))
  return mended === undefined || JSON.stringify(mended) === JSON.stringify(value) ? undefined : mended
}
