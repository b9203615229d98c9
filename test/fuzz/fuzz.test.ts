import { expect, it } from "vitest"
import { contained } from "../support/contained.js"

// SUREFOOT_FUZZ="SEED FACTOR [TARGET…]" runs FACTOR times as many cases, and larger ones.
const long = process.env.SUREFOOT_FUZZ?.split(" ")

it(
  "damaged input gives every parser's caller a value or a tagged error",
  { timeout: long ? 0 : undefined },
  async () => {
    const { lines, death } = await contained(new URL("main.ts", import.meta.url), long ?? ["1", "1"])
    expect(lines.filter(({ fault }) => fault).slice(0, 10)).toEqual([])
    expect(death).toBeUndefined()
    // A target whose cases all pass, or are all refused, is not reaching its parser.
    const totals = lines.filter((line) => "accepted" in line)
    expect(totals.length).toBeGreaterThan(0)
    expect(
      totals.filter(({ accepted, refused, refusesAll }) => refused === 0 || (accepted === 0 && !refusesAll))
    ).toEqual([])
  }
)
