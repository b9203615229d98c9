import { readdirSync, readFileSync } from "node:fs"
import { join } from "node:path"
import { describe, expect, it } from "vitest"
import { bash, commandAfter, user } from "./cli.js"

describe("surefoot workspace", () => {
  it("a run works in a stored workspace, whose versions can be compared, rolled back and moved", async () => {
    const script = [
      bash("echo two >> a.txt; printf '\\0' > \"$(printf 'b\\033')\""),
      "Done.",
      bash("rm a.txt"),
      "Done."
    ]
    const { home, workspace, model, surefoot, paste } = await user(script, { "a.txt": "one\n", "x.log": "" })
    const succeeds = async (...args: Array<string>) => {
      const result = await surefoot(args)
      expect(result.status, result.stderr).toBe(0)
      return result
    }
    expect((await succeeds("workspace", "create", "w", ".", "--exclude", "*.log")).stdout).toBe(
      "Created w with 1 path.\n"
    )

    const paused = await surefoot(["run", "Go", ...model, "--workspace", "w", "--session", "s"])
    expect(commandAfter("To allow", (await surefoot(["show", "s"])).stderr)).toContain("resume s --workspace w --allow")
    expect((await surefoot(["resume", "s", ...model])).stderr).toMatch(
      /^WorkspaceMismatch[^]*that one: --workspace w\n$/
    )
    const allowed = await paste(commandAfter("To allow", paused.stderr))
    expect(allowed.status).toBe(0)
    await succeeds("run", "Go", ...model, "--workspace", "w", "--discard", "--approve", "always")
    expect(readFileSync(join(workspace, "a.txt"), "utf8")).toBe("one\n")

    const { stdout } = await paste(commandAfter("To see version 2 of w", allowed.stderr))
    expect(stdout).toContain("--- a/a.txt\n+++ b/a.txt\n@@ -1,1 +1,2 @@\n one\n+two\n")
    expect(stdout).toMatch(/^added \$'\\x62\\x1b' \(file \d+\)\nThe contents are binary/m)

    await succeeds("workspace", "rollback", "w", "1")
    await succeeds("workspace", "export", "w", "w.jsonl")
    const other = ["--store", join(home, "other.db")]
    await succeeds("workspace", "import", "w.jsonl", "--as", "copy", ...other)
    const [list, history] = await Promise.all([
      succeeds("workspace", "list", "--json", ...other),
      succeeds("workspace", "history", "copy", ...other),
      succeeds("workspace", "checkout", "copy", "out", ...other)
    ])
    expect(list.events).toMatchObject([{ name: "copy", version: 3 }])
    expect(history.stdout).toMatch(/create\n2 .* commit, session s, turn 1\n3 .* rollback to 1\n$/)
    expect(readdirSync(join(workspace, "out"))).toEqual(["a.txt"])
  })

  it("a conflict prints the commands that settle it", async () => {
    const script = [bash("echo mine > a"), bash("echo theirs > a"), "Done.", "Done."]
    const { model, surefoot, paste } = await user(script)
    const flags = [...model, "--workspace", "w", "--approve", "always"]
    await surefoot(["workspace", "create", "w"])
    await surefoot(["run", "Go", ...flags, "--session", "s", "--max-steps", "1"])
    await surefoot(["run", "Go", ...flags])
    const { stderr } = await surefoot(["resume", "s", ...flags, "--max-steps", "2"])
    expect((await paste(commandAfter("To let its files win", stderr))).status).toBe(0)
    const resumed = await paste(commandAfter("Then", stderr))
    expect((await paste(commandAfter("To see version 3", resumed.stderr))).stdout).toContain("-theirs\n+mine\n")
  })

  it("wrong usage exits with 2, and says what is wrong", async () => {
    const { model, surefoot } = await user()
    const results = await Promise.all([
      surefoot(["workspace", "undo"]),
      surefoot(["workspace", "export", "w", "-"]),
      surefoot(["run", "Go", ...model, "--workspace", "missing"]),
      surefoot(["run", "Go", ...model, "--discard"])
    ])
    expect(results).toMatchObject(
      ["no action undo", "must be a file", '"missing" is none', "--discard needs --workspace"].map((text) => ({
        status: 2,
        stderr: expect.stringContaining(text)
      }))
    )
  })
})
