import { Schema } from "effect"
import { Errors } from "surefoot"

export const errorClasses = Object.entries(Errors).filter(([, value]) => value.definition !== undefined)
const request = { request: "r", kind: "approval", call: "c", name: "n", input: { a: 1 } }
const structured = { requests: [request], calls: [{ call: "c", name: "n", input: {}, idempotencyKey: "k" }] }

const candidates = [7, "text", true, ["text"], [{ code: "code", message: "text" }]]

const sample = ([name, field]) => {
  const fits = Schema.is(Schema.Struct({ value: field }))
  return [name, structured[name] ?? candidates.find((value) => fits({ value }))]
}

/** Fields that fit an error class. */
export const sampleOf = (Class) => {
  const { fields = {}, reasons } = Class.definition
  return {
    ...Object.fromEntries(Object.entries(fields).map(sample)),
    ...(reasons && { reason: Object.keys(reasons)[0] })
  }
}
