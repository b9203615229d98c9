import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import * as Equal from "effect/Equal"
import { isJsonArray, isJsonObject, type Json, type JsonObject, maxDepth } from "../domain/Json.js"
import { issueLine } from "../domain/Text.js"
import { type Path, type StrayKey, strayKeys } from "./strayKeys.js"

// No library says which keys it has dropped, and a transformation may move or rename those that it keeps. So a stray
// key is put to the test: it is dropped if the value decodes the same with it, without it, and with nonsense in it.

type Issues = ReadonlyArray<string>
type Decode = (json: unknown) => Effect.Effect<unknown, Issues>

/** How many differently named keys of one value are put to the test. The rest are judged by the JSON Schema. */
const maxTested = 32

const nonsense = "\u0000"

const at = (value: unknown, path: Path): unknown =>
  path.reduce<unknown>(
    (parent, key) =>
      typeof parent === "object" && parent !== null && Object.hasOwn(parent, key)
        ? Reflect.get(parent, key)
        : undefined,
    value
  )

/** A copy in which the keys at `paths` hold `replacement`, or are left out. */
const replacing = (json: Json, paths: ReadonlyArray<Path>, replacement?: Json): Json => {
  const copy = structuredClone(json)
  for (const path of paths) {
    const parent = at(copy, path.slice(0, -1))
    if (typeof parent !== "object" || parent === null) continue
    const key = String(path.at(-1))
    if (replacement === undefined) Reflect.deleteProperty(parent, key)
    else Reflect.defineProperty(parent, key, { value: replacement })
  }
  return copy
}

/** What a decoded value holds, by path. */
const contentsOf = (root: unknown): ReadonlyMap<string, unknown> => {
  const contents = new Map<string, unknown>()
  const seen = new Set<object>()
  const visit = (value: unknown, path: string, depth: number): void => {
    if (typeof value !== "object" || value === null) {
      contents.set(path, value)
    } else if (!seen.has(value) && depth < 2 * maxDepth) {
      seen.add(value)
      const parts = Object.entries(value instanceof Map || value instanceof Set ? Array.from<unknown>(value) : value)
      const isOpaque = parts.length === 0 && Equal.isEqual(value)
      contents.set(path, isOpaque ? value : value instanceof Date || value instanceof URL ? value.toJSON() : "object")
      for (const [key, part] of parts) visit(part, `${path}/${key}`, depth + 1)
    }
  }
  visit(root, "", 0)
  return contents
}

const isDropped = Effect.fnUntraced(function* (decode: Decode, json: Json, paths: ReadonlyArray<Path>) {
  const without = replacing(json, paths)
  const inputs = [without, json, replacing(json, paths, nonsense), without] as const
  // A transformation may throw at what it was never meant to get, and then it has read the key.
  const decoded = yield* Effect.either(Effect.sandbox(Effect.forEach(inputs, (input) => decode(input))))
  if (Either.isLeft(decoded)) return false
  const [first, ...others] = decoded.right.map(contentsOf)
  const agrees = (other: ReadonlyMap<string, unknown> | undefined, path: string) =>
    Equal.equals(first?.get(path), other?.get(path))
  // A default such as a new id or the time differs even between the two decodings without the key.
  return others.every((other) =>
    [...(first?.keys() ?? []), ...other.keys()].every((path) => agrees(other, path) || !agrees(others.at(-1), path))
  )
})

const isSameJson = (json: Json | undefined, value: unknown): boolean =>
  json === value ||
  ((isJsonObject(json) || isJsonArray(json)) &&
    Object.keys(json).length > 0 &&
    Object.entries(json).every(([key, part]) => isSameJson(part, at(value, [key]))))

/** The same key in each item of a list is one group. */
const groupsOf = (keys: ReadonlyArray<StrayKey>): ReadonlyArray<readonly [StrayKey, ...Array<StrayKey>]> => {
  const groups = new Map<string, [StrayKey, ...Array<StrayKey>]>()
  for (const key of keys) {
    const name = JSON.stringify([key.mayBeDeclared, ...key.path.map((step) => (typeof step === "number" ? 0 : step))])
    const group = groups.get(name)
    if (group === undefined) groups.set(name, [key])
    else group.push(key)
  }
  return [...groups.values()]
}

const refuse = (keys: ReadonlyArray<StrayKey>): Effect.Effect<void, Issues> =>
  keys.length === 0
    ? Effect.void
    : Effect.fail(keys.slice(0, 20).map(({ path }) => issueLine(path, "is not a key that the schema takes")))

const refuseDropped = (decode: Decode, json: Json, value: unknown, strays: ReadonlyArray<StrayKey>) => {
  // A part of JSON is JSON.
  const missing = strays.filter(({ path }) => !isSameJson(at(json, path) as Json, at(value, path)))
  const pathsOf = (group: ReadonlyArray<StrayKey>) => group.map(({ path }) => path)
  return Effect.filter(groupsOf(missing), (group, index) =>
    index < maxTested ? isDropped(decode, json, pathsOf(group)) : Effect.succeed(!group[0].mayBeDeclared)
  ).pipe(Effect.flatMap((groups) => refuse(groups.map(([first]) => first))))
}

/** Decodes JSON, and fails with each key that the schema neither declares nor passes on. */
export const exactly =
  (jsonSchema: JsonObject, decode: Decode): Decode =>
  (given) =>
    Effect.flatMap(decode(given), (value) => {
      // A codec decodes JSON.
      const json = given as Json
      const strays = strayKeys(jsonSchema, json)
      return strays.length === 0 ? Effect.succeed(value) : Effect.as(refuseDropped(decode, json, value, strays), value)
    })

/** The same for a schema that another program applies. What that drops cannot be seen, so every key must be declared. */
export const asDeclared =
  (jsonSchema: JsonObject, decode: Decode): Decode =>
  (given) =>
    Effect.tap(decode(given), () =>
      // A codec decodes JSON.
      refuse(strayKeys(jsonSchema, given as Json).filter(({ mayBeDeclared }) => !mayBeDeclared))
    )
