import { isJsonArray, isJsonObject, isTooDeep, type Json, type JsonObject } from "../../domain/Json.js"

// Servers send null, nothing or another type for any field, so a field of the wrong type reads as an absent one.

const noFields: JsonObject = {}
const noItems: ReadonlyArray<Json> = []

export const objectAt = (value: Json | undefined): JsonObject => (isJsonObject(value) ? value : noFields)

export const arrayAt = (value: Json | undefined): ReadonlyArray<Json> => (isJsonArray(value) ? value : noItems)

export const stringAt = (value: Json | undefined): string => (typeof value === "string" ? value : "")

export const countAt = (value: Json | undefined): number =>
  typeof value === "number" && value > 0 && value < Infinity ? value : 0

/** Parses JSON with no allocation beside the value, since it runs once for each frame. */
export const jsonIn = (text: string): Json | undefined => {
  try {
    // Without a reviver, JSON.parse gives JSON and nothing else.
    const value = JSON.parse(text) as Json
    return isTooDeep(text, value) ? undefined : value
  } catch {
    return undefined
  }
}
