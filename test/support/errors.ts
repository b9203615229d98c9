import { Arbitrary, FastCheck, Schema } from "effect"
import { Errors } from "surefoot"

export const errorClasses = Object.entries(Errors).filter(([, value]) => value.definition !== undefined)
const request = { request: "r", kind: "approval", call: "c", name: "n", input: { a: 1 } }
const structured = { requests: [request], calls: [{ call: "c", name: "n", input: {}, idempotencyKey: "k" }] }

const sample = ([name, field]) => {
  const schema = field.from ?? field
  const values = () => FastCheck.sample(Arbitrary.make(Schema.typeSchema(schema)), { seed: 1, numRuns: 50 })
  return [
    name,
    structured[name] ?? values().find((value) => typeof value !== "number" || (Number.isFinite(value) && value > 0))
  ]
}

/** Fields that fit an error class. */
export const sampleOf = (Class) => {
  const { fields = {}, reasons } = Class.definition
  return {
    ...Object.fromEntries(Object.entries(fields).map(sample)),
    ...(reasons && { reason: Object.keys(reasons)[0] })
  }
}
