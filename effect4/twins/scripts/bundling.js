// A copy of Effect 4 cannot read a `Redacted` value that another copy has made. An agent's module and @effect/sql-pg load
// the installed copy, so a bundle must leave that module to it.

export const inlinedInTests = /^$/

const sharedRedacted = {
  name: "shared Redacted",
  setup: (build) =>
    build.onResolve({ filter: /\/Redacted(\.js)?$/ }, () => ({ path: "effect/Redacted", external: true }))
}

export const plugins = [sharedRedacted]

/** They are part of Effect 4. */
export const inlineExporters = async () => {}
