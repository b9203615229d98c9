import { expect } from "vitest"
import { contained } from "../support/contained.js"
import { areas } from "./areas.js"
import { trialsOf } from "./Row.js"

/** The heap's cap is enforced as the attempts run. Buffers lie outside it, so the process's peak is checked too. */
export const caps = {
  quick: { heapMiB: 384, peakMiB: 1024, silence: 30_000 },
  thorough: { heapMiB: 2048, peakMiB: 4096, silence: 900_000 }
}

/** Makes a run's attempts in one child process. SUREFOOT_LIMITS is a pattern that chooses rows, and prints their costs. */
export const tryAll = async (mode: keyof typeof caps) => {
  const only = process.env.SUREFOOT_LIMITS
  const { lines, death } = await contained(new URL("main.ts", import.meta.url), [mode, only ?? ""], caps[mode])
  const made = lines.filter((line) => "millis" in line)
  if (only) console.log(made.map(({ trial, millis, peakMiB }) => `${millis} ms, ${peakMiB} MiB, ${trial}`).join("\n"))
  expect([
    ...made.flatMap(({ trial, fault }) => (fault ? `${trial}: ${fault}` : [])),
    ...(death ? [death] : [])
  ]).toEqual([])
  expect(made.find(({ peakMiB }) => peakMiB > caps[mode].peakMiB)).toBeUndefined()
  if (!only)
    expect(made).toHaveLength(
      areas.flatMap(({ rows }) => rows.flatMap((row) => trialsOf(row, mode === "thorough"))).length
    )
}
