import { Effect } from "effect"
import { spawnSync } from "node:child_process"
import { Store } from "../../../src/services/Store.js"

/** A word that only this person's data holds. The index of words keeps it as it is. */
export const wordOf = (owner: string) => `qx${owner}zq`

/** The files in a directory that hold the person's word. Another process reads them, or this one would lose its locks. */
export const filesWith = (directory: string, owner: string) => {
  // The index of words stores only the part of a word that differs from the one before it.
  const { status, stdout } = spawnSync("grep", ["-rlaF", wordOf(owner).slice(2), directory], { encoding: "utf8" })
  if (status !== 0 && status !== 1) throw new Error(`grep failed on ${directory}`)
  return stdout.split("\n").slice(0, -1)
}

export const seeded = (seed: number) => (below: number) =>
  Math.floor(((seed = (seed * 48_271) % 2_147_483_647) / 2_147_483_647) * below)

/**
 * Gives each owner `sessions` sessions, which are written side by side so that they share pages, and gives each one's
 * entries. Entries, titles, ids and messages all hold the owner's word.
 */
export const converse = (owners: Array<string>, { appends, seed = 1, sessions = 2 }) =>
  Effect.gen(function* () {
    const store = yield* Store
    const random = seeded(seed * 7919)
    const all = []
    for (let number = 0; number < sessions; number++) {
      for (const owner of owners) {
        const session = `${wordOf(owner)}-${number}`
        all.push({ owner, session, entries: [], journal: yield* store.open(session) })
      }
    }
    for (let count = 0; count < appends; count++) {
      const { entries, journal, owner, session } = all[count < all.length ? count : random(all.length)]
      const text = (most) => `${wordOf(owner)} `.repeat(1 + random(1 + random(most)))
      entries.push({ seq: entries.length + 1, text: text(random(8) === 0 ? 900 : 60) })
      const summary = { status: "completed", agent: "test", title: text(12), needsPerson: false, owner }
      yield* journal.append(entries.slice(-1), { summary })
      if (random(20) === 0) yield* store.post(session, { text: text(30) })
    }
    return all.map(({ journal, ...rest }) => rest)
  }).pipe(Effect.scoped)
