import * as ConfigProvider from "effect/ConfigProvider"
import * as Context from "effect/Context"
import { beforeEach } from "vitest"
import { skipped } from "./differences.js"

// Effect 4 reads the environment once, and tests change it.
Object.assign(Context.get(Context.empty(), ConfigProvider.ConfigProvider), {
  load: (path) => ConfigProvider.fromEnv().load(path)
})

beforeEach(({ task, skip }) => {
  const found = skipped.find(([name]) => task.name.startsWith(name))
  if (found) skip(found[1])
})
