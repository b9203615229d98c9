// All that a release promises to keep. After a change that only adds to it: `npm run test:package -- surface --update`.
import * as OpenApi from "@effect/platform/OpenApi"
import { execFile } from "node:child_process"
import { join } from "node:path"
import { promisify } from "node:util"
import { beforeAll, expect, it } from "vitest"
import { commands } from "../../src/cli/commands.js"
import { api } from "../../src/server/Api.js"
import { root } from "../support/bundle.js"
import { surfaceOf } from "./surface.js"

const run = promisify(execFile)
let surface

beforeAll(async () => {
  await run("npm", ["run", "build"], { cwd: root })
  surface = surfaceOf(root)
})

it("the exports and their types are those of the report", () =>
  expect(surface.report).toMatchFileSnapshot("report/exports.txt"))

it("every export has a doc comment", () => expect(surface.undocumented).toEqual([]))

/** A line for the command, or one for each of its actions. */
const flagsOf = async (...words) => {
  const { stdout: help } = await run(process.execPath, [join(root, "dist/cli/surefoot.js"), ...words, "--help"])
  if (!help.includes(" ACTION "))
    return `${[...words, ...new Set(help.match(/(?<=\s)(--[a-z-]+|-[A-Z]\b)/g).sort())].join(" ")}\n`
  return (await Promise.all(help.match(/(?<=^ {2})[a-z]+/gm).map((action) => flagsOf(...words, action)))).join("")
}

it("the commands and their flags are those of the report", async () => {
  const lines = await Promise.all(Array.from(commands.keys(), (name) => flagsOf(name)))
  await expect(lines.join("")).toMatchFileSnapshot("report/commands.txt")
})

it("the routes are those of the report", () => {
  const fields = (content) => Object.keys(content?.["application/json"]?.schema.properties ?? {}).join(", ")
  const lines = Object.entries(OpenApi.fromApi(api).paths).flatMap(([path, methods]) =>
    Object.entries(methods).map(([method, { parameters, requestBody, responses }]) => {
      const [status, { content }] = Object.entries(responses)[0]
      const given = parameters.flatMap((one) => (one.in === "path" ? [] : one.name)).join(", ")
      return `${method.toUpperCase()} ${path} (${given}) {${fields(requestBody?.content)}}: ${status} {${fields(content)}}\n`
    })
  )
  return expect(lines.join("")).toMatchFileSnapshot("report/routes.txt")
})
