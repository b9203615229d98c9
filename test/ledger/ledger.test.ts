import { expect, it } from "vitest"
import { errorClasses } from "../support/errors.js"
import { page } from "./page.js"
import { promises, prove } from "./prove.js"

// system.test.ts proves the others.
for (const promise of promises) if (promise.needs === undefined) prove(promise)

it("every tag and reason is provoked, and none is provoked that the reference lacks", () => {
  const known = errorClasses.flatMap(([tag, { definition }]) =>
    definition.reasons ? Object.keys(definition.reasons).map((reason) => `${tag} ${reason}`) : tag
  )
  const provoked = new Set(promises.flatMap(({ error }) => error ?? []))
  expect(Array.from(provoked).sort()).toEqual(known.sort())
})

it("docs/coming-from.md says what the table says", async () => {
  await expect(page()).toMatchFileSnapshot("../../docs/coming-from.md")
})
