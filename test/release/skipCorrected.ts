import { beforeEach, inject } from "vitest"

beforeEach(({ task, skip }) => {
  const entry = inject("corrected").find(({ file, title }) => file === task.file.name && title === task.name)
  if (entry === undefined) return
  if (!entry.reason?.trim()) throw new Error("Say in releases.ts why the result that this test expects was wrong.")
  skip(entry.reason)
})
