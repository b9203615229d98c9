import Libsql from "libsql"
import { statSync } from "node:fs"
import { setTimeout as sleep } from "node:timers/promises"
import * as Sqlite from "surefoot/stores/Sqlite"
import { expect, it, onTestFinished } from "vitest"
import { connect, run, testFile, worker } from "./support/harness.js"

/** Only a checkpoint writes to the file itself. */
const stateOf = (path) => {
  const { mtimeNs, size } = statSync(path, { bigint: true })
  return `${size} bytes at ${mtimeNs}`
}

const plainConnection = (path) => {
  const database = new Libsql(path)
  onTestFinished(() => void database.close())
  return database
}

/** Takes the write lock the moment that it is free, which is when an automatic checkpoint would begin. */
const seize = (database) => {
  for (;;) {
    try {
      return database.exec("BEGIN IMMEDIATE")
    } catch (error) {
      if (!error.code.startsWith("SQLITE_BUSY")) throw error
    }
  }
}

it("no process makes a checkpoint while another has the write lock, and none loses a commit", async () => {
  const path = testFile()
  const { store } = await connect(Sqlite.layer({ path }))
  const writers = [worker(), worker()]
  for (const { call } of writers) expect(await call("connect", path)).toBe("ok")
  for (const [name, { call }] of writers.entries()) await call("keepWriting", String(name), 150_000)

  const rival = plainConnection(path)
  const seen = new Set()
  while (seen.size < 40) {
    seize(rival)
    const before = stateOf(path)
    await sleep(8)
    expect(stateOf(path)).toBe(before)
    rival.exec("ROLLBACK")
    seen.add(before)
    await sleep(8)
  }

  const counts = await Promise.all(writers.map(({ call }) => call("stop")))
  for (const [name, count] of counts.entries()) expect(await run(store.read(String(name)))).toHaveLength(count)
  expect(rival.prepare("PRAGMA integrity_check").all()).toEqual([{ integrity_check: "ok" }])
})

it("a store that closes makes its checkpoint only if nobody has the write lock, and then empties the log", async () => {
  const path = testFile()
  const [first, second] = [worker(), worker()]
  for (const { call } of [first, second]) await call("connect", path)
  expect([await first.call("open", "s"), await first.call("append", 1), await first.call("close")]).toEqual([
    0,
    "ok",
    "ok"
  ])
  const rival = plainConnection(path)
  seize(rival)
  const before = stateOf(path)
  await first.call("disconnect")
  first.child.stdin.end()
  await first.exited
  expect(stateOf(path)).toBe(before)
  rival.exec("ROLLBACK")
  await second.call("disconnect")
  expect([stateOf(path) === before, statSync(`${path}-wal`).size]).toEqual([false, 0])
})

it("the log stays short under transactions too", async () => {
  const path = testFile()
  const { migrate, query, transaction } = (await connect(Sqlite.layer({ path }))).database
  await run(migrate("notes", ["CREATE TABLE notes (text TEXT)"]))
  for (let count = 0; count < 40; count++)
    await run(transaction("n", query("INSERT INTO notes VALUES (?)", ["x".repeat(50_000)])))
  expect(statSync(`${path}-wal`).size).toBeLessThan(500_000)
})
