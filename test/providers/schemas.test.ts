import { Effect, Schema } from "effect"
import { Agent, type AnySchema, Run, Tool } from "surefoot"
import * as Model from "surefoot/providers/Model"
import { describe, expect, it } from "vitest"
import { z } from "zod"
import { modelServer } from "../support/ModelServer.js"
import { eachWire, modelAt, respond, run, wires } from "./ask.js"
import { inTurn } from "./contract.js"

interface Tree {
  readonly name?: string | undefined
  readonly children: ReadonlyArray<Tree>
}
const Tree: Schema.Schema<Tree> = Schema.Struct({
  name: Schema.optional(Schema.String),
  children: Schema.Array(Schema.suspend(() => Tree))
}).annotations({ identifier: "A/Tree" })

const Cat = Schema.Struct({ kind: Schema.Literal("cat"), age: Schema.optional(Schema.Int.pipe(Schema.positive())) })
const Dog = Schema.Struct({ kind: Schema.Literal("dog"), age: Schema.NullOr(Schema.Number) })
const ZodTree = z.object({
  name: z.string().optional(),
  get children() {
    return z.array(ZodTree)
  }
})
const tree = { children: [{ name: "b", children: [{ children: [] }] }] }
const nulledTree = { name: null, children: [{ name: "b", children: [{ name: null, children: [] }] }] }

/** A schema; a value of it; that value as a strict model writes it; and the part that Anthropic cannot enforce. */
const cases: Record<string, [AnySchema, object, object | undefined, string?]> = {
  "optional fields": [
    Schema.Struct({
      a: Schema.optional(Schema.NonEmptyString),
      b: Schema.optional(Schema.NullOr(Schema.String)),
      c: Schema.NullOr(Schema.String)
    }),
    { b: null, c: null },
    { a: null, b: null, c: null }
  ],
  "a union": [
    Schema.Struct({ pets: Schema.Array(Schema.Union(Cat, Dog)) }),
    { pets: [{ kind: "cat" }, { kind: "dog", age: null }] },
    {
      pets: [
        { kind: "cat", age: null },
        { kind: "dog", age: null }
      ]
    }
  ],
  "a tuple": [
    Schema.Struct({ pair: Schema.Tuple(Schema.Number, Cat) }),
    { pair: [1, { kind: "cat" }] },
    { pair: [1, { kind: "cat", age: null }] }
  ],
  "a record": [
    Schema.Struct({ tags: Schema.Record({ key: Schema.String, value: Schema.Number }) }),
    { tags: { a: 1 } },
    undefined,
    "$.tags is a record"
  ],
  "any value": [Schema.Struct({ extra: Schema.Unknown }), { extra: [null] }, undefined, "$.extra can be any value"],
  recursion: [Tree, tree, nulledTree, "$.children[] is recursive"],
  "Zod's recursion": [ZodTree, tree, nulledTree, "$.children[] is recursive"],
  "Zod's constraints": [
    z.object({
      pet: z.discriminatedUnion("kind", [
        z.object({ kind: z.literal(1), mail: z.email().optional() }),
        z.object({ kind: z.literal(2) })
      ]),
      n: z.int().default(3)
    }),
    { pet: { kind: 1 }, n: 3 },
    { pet: { kind: 1, mail: null }, n: null }
  ]
}

describe.each(eachWire)("on the %s wire", (wire, model) => {
  it.each(Object.entries({ ...cases, "a union at the root": [Schema.Union(Cat, Dog), { kind: "cat" }] }))(
    "a tool's input with %s is accepted and decodes",
    async (_, [input, value]) => {
      const inputs: Array<unknown> = []
      const tool = Tool.make({
        name: "f",
        description: "f",
        input: input as AnySchema,
        run: (given) => Effect.sync(() => inputs.push(given))
      })
      const server = await modelServer([{ calls: [{ name: "f", input: value }] }, "Done."])
      await inTurn(Run.prompt(Agent.make({ name: "a", tools: [tool] }), "Go"), modelAt(server, model))
      expect(inputs).toEqual([value])
    }
  )

  it.each(Object.entries(cases))(
    "an output with %s decodes, through a tool where it is not enforced",
    async (_, [output, value, nulled, part]) => {
      const server = await modelServer(({ body, tools }) =>
        tools.length > 0
          ? { calls: [{ name: "final_answer", input: value }] }
          : JSON.stringify(body.text?.format.strict ? nulled : value)
      )
      const turn = Run.prompt(Agent.make({ name: "a", output, outputRetries: 0 }), "Go")
      const report = await inTurn(turn, modelAt(server, model))
      expect(server.requests.map(({ toolChoice }) => toolChoice)).toEqual([
        wire === "chat" || (wire === "messages" && part) ? "final_answer" : undefined
      ])
      expect(report.output).toEqual(value)
      if (wire === "responses") expect(server.requests[0]!.body.text.format.strict).toBe(nulled !== undefined)
    }
  )
})

const literals = (count: number, length = 1) => ({
  enum: Array.from({ length: count }, (_, index) => String(index).padStart(length, "x"))
})
const objectOf = (count: number, field: object, length = 1) => ({
  type: "object",
  properties: Object.fromEntries(literals(count, length).enum.map((name) => [name, field]))
})
const nested = (depth: number): object => objectOf(1, depth > 1 ? nested(depth - 1) : { type: "string" })

it.each<[string, (past: number) => object]>([
  ["depth", (past) => nested(10 + past)],
  ["properties", (past) => objectOf(5000 + past, { type: "string" })],
  ["literals", (past) => objectOf(1, literals(1000 + past))],
  ["one long enum", (past) => objectOf(1, literals(250 + past, 100))],
  ["characters", (past) => objectOf(120 + past, { type: "string" }, 1000)]
])("an output schema is strict up to OpenAI's limit on %s, and guidance past it", async (_, schema) => {
  const server = await modelServer(() => "{}")
  for (const past of [0, 1]) await run(respond({ output: schema(past) }), modelAt(server, wires.responses))
  expect(server.requests.map(({ body }) => body.text.format.strict)).toEqual([true, false])
})

it("a Chat Completions preset can ask for strict output", async () => {
  const [output, value, nulled] = cases["a union"]!
  const presets = { azure: { ...Model.presets.compatible, nativeOutput: "always", strictOutput: true } } as const
  const server = await modelServer([JSON.stringify(nulled)])
  expect(
    (await inTurn(Run.prompt(Agent.make({ name: "a", output }), "Go"), modelAt(server, "azure/x", { presets }))).output
  ).toEqual(value)
  expect(server.requests[0]!.body.response_format.json_schema.strict).toBe(true)
})

it("Gemini is told in words what it cannot enforce, and gets older spellings and required recursion in its own form", async () => {
  const node = {
    type: "object",
    properties: { next: { $ref: "#/definitions/Node", description: "x" } },
    required: ["next"]
  }
  const input = {
    $schema: "http://json-schema.org/draft-07/schema#",
    allOf: [
      { properties: { pattern: { type: "string", pattern: "^a" } }, required: ["pattern"] },
      { $ref: "#/definitions/Node" }
    ],
    definitions: { Node: node }
  }
  const server = await modelServer(["Hi"])
  await run(respond({ tools: [{ name: "f", description: "f", input }] }), modelAt(server, wires.gemini))
  const next = { $ref: "#/$defs/Node" }
  expect(server.requests[0]!.tools[0]!.input).toEqual({
    type: "object",
    properties: { pattern: { type: "string", description: 'pattern: "^a"' }, next },
    required: ["pattern"],
    $defs: { Node: { type: "object", properties: { next }, required: [] } }
  })
})

it("a schema that extends an item of a list, or a name with a bare %, keeps what it extends", async () => {
  const [a, b] = [{ a: { type: "string" } }, { b: { type: "number" } }]
  const input = {
    allOf: [{ $ref: "#/$defs/Either/anyOf/0" }, { $ref: "#/$defs/5%" }],
    $defs: { Either: { anyOf: [{ type: "object", properties: a }] }, "5%": { type: "object", properties: b } }
  }
  const server = await modelServer(["Hi"])
  await run(respond({ tools: [{ name: "f", description: "f", input }] }), modelAt(server, wires.gemini))
  expect(server.requests[0]!.tools[0]!.input.properties).toEqual({ ...a, ...b })
})

it.each(["itself", "the next one twice"])(
  "a definition that extends %s gives a schema of bounded size",
  async (how) => {
    const $defs = Object.fromEntries(
      Array.from({ length: 40 }, (_, index) => {
        const next = { allOf: [{ $ref: `#/$defs/d${how === "itself" ? index : index + 1}` }, { title: "t" }] }
        return [`d${index}`, { type: "object", properties: index < 39 ? { a: next, b: next } : {} }]
      })
    )
    const server = await modelServer(["Hi"])
    await run(respond({ tools: [{ name: "f", description: "f", input: { ...$defs.d0, $defs } }] }), modelAt(server))
    expect(JSON.stringify(server.requests[0]!.body).length).toBeLessThan(200_000)
  }
)
