import { Effect } from "effect"
import * as InMemory from "surefoot/stores/InMemory"
import * as Location from "surefoot/stores/Location"
import { describe, expect, it } from "vitest"
import { user } from "../cli/cli.js"
import { connect, describeBoth, run, summary, testFile } from "./support/harness.js"

const write = (store, session, changed) =>
  run(
    Effect.scoped(
      Effect.flatMap(store.open(session), ({ append }) => append([], { summary: { ...summary, ...changed } }))
    )
  )

const tenantsOf = async (store, filter = {}, page = { limit: 100 }) =>
  (await run(store.list(filter, page))).items.map(({ session, tenant }) => [session, tenant])

const keepsTenants = (fresh) => {
  it("list selects by tenant, alone, with other fields and by pages", async () => {
    const store = await fresh()
    const long = `\0\ud83d${"x".repeat(5000)}`
    await write(store, "a", { tenant: "acme", owner: "ann" })
    await write(store, "b", { tenant: long, owner: "ann" })
    await write(store, "c", { owner: "ann" })
    await write(store, "d", { tenant: "acme", needsPerson: true })
    const [a, d] = ["a", "d"].map((session) => [session, "acme"])
    expect(await tenantsOf(store)).toEqual([d, ["c", undefined], ["b", long], a])
    expect(await tenantsOf(store, { tenant: "acme" })).toEqual([d, a])
    expect(await tenantsOf(store, { tenant: long })).toEqual([["b", long]])
    expect(await tenantsOf(store, { tenant: "" })).toEqual([])
    expect(await tenantsOf(store, { tenant: "acme", owner: "ann" })).toEqual([a])
    expect(await tenantsOf(store, { tenant: "acme", needsPerson: true, held: false })).toEqual([d])
    const { next } = await run(store.list({ tenant: "acme" }, { limit: 1 }))
    expect(await tenantsOf(store, { tenant: "acme" }, { limit: 1, cursor: next })).toEqual([a])
  })

  it("a session keeps its first tenant until it is removed", async () => {
    const store = await fresh()
    for (const tenant of [undefined, "acme", undefined, "other"]) await write(store, "s", { tenant })
    expect(await tenantsOf(store, { tenant: "acme" })).toEqual([["s", "acme"]])
    expect(await tenantsOf(store, { tenant: "other" })).toEqual([])
    await run(store.remove("s"))
    await write(store, "s", {})
    expect(await tenantsOf(store)).toEqual([["s", undefined]])
  })
}

describe("tenants, in memory", () => keepsTenants(() => run(InMemory.make)))

describeBoth("tenants", (fresh) => {
  keepsTenants(async () => (await connect(Location.layer(await fresh()))).store)

  it("an archive carries them, and names their component only when there are some", async () => {
    const [from, to, archive] = [await fresh(), await fresh(), testFile()]
    const { surefoot } = await user()
    const { store } = await connect(Location.layer(from))
    await write(store, "plain", {})
    const { stderr, stdout } = await surefoot(["export", "--all", "-", "--store", from])
    expect([stdout.split("\n")[1], stderr]).toEqual(['{"components":{"sessions":1}}', ""])
    for (const tenant of ["acme", undefined]) await write(store, "s", { tenant })
    await surefoot(["export", "--all", archive, "--store", from])
    await surefoot(["import", "--all", archive, "--store", to])
    expect(await tenantsOf((await connect(Location.layer(to))).store, { tenant: "acme" })).toEqual([["s", "acme"]])
  })
})
