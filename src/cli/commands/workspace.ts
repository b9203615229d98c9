import * as Effect from "effect/Effect"
import * as Location from "../../stores/Location.js"
import * as StoredWorkspaces from "../../workspace/StoredWorkspaces.js"
import * as Command from "../Command.js"
import * as Flag from "../Flag.js"
import { store } from "../store.js"
import * as Screen from "../terminal/Screen.js"
import { columns, counted, exact, jsonLine, oneLine, plain, quote } from "../terminal/text.js"
import { headline, patchOf } from "../workspace/patch.js"

/** A command that works on the workspaces of the store that `--store` names. */
const action = <const Names extends ReadonlyArray<string>, F extends Flag.Flags>(
  args: Names,
  flags: F,
  run: (
    workspaces: StoredWorkspaces.StoredWorkspacesService,
    ...given: Parameters<Parameters<typeof Command.make<Names, F>>[0]["run"]>
  ) => Effect.Effect<void, unknown>,
  { creates = false } = {}
): Command.Command =>
  Command.make<Names, F>({
    args,
    flags: { ...flags, store },
    run: (args, flags, typed) =>
      Effect.flatMap(StoredWorkspaces.make(), (workspaces) => run(workspaces, args, flags, typed)).pipe(
        Effect.provide(Location.layer(typed.store, { create: creates || typed.store === undefined }))
      )
  })

const table = <A>(json: boolean, items: ReadonlyArray<A>, titles: Array<string>, row: (item: A) => Array<string>) => {
  if (items.length === 0) return Effect.sync(() => json || Screen.note("There are none to list."))
  return Screen.print((json ? items.map(jsonLine) : columns([titles, ...items.map(row)])).join("\n"))
}

const time = (at: number): string => new Date(at).toISOString().replace(/\.\d+/, "")

const session = Flag.text("ID", "That session's draft, in place of a version")

const atOf = (action: string, flag: string, version: number | undefined, session: string | undefined) =>
  version !== undefined && session !== undefined
    ? Command.misuse(`workspace ${action}`, flag, `Give ${flag} or --session, not both.`)
    : Effect.succeed(session === undefined ? version : { session })

const notPiped = (action: string, file: string) =>
  file === "-"
    ? Command.misuse(`workspace ${action}`, "FILE", "FILE must be a file: a workspace cannot go through a pipe.")
    : Effect.succeed(file)

const create = action(
  ["NAME", "[DIR]"],
  { exclude: Flag.repeated("PATTERN", "Leave out what this .gitignore line matches; may be repeated") },
  (workspaces, [name, directory], { exclude, json }) =>
    Effect.gen(function* () {
      const made = yield* workspaces.create(name, { directory, exclude })
      for (const { path, why } of made.skipped) Screen.note(`Left out ${quote(path)}: ${why}.`)
      yield* Screen.result(json, { name, ...made }, `Created ${name} with ${counted(made.entries, "path")}.`)
    }),
  { creates: true }
)

const list = action([], {}, (workspaces, _, { json }) =>
  Effect.flatMap(workspaces.list, (all) =>
    table(json, all, ["WORKSPACE", "VERSION", "CHANGED"], ({ name, version, at }) => [name, `${version}`, time(at)])
  )
)

const history = action(["NAME"], {}, (workspaces, [name], { json }) =>
  Effect.flatMap(workspaces.history(name), (versions) =>
    table(json, versions, ["VERSION", "MADE", "PATHS", "BY"], ({ version, at, changes, origin, ...by }) => [
      `${version}`,
      time(at),
      `${changes}`,
      [
        origin === "rollback" ? `rollback to ${by.restored}` : origin,
        ...(by.session === undefined ? [] : [`session ${oneLine(by.session, 200)}`]),
        ...(by.turn === undefined ? [] : [`turn ${by.turn}`]),
        ...(by.actor === undefined ? [] : [`actor ${oneLine(by.actor, 200)}`])
      ].join(", ")
    ])
  )
)

const drafts = action(["NAME"], {}, (workspaces, [name], { json }) =>
  Effect.flatMap(workspaces.drafts(name), (all) =>
    table(json, all, ["SESSION", "MODE", "BASE", "PATHS"], ({ session, mode, base, changes }) => [
      oneLine(session, 1000),
      mode,
      `${base}`,
      `${changes}`
    ])
  )
)

const diff = action(
  ["NAME"],
  {
    from: Flag.count(0, "The earlier version; by default, the one that the other was made from"),
    to: Flag.count(1, "The later version; by default, the latest"),
    session,
    names: Flag.toggle("Print only the paths")
  },
  (workspaces, [name], flags) =>
    Effect.gen(function* () {
      // Both sides are fixed first, so that a commit meanwhile cannot mix two versions.
      const after = (yield* atOf("diff", "--to", flags.to, flags.session)) ?? (yield* workspaces.history(name)).length
      const draft = (yield* workspaces.drafts(name)).find(({ session }) => session === flags.session)
      const before = flags.from ?? (typeof after === "number" ? after - 1 : draft?.base)
      for (const difference of yield* workspaces.diff(name, { from: before, to: after })) {
        const read = (side: "before" | "after") => workspaces.read(name, difference.path, { before, after }[side])
        if (flags.json) yield* Screen.print(jsonLine(difference))
        else yield* Screen.print(exact(flags.names ? headline(difference) : yield* patchOf(difference, read)))
      }
    })
)

const rollback = action(["NAME", "VERSION"], {}, (workspaces, [name, given], { json }) =>
  Effect.gen(function* () {
    if (!/^\d{1,15}$/.test(given)) {
      return yield* Command.misuse("workspace rollback", "VERSION", "VERSION must be a number from the history.")
    }
    const version = yield* workspaces.rollback(name, Number(given))
    yield* Screen.result(json, { name, version }, `Version ${version} of ${name} has the files of version ${given}.`)
  })
)

const commit = action(
  ["NAME", "SESSION"],
  { prefer: Flag.choice(["draft", "workspace"], "SIDE", "Whose files win a conflict: draft or workspace") },
  (workspaces, [name, session], { prefer, json }) =>
    Effect.flatMap(workspaces.commit(name, session, { prefer }), (version) =>
      Screen.result(json, { name, version }, `${name} is at version ${version}.`)
    )
)

const discard = action(["NAME", "SESSION"], {}, (workspaces, [name, session], { json }) =>
  Effect.flatMap(workspaces.discard(name, session), () =>
    Screen.result(json, { name, session }, plain(`Discarded the draft of session ${session}.`))
  )
)

const checkout = action(
  ["NAME", "DIR"],
  { version: Flag.count(1, "The version; by default, the latest"), session },
  (workspaces, [name, directory], { version, session, json }) =>
    Effect.gen(function* () {
      yield* workspaces.checkout(name, directory, yield* atOf("checkout", "--version", version, session))
      yield* Screen.result(json, { name, directory }, plain(`Wrote the files of ${name} to ${directory}.`))
    })
)

const exportTo = action(
  ["NAME", "FILE"],
  { "without-drafts": Flag.toggle("Export even though a session has changes that await their commit") },
  (workspaces, [name, file], flags) =>
    Effect.gen(function* () {
      yield* workspaces.export(name, yield* notPiped("export", file), { withoutDrafts: flags["without-drafts"] })
      yield* Screen.result(flags.json, { name, file }, plain(`Wrote ${name} to ${file}.`))
    })
)

const importFrom = action(
  ["FILE"],
  { as: Flag.text("NAME", "The name to give it; by default, its own") },
  (workspaces, [file], { as, json }) =>
    Effect.gen(function* () {
      const name = yield* workspaces.import(yield* notPiped("import", file), { name: as })
      yield* Screen.result(json, { name }, `Imported ${name}.`)
    }),
  { creates: true }
)

const remove = action(["NAME"], {}, (workspaces, [name], { json }) =>
  Effect.flatMap(workspaces.remove(name), () => Screen.result(json, { name }, `Removed ${name} and its history.`))
)

const actions = new Map<string, readonly [about: string, command: Command.Command]>([
  ["create", ["Store a copy of a directory, or start empty", create]],
  ["list", ["List the stored workspaces", list]],
  ["history", ["List the versions, and the turns that made them", history]],
  ["diff", ["Show what a version or a draft changed", diff]],
  ["rollback", ["Add a version that has the files of an earlier one", rollback]],
  ["checkout", ["Write the files into a new directory", checkout]],
  ["drafts", ["List the sessions that have uncommitted changes", drafts]],
  ["commit", ["Commit a session's draft, as after a conflict", commit]],
  ["discard", ["Throw a session's draft away", discard]],
  ["export", ["Write every version as one checksummed file", exportTo]],
  ["import", ["Store a workspace from an exported file", importFrom]],
  ["remove", ["Delete a workspace with its history and drafts", remove]]
])

export const command: Command.Command = (name, about, [word = "--help", ...words]) => {
  const found = actions.get(word)
  if (found) return found[1](`${name} ${word}`, found[0], words)
  if (word !== "--help" && word !== "-h") {
    const message = word.startsWith("-") ? "The action comes first." : `${name} has no action ${oneLine(word, 40)}.`
    return Command.misuse(name, "action", message)
  }
  const rows = columns(Array.from(actions, ([word, [about]]) => [`  ${word}`, about]))
  return Screen.print([`${about}.`, "", `Usage: surefoot ${name} ACTION [ARGUMENTS] [FLAGS]`, "", ...rows].join("\n"))
}
