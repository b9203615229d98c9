import * as Either from "effect/Either"
import { crc32 } from "node:zlib"
import { isJsonObject, type JsonObject, parseJson } from "../../domain/Json.js"
import type { Summary } from "../../domain/Stored.js"
import type { Value } from "../Database.js"
import { keyOf, type Text, textOf } from "./Driver.js"

/** JSON text with its CRC-32, as entries and inbox messages are stored. */
export interface Sealed<Body extends Text = Text> {
  readonly checksum: number
  readonly body: Body
}

export const seal = (value: JsonObject): Sealed<string> => {
  const body = JSON.stringify(value)
  return { body, checksum: crc32(body) }
}

export const parseObject = (text: Text): JsonObject | undefined => {
  const value = Either.getOrUndefined(parseJson(textOf(text)))
  return isJsonObject(value) ? value : undefined
}

/** What was sealed, unless it has been damaged since. */
export const unseal = ({ body, checksum }: Sealed): JsonObject | undefined =>
  body !== null && crc32(body) === checksum ? parseObject(body) : undefined

const optionalKey = (text: string | undefined) => (text === undefined ? null : keyOf(text))

/** The columns that `list` filters on, in the order of `filterValues`. */
export const filterColumns = "status, agent, needs_person, workspace, parent, owner, wake_at"

export const filterValues = (summary: Summary): ReadonlyArray<Value> => [
  summary.status,
  keyOf(summary.agent),
  Number(summary.needsPerson),
  optionalKey(summary.workspace),
  optionalKey(summary.parent),
  optionalKey(summary.owner),
  summary.wakeAt ?? null
]

/** The columns `tenant` and `name` of `surefoot_tenants`. */
export const tenantValues = (tenant: string): ReadonlyArray<Value> => [keyOf(tenant), JSON.stringify({ tenant })]
