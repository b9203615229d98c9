import * as Model from "surefoot/providers/Model"
import { describe, expect, it } from "vitest"
import { contract } from "./contract.js"

// These spend money, so they run only for the models that SUREFOOT_LIVE names, with keys from the usual variables.
const models = process.env.SUREFOOT_LIVE?.split(/[\s,]+/).filter(Boolean) ?? []

describe.each(models)("%s, live", (model) => {
  it.each(Object.entries(contract))("%s", (_, check) => check(Model.layer(model)))
})

it("the contract fails for a model that cannot be reached", () =>
  expect(contract["streams text"](Model.layer("nobody/nothing"))).rejects.toThrow("not a known provider"))
