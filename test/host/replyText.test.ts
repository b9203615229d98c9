import { FastCheck as fc } from "effect"
import { expect, it } from "vitest"
import { replyText } from "../../src/host/replyText.js"

const deltas = fc.array(fc.constantFrom("a", "b", "ab", ""), { maxLength: 4 })
const attempts = fc.array(fc.tuple(fc.constantFrom("StepRetried", "StepStarted"), deltas), {
  minLength: 1,
  maxLength: 4
})

const updatesOf = (mode, tries, last) =>
  tries
    .flatMap(([_tag, texts]) => [{ _tag }, ...texts.map((text) => ({ _tag: "TextDelta", text }))])
    .concat({ _tag: last })
    .flatMap(replyText(mode))

it.each(["restart", "continue", "hold"])(
  "with %s, a reader is left with the last attempt, or nothing if it was cut off",
  (mode) =>
    fc.assert(
      fc.property(attempts, fc.constantFrom("StepEnded", "TurnEnded"), (tries, last) => {
        const updates = updatesOf(mode, tries, last)
        const shown = updates.reduce((had, { discard, text }) => (discard ? "" : had) + text, "")
        expect(shown).toBe(last === "StepEnded" ? tries.at(-1)[1].join("") : "")
        if (mode === "hold") expect(updates.some(({ discard }) => discard)).toBe(false)
      }),
      { seed: 1, numRuns: 300 }
    )
)

it("with continue, an attempt that repeats the last one adds only what is new", () => {
  const tries = [
    ["StepStarted", ["Hel"]],
    ["StepRetried", ["He", "llo"]]
  ]
  expect(updatesOf("continue", tries, "StepEnded")).toMatchObject([
    { discard: false, text: "Hel" },
    { discard: false, text: "lo" }
  ])
})
