import { existsSync, writeFileSync } from "node:fs"
import { join } from "node:path"
import { describe, expect, it } from "vitest"
import { describeWith, program } from "../support/needs.js"
import { bash, user } from "./cli.js"

describe("where nothing isolates", () => {
  it("the default says that commands run unconfined, and still asks for approval", async () => {
    const { surefoot, model, home, workspace } = await user([bash("touch ran")])
    const { status, stderr } = await surefoot(["run", "hi", ...model.slice(0, 4)], { env: { PATH: home } })
    expect([status, stderr]).toEqual([4, expect.stringContaining("Commands run unconfined")])
    expect(existsSync(join(workspace, "ran"))).toBe(false)
  })

  it.each(["bubblewrap", "container"])("--sandbox %s is refused before anything is sent", async (kind) => {
    const { surefoot, model, home, server } = await user()
    const { status } = await surefoot(["run", "hi", ...model, "--sandbox", kind], { env: { PATH: home } })
    expect([status, server.requests]).toEqual([2, []])
  })
})

describeWith("bubblewrap", program("bwrap"), "where bubblewrap works", () => {
  it("by default a command sees the workspace and not the user's other files", async () => {
    const { surefoot, model, home, server } = await user([bash("cat a.txt ../diary"), "Done."], { "a.txt": "inside" })
    writeFileSync(join(home, "diary"), "private")
    const { status, stderr } = await surefoot(["run", "hi", ...model.slice(0, 4), "--approve", "always"])
    expect([status, stderr]).toEqual([0, expect.not.stringContaining("unconfined")])
    expect(server.requests[1]!.messages.at(-1)!.text).toMatch(/^inside[^]*diary: No such file/)
  })
})
