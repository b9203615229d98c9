import { expect, it } from "vitest"
import { answersOf } from "../../src/cli/answers.js"
import { Effect } from "effect"
import { user } from "./cli.js"

const id = "1234567890123456789"

it("--answer keeps a long integer's digits as text, and refuses to round it", async () => {
  const answer = (type) => {
    const open = [{ request: "r", kind: "question", call: "c", name: "ask", schema: { type } }]
    return Effect.runPromise(Effect.merge(answersOf(open, { allow: [], deny: [], answer: [`r=${id}`] })))
  }
  expect(await answer("string")).toMatchObject({ r: { value: id } })
  expect(await answer("integer")).toMatchObject({ message: expect.stringContaining(`would round the integer ${id}`) })
})

it("a reconciled result and a file with an integer that would be rounded are refused, but a schema's bound is not", async () => {
  const schema = (keyword) => `{"type":"object",\n"properties":{"id":{"${keyword}":${id}}}}`
  const { surefoot, model } = await user(
    ({ output }) => (output ? '{"id":1}' : { calls: [{ name: "final_answer", input: { id: 1 } }] }),
    { "const.json": schema("const"), "bound.json": schema("maximum") }
  )
  expect((await surefoot(["reconcile", "s", "c@pay", "--done", `{"id":${id}}`])).stderr).toContain(
    `would round the integer ${id}`
  )
  const run = (file) => surefoot(["run", "Go", ...model, "--output-schema", file])
  expect((await run("const.json")).stderr).toContain("an integer that JavaScript would round")
  expect(await run("bound.json")).toMatchObject({ status: 0 })
})
