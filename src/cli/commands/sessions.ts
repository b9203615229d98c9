import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Session from "../../run/Session.js"
import * as Command from "../Command.js"
import * as Flag from "../Flag.js"
import { store, withStore } from "../store.js"
import * as Screen from "../terminal/Screen.js"
import { columns, jsonLine, oneLine } from "../terminal/text.js"

const statuses = ["running", "crashed", "suspended", "completed", "failed", "cancelled"] as const

const ago = (millis: number): string => {
  const minutes = Math.floor(millis / 60_000)
  if (minutes < 1) return "just now"
  if (minutes < 120) return `${minutes}m ago`
  return minutes < 48 * 60 ? `${Math.floor(minutes / 60)}h ago` : `${Math.floor(minutes / 1440)}d ago`
}

const table = (items: ReadonlyArray<Session.Item>, now: number): string => {
  const rows = items.map(({ session, status, updatedAt, agent, title }) => [
    oneLine(session, 1000),
    status,
    ago(now - updatedAt),
    oneLine(agent, 20),
    oneLine(title, 200)
  ])
  const { isTTY, columns: width } = process.stdout
  const room = Math.max(width, 80)
  return columns([["SESSION", "STATUS", "UPDATED", "AGENT", "PROMPT"], ...rows])
    .map((line) => (isTTY && line.length > room ? `${line.slice(0, room - 1).toWellFormed()}…` : line))
    .map((line, index) => (index === 0 ? Screen.paintResult("dim", line) : line))
    .join("\n")
}

export const command: Command.Command = Command.make({
  args: [],
  flags: {
    status: Flag.choice(statuses, "STATUS", `Only ${statuses.slice(0, -1).join(", ")} or cancelled ones`),
    waiting: Flag.toggle("Only those that wait for a person"),
    limit: Flag.count(1, "The most to list; by default, 100"),
    store
  },
  run: (_, flags) =>
    Effect.gen(function* () {
      const { status, waiting, limit = 100 } = flags
      const items: Array<Session.Item> = []
      let cursor: string | undefined
      do {
        const size = Math.min(1000, limit - items.length)
        const page = yield* Session.list({ status, needsPerson: waiting || undefined, limit: size, cursor })
        items.push(...page.items)
        cursor = page.next
      } while (cursor !== undefined && items.length < limit)

      if (items.length === 0) return flags.json ? undefined : Screen.note("There are no sessions to list.")
      yield* Screen.print(flags.json ? items.map(jsonLine).join("\n") : table(items, yield* Clock.currentTimeMillis))
      if (cursor !== undefined) Screen.note(`There are more than these ${limit}: raise --limit to see them.`)
    }).pipe((effect) => withStore(flags, effect))
})
