import type { Json } from "../../../domain/Json.js"
import type { Cost } from "../../../domain/Usage.js"

const whole = new Intl.NumberFormat("en")
const cents = new Intl.NumberFormat("en", { style: "currency", currency: "USD" })
const fractions = new Intl.NumberFormat("en", { style: "currency", currency: "USD", maximumSignificantDigits: 2 })
const time = new Intl.DateTimeFormat(undefined, { timeStyle: "short" })
const day = new Intl.DateTimeFormat(undefined, { dateStyle: "medium" })

export const count = (amount: number, unit?: string): string =>
  `${whole.format(amount)}${unit === undefined ? "" : ` ${unit}${amount === 1 ? "" : "s"}`}`

export const dollars = (cost: Cost): string =>
  cost === null ? "unpriced" : (cost > 0 && cost < 0.1 ? fractions : cents).format(cost)

export const spent = (steps: number, tokens: number, cost: Cost): string =>
  `${count(steps, "step")} · ${count(tokens, "token")} · ${dollars(cost)}`

export const when = (millis: number): string => (day.format(millis) === day.format() ? time : day).format(millis)

export const readable = (value: Json): string => (typeof value === "string" ? value : JSON.stringify(value, null, 2))

/** Spells out the characters that could hide or reorder what a person is asked to approve. */
export const revealed = (text: string): string =>
  text.replace(
    /(?![\n\t])[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu,
    (character) => `⟨U+${(character.codePointAt(0) ?? 0).toString(16).toUpperCase().padStart(4, "0")}⟩`
  )
