export interface Release {
  readonly commit: string
  /**
   * Its own tests that expect a result which was wrong and has been corrected since. They are skipped. A `title` is the
   * test's own, without its suite's, and the `reason` says why the old result was wrong.
   */
  readonly corrected: ReadonlyArray<{ readonly file: string; readonly title: string; readonly reason: string }>
}

/** Every release that today's build must get along with. */
export const releases: ReadonlyArray<Release> = [
  {
    commit: "d290ec9",
    corrected: [
      {
        file: "test/durable/pauses.test.ts",
        title: "a blank question, a reply that does not fit, a denial and a wait that is too long are error results",
        reason: "It expects a reply that does not fit to use up its question. The reply is now refused."
      },
      {
        file: "test/server/Server.test.ts",
        title: "steers, signals, cancels and reconciles, and the server wakes what is due",
        reason:
          "It takes a tool that interrupts itself for a crash, which left a client waiting. That now fails the turn."
      },
      {
        file: "test/memory/agent.test.ts",
        title: "a model remembers, recalls and forgets, and cannot choose the scope",
        reason: "It expects undeclared keys to be dropped in silence. Such a call now gets an error result."
      }
    ]
  }
]
