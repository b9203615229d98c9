import { execFile } from "node:child_process"
import { join } from "node:path"
import { promisify } from "node:util"
import { expect, it } from "vitest"
import { bundle, root } from "../support/bundle.js"
import { testDirectory } from "../support/directory.js"

it("the refund desk pays what a manager of that company approved, within its limit, and says who did", async () => {
  const program = bundle(join(root, "examples/desk/day.ts"))
  const { stdout } = await promisify(execFile)(process.execPath, [program, "10"], { cwd: testDirectory() })
  expect(stdout.trimEnd().split("\n")).toEqual([
    "acme's clerk asks for 40 euros: Suspended",
    "globex's manager approves it: NoSuchSession",
    "acme's clerk approves it: ActorForbidden",
    "The bank: acme pays 40 euros for order A1, asked by clerk",
    "acme's manager approves it: refunded",
    "acme's clerk removes the session: ActorForbidden",
    "globex's clerk asks for 25 euros, with the same id: Suspended",
    "The bank: globex pays 25 euros for order G1, asked by clerk",
    "globex's manager approves it: refunded",
    "globex's clerk asks again: BudgetExhausted",
    "acme's clerk asks for 900 euros: Suspended",
    "acme's inbox: Refund 900 euros for order A2",
    "globex's inbox: empty",
    "acme's manager approves it: ActorForbidden",
    `acme's audit: ticket-1 {"order":"A1","euros":40} Allow by manager`,
    `acme's audit: ticket-2 {"order":"A2","euros":900} Deny by the clock`
  ])
})
