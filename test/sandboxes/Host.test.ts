import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import { execFile } from "node:child_process"
import { promisify } from "node:util"
import * as Host from "surefoot/sandboxes/Host"
import { describe, expect, it } from "vitest"
import { sandboxContract } from "../../src/testing/SandboxContract.js"
import { bundle } from "../support/bundle.js"
import { scopedDirectory, testDirectory } from "../support/directory.js"

describe("the host sandbox", () => {
  const layer = Layer.unwrapScoped(Effect.map(scopedDirectory, (directory) => Host.layer({ directory })))
  for (const { name, run } of sandboxContract(layer)) it(name, () => Effect.runPromise(run))

  it("a command that prints 1 GB raises the process's memory by under 50 MB", async () => {
    const { stdout } = await promisify(execFile)(process.execPath, [
      bundle(new URL("fixtures/command.ts", import.meta.url)),
      "Host",
      JSON.stringify({ directory: testDirectory() }),
      "echo head; head -c 1000000000 /dev/zero; echo tail"
    ])
    const result = JSON.parse(stdout)
    console.log(result.rise)
    expect(result.stdout).toMatch(/^head\n\0+\n\[… 999967242 bytes left out …\]\n\0+tail\n$/)
    expect(result.rise).toBeLessThan(50e6)
  })
})
