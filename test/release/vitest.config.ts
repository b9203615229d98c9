import { fileURLToPath } from "node:url"
import { defineConfig } from "vitest/config"
import suite from "../../vitest.config.js"
import { built, isInHistory, upgraded } from "./history.js"
import { releases } from "./releases.js"

/** Those of a release's tests that use its public names alone, and are quick. */
const ownTests = [
  "test/docs/run.test.ts",
  "test/durable/{control,example,pauses,recovery}.test.ts",
  "test/run/*.test.ts",
  "test/server/{Server,McpServer,frontEnds,readiness,tenants}.test.ts",
  "test/team/{Team,examples,subagents}.test.ts"
]

const available = releases.filter(isInHistory)

// Before any worker starts, so that no two build at once and no test's time limit counts the build.
available.forEach(built)

const project = (name: string, test: object) => ({ ...suite, test: { ...suite.test, name, exclude: [], ...test } })

export default defineConfig({
  test: {
    ...suite.test,
    projects: [
      project("today", { include: ["test/release/*.slow.ts"] }),
      ...available.map((release) =>
        project(release.commit, {
          root: upgraded(release),
          include: ownTests,
          setupFiles: [fileURLToPath(new URL("skipCorrected.ts", import.meta.url))],
          provide: { corrected: release.corrected }
        })
      )
    ]
  }
})
