import { ConfigProvider, Effect } from "effect"
import { mkdirSync, writeFileSync } from "node:fs"
import { dirname, join } from "node:path"
import { Hooks, Run } from "surefoot"
import * as Workspace from "surefoot/workspace/Workspace"
import { collect, given, resultsIn } from "../support/agents.js"
import { testDirectory } from "../support/directory.js"

/** Writes files. One that is neither text nor bytes is written as JSON, a value to a line. */
export const put = (directory, files) => {
  for (const [path, content] of Object.entries(files)) {
    mkdirSync(dirname(join(directory, path)), { recursive: true })
    const isRaw = typeof content === "string" || Buffer.isBuffer(content)
    writeFileSync(join(directory, path), isRaw ? content : JSON.stringify(content, null, 2))
  }
  return directory
}

export const skill = (name, description = `About ${name}`) =>
  `---\nname: ${name}\ndescription: ${description}\n---\n\nDo ${name} well.\n`

/** A repository, and a user with a home and an environment of their own. */
export const repository = (files = {}, own = {}, variables = {}) => {
  const home = testDirectory()
  const root = put(join(home, "repo"), { ".git/HEAD": "", ...files })
  const user = put(join(home, ".config/surefoot"), own)
  const environment = ConfigProvider.fromMap(new Map(Object.entries({ HOME: home, ...variables })))
  const asUser = (effect) => Effect.withConfigProvider(effect, environment)
  return {
    home,
    root,
    user,
    asUser,
    survey: (options = {}, path = "") => asUser(Workspace.survey(join(root, path), options)),
    open: (options = {}, path = "") =>
      asUser(Workspace.open(join(root, path), { ...options, settings: { sandbox: "host", ...options.settings } }))
  }
}

/** One turn of a workspace's own agent, with a scripted model. */
export const turnIn = (workspace, script = ["Done."]) =>
  given(script, function* (model) {
    const { events, error } = yield* collect(Run.stream(yield* workspace.agent, "go")).pipe(
      Effect.provide([Hooks.layer(workspace.hooks), workspace.sandbox])
    )
    const last = model.requests.at(-1)
    const notices = events.flatMap((event) => (event._tag === "Notice" ? event.message : []))
    return { error, notices, instructions: last?.instructions, results: last && resultsIn(last) }
  })
