import { execFile, spawnSync } from "node:child_process"
import { promisify } from "node:util"
import { expect, it } from "vitest"
import { main } from "../cli/cli.js"
import { bundle } from "../support/bundle.js"
import { testDirectory } from "../support/directory.js"
import { describeWith } from "../support/needs.js"

const unshare = ["--map-root-user", "--mount", "--pid", "--kill-child", "--mount-proc"]

/** Runs a script with `$0` a disk of 32 MB that only it sees, and gives what it printed. */
const onSmallDisk = async (script: string, ...args: Array<string>) => {
  const mounted = `mount -t tmpfs -o size=32m none "$0" && ${script}`
  return (await promisify(execFile)("unshare", [...unshare, "sh", "-c", mounted, testDirectory(), ...args])).stdout
}

const scene = () => bundle(new URL("support/fullDisk.ts", import.meta.url))

describeWith("Linux namespaces", spawnSync("unshare", [...unshare, "true"]).status === 0, "on a full disk", () => {
  it.each([
    ["remove", "the store"],
    ["remove", "another program"],
    ["retention", "another program"],
    ["erase", "the store"]
  ])("the server is not ready, and %s frees space and leaves no text, when %s filled it", async (way, filledBy) => {
    const seen = await onSmallDisk('"$1" "$2" "$0" "$3" "$4"', process.execPath, scene(), way, filledBy)
    expect(JSON.parse(seen)).toEqual({
      refusal: "full",
      ready: [200, 503, 200],
      left: [],
      integrity_check: "ok",
      hasReserve: true
    })
  })

  it("the command opens a store that nobody has open, and erases an owner", async () => {
    const script = `"$1" "$2" "$0" remove >/dev/null; cat /dev/zero >>"$0/filler"; df --output=avail "$0" | tail -1
      "$1" "$3" erase bob --store "$0/store.db"; grep -rla bobzq "$0"; true`
    const printed = await onSmallDisk(script, process.execPath, scene(), main())
    expect(printed.trim().split("\n")).toEqual(["0", "Erased 2 sessions and 0 facts."])
  })
})
