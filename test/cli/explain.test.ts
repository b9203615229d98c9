import { readFileSync } from "node:fs"
import { format } from "prettier"
import { Errors } from "surefoot"
import { expect, it } from "vitest"
import { commands } from "../../src/cli/commands.js"
import { page } from "../../src/cli/reference.js"
import { user } from "./cli.js"

it("docs/errors.md says what the error classes say", async () => {
  await expect(await format(page(), { parser: "markdown" })).toMatchFileSnapshot("../../docs/errors.md")
})

it("explain gives an error's meaning and each reason's remedy, however its tag is spelled", async () => {
  const { surefoot } = await user()
  const { stdout } = await surefoot(["explain", "store-unavailable"])
  const { message, remedy } = new Errors.StoreUnavailable({ reason: "full" })
  expect(stdout).toContain(message)
  expect(stdout).toMatch(new RegExp(`full +retryable +${remedy}`))
  expect((await surefoot(["explain", "--json"])).events).toContainEqual(
    expect.objectContaining({ tag: "Suspended", exitStatus: 4 })
  )
  expect(await surefoot(["explain", "Quota"])).toMatchObject({
    status: 2,
    stderr: expect.stringContaining("Try QuotaExceeded.")
  })
})

it("docs/cli.md names every command, and every flag that a command's help lists", async () => {
  const { surefoot } = await user()
  const docs = readFileSync(new URL("../../docs/cli.md", import.meta.url), "utf8")
  for (const name of commands.keys()) {
    const { status, stdout } = await surefoot([name, "--help"])
    expect(status).toBe(0)
    for (const word of [`\`${name}`, ...(stdout.match(/--[a-z-]+/g) ?? [])]) expect(docs).toContain(word)
  }
})
