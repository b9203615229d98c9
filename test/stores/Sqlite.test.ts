import { ConfigProvider, Effect, Layer } from "effect"
import Libsql from "libsql"
import { spawnSync } from "node:child_process"
import fs from "node:fs"
import { syncBuiltinESMExports } from "node:module"
import { dirname, join } from "node:path"
import * as Location from "surefoot/stores/Location"
import * as Sqlite from "surefoot/stores/Sqlite"
import { describe, expect, it, onTestFinished, vi } from "vitest"
import { testDirectory } from "../support/directory.js"
import { describeWith } from "../support/needs.js"
import { connect, eventually, failure, run, summary, testFile, worker } from "./support/harness.js"

const refusal = (options) => failure(Layer.build(Sqlite.layer(options)))

const outside = (path, sql) => {
  const database = new Libsql(path)
  database.exec(sql)
  database.close()
}

const contents = (path) =>
  fs.readdirSync(dirname(path)).map((name) => [name, fs.readFileSync(join(dirname(path), name), "hex")])

/** A closed store's file, alone in a directory, with sessions `a` and `b`. */
const finishedFile = async () => {
  const [first, copy] = [testFile(), testFile()]
  const { close, write } = await connect(Sqlite.layer({ path: first }))
  for (const name of "ab") await write(name, [{ seq: 1, text: `entry of ${name}`, padding: "x".repeat(9000) }])
  await close()
  fs.copyFileSync(first, copy)
  return copy
}

describe("the SQLite store's file", () => {
  it("lies in the user's data directory by default, readable by its owner alone", async () => {
    const home = testDirectory()
    const config = Layer.setConfigProvider(ConfigProvider.fromMap(new Map([["XDG_DATA_HOME", home]])))
    await (await connect(Layer.provide(Location.layer(), config))).write("../../escape", [{ seq: 1 }])
    const modes = fs
      .readdirSync(home, { recursive: true })
      .map((name) => [name, fs.statSync(join(home, name)).mode & 0o777])
    expect(Object.fromEntries(modes)).toEqual({
      surefoot: 0o700,
      "surefoot/surefoot.db": 0o600,
      "surefoot/surefoot.db-shm": 0o600,
      "surefoot/surefoot.db-wal": 0o600
    })
  })

  it("may have any name, and be reached through a link", async () => {
    const [path, link] = [join(testDirectory(), "a b?mode=ro#%41 é.db"), testFile()]
    await (await connect(Sqlite.layer({ path }))).write("s", [{ seq: 1 }])
    fs.symlinkSync(path, link)
    const { keep, store } = await connect(Sqlite.layer({ path: link }))
    await run((await keep(store.open("s"))).append([{ seq: 2 }], { summary, sync: true }))
    expect(await run(store.read("s"))).toHaveLength(2)
  })

  it("refuses wrong settings when the layer is built", async () => {
    const path = testFile()
    const wrong = [{ path: "" }, { path: ":memory:" }, { path: dirname(path) }, { lease: 0 }, { lockTimeout: Infinity }]
    for (const options of wrong) {
      expect(await refusal({ path, ...options })).toMatchObject({
        _tag: "InvalidConfig",
        field: Object.keys(options)[0]
      })
    }
    const error = await failure(Layer.build(Location.layer("mysql://me:hunter2@127.0.0.1/db")))
    expect(error).toMatchObject({ _tag: "InvalidConfig", message: expect.not.stringContaining("hunter2") })
    expect(contents(path)).toEqual([])
  })

  const foreign = (sql) => async () => {
    const path = testFile()
    outside(path, sql)
    return path
  }
  const holding = (text) => async () => {
    const path = testFile()
    fs.writeFileSync(path, text)
    return path
  }
  const changed = (change) => async () => {
    const path = await finishedFile()
    change(path)
    return path
  }
  it.each([
    ["is a text", "format", holding("notes\n".repeat(500))],
    ["is a short text", "format", holding("{}\n")],
    ["is one byte", "format", holding("\n")],
    ["is another program's", "format", foreign("CREATE TABLE notes (text)")],
    ["is another program's, with a log", "format", foreign("PRAGMA journal_mode = WAL; CREATE TABLE notes (text)")],
    ["is from a later release", "version", changed((path) => outside(path, "PRAGMA user_version = 2"))],
    ["is cut in half", "integrity", changed((path) => fs.truncateSync(path, fs.statSync(path).size / 2))],
    ["is cut within its last page", "integrity", changed((path) => fs.truncateSync(path, fs.statSync(path).size - 9))],
    ["is cut within its header", "integrity", changed((path) => fs.truncateSync(path, 50))]
  ])("is refused by name and left untouched when it %s", async (_, reason, make) => {
    const path = await make()
    const before = contents(path)
    expect(await refusal({ path })).toMatchObject({
      _tag: "StoreCorrupt",
      reason,
      message: expect.stringContaining(path)
    })
    expect(contents(path)).toEqual(before)
  })

  it("loses only one session to bytes that are no longer text", async () => {
    const path = await finishedFile()
    const bytes = fs.readFileSync(path)
    for (const text of ["entry of a", '"session":"a"}']) bytes[bytes.indexOf(text)] = 0xff
    fs.writeFileSync(path, bytes)
    const { names, store } = await connect(Sqlite.layer({ path }))
    expect(await failure(store.open("a"))).toMatchObject({ _tag: "StoreCorrupt", reason: "integrity", session: "a" })
    expect([await names(), (await run(store.read("b"))).length]).toEqual([["b", "a"], 1])
    await run(store.remove("a"))
  })

  it("holds a session of 200 steps in under 1 MB, with its log", async () => {
    const path = testFile()
    const { keep, store } = await connect(Sqlite.layer({ path }))
    const { append } = await keep(store.open("s"))
    const size = () =>
      fs.readdirSync(dirname(path)).reduce((sum, name) => sum + fs.statSync(join(dirname(path), name)).size, 0)
    for (let seq = 1; seq <= 600; seq++) await run(append([{ seq, text: "x".repeat(300) }], { summary }))
    expect(size()).toBeLessThan(1_000_000)
  })

  it("is synced once for the sessions that ask together, and an append waits for that sync", async () => {
    const { keep, store } = await connect(Sqlite.layer({ path: testFile() }))
    const journals = await keep(Effect.forEach([..."abcdefgh"], store.open))
    const real = fs.fdatasync
    let synced = 0
    const spy = vi.spyOn(fs, "fdatasync").mockImplementation((fd, done) => real(fd, (error) => (synced++, done(error))))
    syncBuiltinESMExports()
    onTestFinished(() => (spy.mockRestore(), syncBuiltinESMExports()))
    const appendAll = (seq, sync) =>
      Promise.all(journals.map(({ append }) => run(append([{ seq }], { summary, sync })).then(() => synced)))
    expect(await appendAll(1, false)).toEqual(Array(8).fill(0))
    expect(await appendAll(2, true)).toEqual(Array(8).fill(1))
  })
})

describe("the SQLite store under faults", () => {
  it("refuses a read-only file when the layer is built", async () => {
    const path = await finishedFile()
    fs.chmodSync(path, 0o444)
    fs.chmodSync(dirname(path), 0o777)
    const before = contents(path)
    const other = worker()
    // It loads its modules while it can still read them.
    await other.call("connect", testFile())
    await other.call("leaveRoot")
    expect(await other.call("connect", path)).toBe("StoreUnavailable io")
    expect(contents(path)).toEqual(before)
  })

  it("can be read but not written while a frozen process has the write lock, and recovers when it dies", async () => {
    const path = testFile()
    const here = await connect(Sqlite.layer({ path, lockTimeout: "100 millis" }))
    const patient = await connect(Sqlite.layer({ path, lockTimeout: "1 minute" }))
    const journal = await here.keep(here.store.open("s"))
    await run(journal.append([{ seq: 1 }], { summary }))
    const other = worker()
    expect([await other.call("connect", path), await other.call("holdLock", "any")]).toEqual(["ok", "ok"])
    other.child.kill("SIGSTOP")
    const waiting = patient.write("patient", [{ seq: 1 }])
    const writes = [
      journal.append([{ seq: 2 }], { summary }),
      here.store.open("t"),
      here.database.transaction("t", Effect.void)
    ]
    for (const write of writes)
      expect(await failure(write)).toMatchObject({ _tag: "StoreUnavailable", reason: "locked" })
    expect(await run((await connect(Sqlite.layer({ path }))).store.read("s"))).toEqual([{ seq: 1 }])
    await other.kill()
    await waiting
    await run(journal.append([{ seq: 2 }], { summary }))
    expect(await here.names()).toEqual(["patient", "s"])
  })

  it("gives back a lease that it could not release, once the lock is gone", async () => {
    const path = testFile()
    const { database, store } = await connect(Sqlite.layer({ path, lockTimeout: "20 millis", lease: "150 millis" }))
    const other = new Libsql(path)
    await run(Effect.scoped(Effect.map(store.open("s"), () => other.exec("BEGIN IMMEDIATE"))))
    const leases = () => run(database.query("SELECT session FROM surefoot_leases"))
    expect(await leases()).toEqual([{ session: "s" }])
    other.close()
    await eventually(async () => expect(await leases()).toEqual([]))
  })

  it("lets a process end whose store is open, once it holds no session", async () => {
    const other = worker()
    expect([await other.call("connect", testFile()), await other.call("open", "s")]).toEqual(["ok", 0])
    expect(await other.call("close")).toBe("ok")
    other.child.stdin.end()
    expect(await other.exited).toEqual([0, null])
  })
})

const unshare = ["unshare", "--map-root-user", "--mount", "--pid", "--kill-child", "--mount-proc"]

describeWith(
  "Linux namespaces",
  spawnSync(unshare[0], [...unshare.slice(1), "true"]).status === 0,
  "the SQLite store on Linux",
  () => {
    it("says that the disk is full, keeps what it had, and goes on when there is room", async () => {
      const path = testFile()
      const filler = join(dirname(path), "filler")
      const { call } = worker(...unshare, "sh", "-c", 'mount -t tmpfs -o size=2m none "$0" && exec "$@"', dirname(path))
      await call("fillDisk", filler)
      expect(await call("connect", path)).toBe("StoreUnavailable full")
      await call("removeFile", filler)
      expect([await call("connect", path), await call("open", "s"), await call("append", 1)]).toEqual(["ok", 0, "ok"])
      await call("fillDisk", filler)
      expect([await call("append", 2, 100_000), await call("count", "s")]).toEqual(["StoreUnavailable full", 1])
      await call("removeFile", filler)
      expect([await call("append", 2, 100_000), await call("count", "s")]).toEqual(["ok", 2])
    })

    it("takes a holder that has died but not been reaped for dead", async () => {
      const path = testFile()
      const { call } = worker("sh", "-c", 'exec 3<&0; "$@" <&3 & exec sleep 600', "sh")
      const pid = await call("pid")
      expect([await call("connect", path, "1 hour"), await call("open", "s")]).toEqual(["ok", 0])
      process.kill(pid, "SIGKILL")
      await eventually(() => expect(fs.readFileSync(`/proc/${pid}/stat`, "utf8")).toContain(") Z "))
      await (await connect(Sqlite.layer({ path }))).write("s", [])
    })

    it("leaves a holder in another pid namespace its lease", async () => {
      const path = testFile()
      const { keep, store } = await connect(Sqlite.layer({ path }))
      await keep(store.open("ours"))
      const { call } = worker(...unshare)
      await call("connect", path)
      expect([await call("open", "ours"), await call("open", "theirs")]).toEqual(["SessionBusy held", 0])
      expect(await failure(store.open("theirs"))).toMatchObject({ reason: "held" })
    })

    it.each([
      ["frees a session whose holder's pid is now another process's", 4, "Right"],
      ["frees a session that was held before a reboot", 1, "Right"],
      ["leaves a holder with another host name its lease", 0, "Left"]
    ])("%s", async (_, field, outcome) => {
      const path = testFile()
      const { database, keep, store } = await connect(Sqlite.layer({ path }))
      await keep(store.open("s"))
      const [{ process }] = await run(database.query("SELECT process FROM surefoot_leases"))
      await run(
        database.query("UPDATE surefoot_leases SET process = ?", [process.split(" ").with(field, "1").join(" ")])
      )
      const other = await connect(Sqlite.layer({ path }))
      expect((await other.keep(Effect.either(other.store.open("s"))))._tag).toBe(outcome)
    })
  }
)
