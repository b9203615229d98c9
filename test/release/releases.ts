export interface Release {
  readonly commit: string
  /**
   * Its own tests that expect a result which was wrong and has been corrected since. They are skipped. A `title` is the
   * test's own, without its suite's, and the `reason` says why the old result was wrong.
   */
  readonly corrected: ReadonlyArray<{ readonly file: string; readonly title: string; readonly reason: string }>
}

/** Every release that today's build must get along with. */
export const releases: ReadonlyArray<Release> = [{ commit: "d290ec9", corrected: [] }]
