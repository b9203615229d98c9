import { expect, it } from "vitest"
import { complaintsAbout } from "../support/compiler.js"

const source = `
  import { SessionBusy } from "surefoot/Errors"
  const error = new SessionBusy({ reason: "held", session: "s" })
  export const right = error.reason === "lease-lost"
  export const made = new SessionBusy({ reason: "hold", session: "s" })
  export const compared = error.reason === "lease-last"
`

it("a misspelt reason does not compile in src, where an error is made or where its reason is compared", () => {
  expect(complaintsAbout(source, "tsconfig.json")).toEqual([
    expect.stringMatching(/"hold".* is not assignable/),
    expect.stringMatching(/"lease-last".* no overlap/)
  ])
})

it("a user's code may name a reason that this release lacks", () => {
  expect(complaintsAbout(source, "tsconfig.build.json")).toEqual([])
})
