import { execFile, spawn } from "node:child_process"
import { once } from "node:events"
import { existsSync, readFileSync } from "node:fs"
import { join } from "node:path"
import { promisify } from "node:util"
import { expect, it, onTestFinished } from "vitest"
import { bundle, root } from "../support/bundle.js"
import { testDirectory } from "../support/directory.js"

it("the example's refund is approved from a second process after the first was killed, and paid once", async () => {
  const cwd = testDirectory()
  const program = bundle(join(root, "examples/refund/refund.ts"))
  const first = spawn(process.execPath, [program], { cwd, stdio: ["ignore", "pipe", "inherit"] })
  onTestFinished(() => void first.kill("SIGKILL"))
  expect(String(await once(first.stdout, "data"))).toContain('Waiting for approval of refund {"orderId":"42"}')
  first.kill("SIGKILL")
  expect(await once(first, "close")).toEqual([null, "SIGKILL"])
  expect(existsSync(join(cwd, "bank.txt"))).toBe(false)

  const approve = async () => (await promisify(execFile)(process.execPath, [program, "approve"], { cwd })).stdout
  expect(await approve()).toBe("The session is crashed, with 1 open request(s).\nOrder 42 is refunded.\n")
  expect(await approve()).toContain("has no turn to resume")
  expect(readFileSync(join(cwd, "bank.txt"), "utf8")).toMatch(/^\S+ 42\n$/)
})
