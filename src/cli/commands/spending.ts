import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import { type Dimension, dimensions, type Spent } from "../../domain/Spent.js"
import * as Session from "../../run/Session.js"
import * as Command from "../Command.js"
import * as Flag from "../Flag.js"
import { store, withStore } from "../store.js"
import * as Screen from "../terminal/Screen.js"
import { columns, dollars, grouped, jsonLine, oneLine } from "../terminal/text.js"

type Fields = ReadonlyArray<typeof Dimension.Type>

const by: Flag.Flag<Fields> = {
  value: "FIELDS",
  about: `What each row is of; by default, ${dimensions.join()}`,
  read: (given) => {
    const names = new Set(
      given
        .at(-1)
        ?.split(",")
        .map((name) => name.trim().toLowerCase()) ?? dimensions
    )
    const fields = [...names].flatMap((name) => dimensions.filter((known) => known === name))
    return fields.length === names.size
      ? Either.right(fields)
      : Either.left(`must be some of ${dimensions.join(", ")}, with commas between`)
  }
}

const figures = ({ replies, unpriced, usage, cost }: Spent) => [
  ...[replies, usage.inputTokens, usage.outputTokens].map(grouped),
  unpriced === replies ? "unpriced" : `${dollars(cost)}${unpriced > 0 ? ` and ${grouped(unpriced)} unpriced` : ""}`
]

const table = ({ rows, total }: Session.SpendingReport, fields: Fields): string =>
  columns([
    [...fields.map((name) => name.toUpperCase()), "REPLIES", "TOKENS IN", "TOKENS OUT", "COST"],
    ...rows.map((row) => [...fields.map((name) => oneLine(row[name] ?? "-", 100)), ...figures(row)]),
    [...fields.map((_, at) => (at === 0 ? "Total" : "")), ...figures(total)]
  ])
    .map((line, index) => (index === 0 ? Screen.paintResult("dim", line) : line))
    .join("\n")

export const command: Command.Command = Command.make({
  args: [],
  flags: {
    from: Flag.text("DAY", "The first day, in UTC, as in 2026-12-01"),
    to: Flag.text("DAY", "The last day, which is included"),
    tenant: Flag.text("NAME", "Only this tenant's sessions"),
    by,
    store
  },
  run: (_, flags) =>
    Effect.gen(function* () {
      const { from, to, tenant, by } = flags
      const report = yield* withStore(flags, Session.spending({ from, to, tenant, by }))
      if (flags.json) return yield* Screen.print(jsonLine(report))
      if (report.rows.length === 0) Screen.note("There is no spending to report.")
      else yield* Screen.print(table(report, by))
      for (const session of report.unreadable) {
        Screen.note(`Session ${oneLine(session, 1000)} cannot be read, so what it spent may be missing.`)
      }
    })
})
