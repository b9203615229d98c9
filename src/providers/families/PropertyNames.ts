import * as Either from "effect/Either"
import { isJsonArray, isJsonObject, type Json, type JsonObject, parseJson } from "../../domain/Json.js"
import type { ToolSpec } from "../../domain/Model.js"
import { Place } from "../../schema/branches.js"
import { arrayAt, objectAt, stringAt } from "../wire/Fields.js"
import { fitted } from "../wire/SchemaFit.js"

/** A tool as it is offered, and what turns its calls' arguments back into those of the original. */
export interface Renamed {
  readonly spec: ToolSpec
  readonly restore?: (text: string) => string
}

const mapEntries = (fields: JsonObject, change: (key: string, value: Json) => readonly [string, Json]): JsonObject =>
  Object.fromEntries(
    Object.entries(fields).flatMap(([key, value]) => (value === undefined ? [] : [change(key, value)]))
  )

const renameIn = (schema: Json, rename: (name: string) => string): Json => {
  if (isJsonArray(schema)) return schema.map((one) => renameIn(one, rename))
  if (!isJsonObject(schema)) return schema
  return mapEntries(schema, (keyword, value) => {
    if (keyword === "required") return [keyword, arrayAt(value).map((name) => rename(stringAt(name)))]
    if (keyword !== "properties" && keyword !== "$defs") {
      return [keyword, /^(enum|default|examples)$/.test(keyword) ? value : renameIn(value, rename)]
    }
    const named = keyword === "properties" ? rename : String
    return [keyword, mapEntries(objectAt(value), (name, inner) => [named(name), renameIn(inner, rename)])]
  })
}

/** Gives each property whose name a vendor refuses, such as `$filter`, another that no property of the tool has. */
export const withNames = (accepted: RegExp, spec: ToolSpec): Renamed => {
  const schema = fitted(spec.input)
  const names = new Set<string>()
  renameIn(schema, (name) => (names.add(name), name))
  const aliases = new Map<string, string>()
  for (const name of [...names].filter((name) => !accepted.test(name))) {
    const stem = name.replace(/[^\w.-]/g, "_").slice(0, 56) || "_"
    const alias = names.has(stem) ? `${stem}_${aliases.size}` : stem
    names.add(alias)
    aliases.set(name, alias)
  }
  if (aliases.size === 0) return { spec }

  const input = objectAt(renameIn(schema, (name) => aliases.get(name) ?? name))
  const originals = new Map(Array.from(aliases, ([name, alias]) => [alias, name]))
  const restoreAt = (place: Place, value: Json): Json => {
    if (isJsonArray(value)) return value.map((item, index) => restoreAt(place.at(index), item))
    if (!isJsonObject(value)) return value
    return mapEntries(value, (key, field) => {
      const original = place.lists(key) ? originals.get(key) : undefined
      // With both names in one object, the alias stays, and is refused as a key that the tool does not take.
      return [
        original === undefined || Object.hasOwn(value, original) ? key : original,
        restoreAt(place.at(key), field)
      ]
    })
  }
  return {
    spec: { ...spec, input },
    restore: (text) =>
      Either.match(parseJson(text), {
        onLeft: () => text,
        onRight: (value) => JSON.stringify(restoreAt(Place.of(input), value))
      })
  }
}
