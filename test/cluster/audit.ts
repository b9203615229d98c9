import { createHash } from "node:crypto"

const countOf = (items, test) => items.filter(test).length

const groups = (items, keyOf) => {
  const found = new Map()
  for (const item of items) found.set(keyOf(item), [...(found.get(keyOf(item)) ?? []), item])
  return found
}

/**
 * Holds what the witness wrote against the journals, given as rows of a session and an entry's text. Each count should
 * be zero.
 */
export const audit = (witnessed, rows) => {
  const entries = rows.map(([session, text]) => ({
    session,
    ...JSON.parse(text),
    digest: createHash("md5").update(text).digest("hex")
  }))
  const digests = new Map(entries.map(({ session, seq, digest }) => [`${session} ${seq}`, digest]))
  const acknowledged = witnessed
    .filter(({ kind }) => kind === "ack")
    .flatMap(({ session, run, entries }) => entries.map(([seq, digest]) => ({ key: `${session} ${seq}`, run, digest })))
  const effects = groups(
    witnessed.filter(({ kind }) => kind === "effect"),
    ({ session, n }) => `${session} ${n}`
  )
  const facts = (tag) => entries.filter(({ fact }) => fact._tag === tag)
  const calls = facts("Replied").flatMap(({ session, fact }) =>
    fact.content.filter(({ type }) => type === "call").map(({ input }) => `${session} ${input.n}`)
  )
  return {
    repeatedEffects: countOf([...effects.values()], (all) => all.length > 1),
    missingEffects: countOf(calls, (key) => !effects.has(key)),
    // Whoever takes a session over writes the next entry, so a write by the holder before it claims the same place.
    staleWrites: countOf([...groups(acknowledged, ({ key }) => key).values()], (all) =>
      all.some(({ run }) => run !== all[0].run)
    ),
    lostEntries: countOf(acknowledged, ({ key, digest }) => digests.get(key) !== digest),
    secondTurns: countOf([...groups(facts("TurnStarted"), ({ session }) => session).values()], (all) => all.length > 1),
    failedTurns: countOf(
      facts("TurnEnded"),
      ({ fact }) => fact.status === "failed" && fact.error._tag !== "ResumeReplayBlocked"
    )
  }
}

export const clean = {
  repeatedEffects: 0,
  missingEffects: 0,
  staleWrites: 0,
  lostEntries: 0,
  secondTurns: 0,
  failedTurns: 0
}

/** What a reader makes of events, whether it heard them live or from the journal. */
export const transcriptOf = (events) => {
  const lines = []
  let text = ""
  let afterPause = false
  for (const event of events) {
    // A run that follows a pause first names its open calls again.
    if (event._tag === "ToolCalled" && afterPause) continue
    afterPause = event._tag === "TurnEnded" || (afterPause && event._tag === "TurnStarted")
    if (event._tag === "TextDelta") text += event.text
    else if (event._tag === "StepRetried") text = ""
    else if (event._tag === "StepEnded") [, text] = [lines.push(text), ""]
    else if (event._tag !== "StepStarted") lines.push(`${event._tag} ${event.call ?? event.status ?? ""}`)
  }
  return lines
}
