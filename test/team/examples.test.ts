import { execFile, spawn } from "node:child_process"
import { once } from "node:events"
import { join } from "node:path"
import { promisify } from "node:util"
import { expect, it } from "vitest"
import { bundle, root } from "../support/bundle.js"
import { testDirectory } from "../support/directory.js"

const example = (name) => bundle(join(root, "examples", `${name}.ts`))
const run = async (name, ...args) => (await promisify(execFile)(process.execPath, [example(name), ...args])).stdout

it("the batch goes on where a kill stopped it", async () => {
  const database = join(testDirectory(), "batch.db")
  const first = spawn(process.execPath, [example("batch-extraction"), database], {
    stdio: ["ignore", "pipe", "inherit"]
  })
  first.stdout.on("data", (text) => String(text).includes("300 done") && first.kill("SIGKILL"))
  expect(await once(first, "exit")).toEqual([null, "SIGKILL"])
  const [, total, requests] = /(\d+) euros in all, with (\d+) requests/
    .exec(await run("batch-extraction", database))
    .map(Number)
  expect(total).toBe(500_500)
  expect(requests).toBeLessThanOrEqual(700)
})

it("the support team hands off, waits for approval and refunds once", async () => {
  expect(await run("support-team")).toBe(
    'Approving refund {"orderId":"42"}\nRefunding order 42\nYour refund is on its way.\n'
  )
})

it("the research joins its subagents' findings and cost", async () => {
  expect(await run("research")).toBe("A summary of 3 findings. 3 subagents, 500 input tokens.\n")
})
