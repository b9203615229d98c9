import { expect } from "vitest"

/**
 * The ledger's vocabulary. A row is another runtime's error, the situation, and what Surefoot promises in it. Each
 * promise holds its own proof, so the tests and docs/coming-from.md cannot drift apart.
 *
 * A proof is a function that gives an Effect, or a generator. It runs in a scope with all four services, where the
 * model is `echo` ("+a +b" calls those tools, and the answer is their results), and is given `{ model, logs }`.
 */

/** `error` is a tag, then a reason if the tag has any. `also` checks the rest of what `note` says, given the error. */
export const fails = (error: string, provoke, note?: string, also?) => ({ kind: "fails", error, provoke, note, also })

/** The model is shown an error result that matches `words`, and the turn goes on. */
export const tells = (note: string, words: RegExp, provoke) => ({ kind: "tells", note, words, provoke })

/** Behaviour that is no error. `prove` makes its own assertions. */
export const shows = (note: string, prove) => ({ kind: "shows", note, prove })

/** The proof needs something that is slow or may be absent. system.test.ts runs it, and adds that to what it is given. */
export const needing = (needs: string, promise) => ({ ...promise, needs })

/** The compiler has one complaint about this program, which matches `words`. */
export const doesNotCompile = (note: string, words: RegExp, program: string) =>
  needing(
    "compiler",
    shows(note, function* ({ complaintsAbout }) {
      expect(complaintsAbout(program)).toEqual([expect.stringMatching(words)])
    })
  )

export const row = (theirs: string, situation: string, ...promises) => ({ theirs, situation, promises })
