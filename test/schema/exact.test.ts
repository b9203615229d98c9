import * as Legacy from "@effect/schema/Schema"
import { Effect, Either, Schema } from "effect"
import { randomUUID } from "node:crypto"
import { describe, expect, it } from "vitest"
import { z } from "zod"
import { AppliedElsewhere, codecOf } from "../../src/schema/Codec.js"
import * as JsonSchema from "../../src/schema/JsonSchema.js"

const decode = (schema, json) =>
  Effect.runPromise(Effect.flatMap(codecOf(schema), (codec) => Effect.either(codec.decodeExact(json))))

/** The keys that are refused. */
const refused = async (schema, json) =>
  Either.match(await decode(schema, json), {
    onRight: () => [],
    onLeft: (issues) => issues.map((issue) => issue.replace(": is not a key that the schema takes", ""))
  })

describe.each([
  ["effect/Schema", Schema],
  ["@effect/schema", Legacy]
])("%s", (_, S) => {
  const Line = S.Struct({ sku: S.String })

  it("names an undeclared key at any depth", async () => {
    const schema = S.Struct({ lines: S.Array(Line), pair: S.Tuple(S.Number, Line), by: S.NullOr(Line) })
    const json = {
      lines: [{ sku: "a" }, { sku: "b", n: 2 }],
      pair: [1, { sku: "c", x: null }],
      by: { sku: "d", y: {} }
    }
    expect(await refused(schema, { ...json, cwd: "build" })).toEqual(["lines.1.n", "pair.1.x", "by.y", "cwd"])
  })

  it("follows a recursive schema and a class", async () => {
    const Tree = S.Struct({ kids: S.Array(S.suspend(() => Tree)) }).annotations({ identifier: "Tree" })
    expect(await refused(Tree, { kids: [{ kids: [{ kids: [], name: "x" }] }] })).toEqual(["kids.0.kids.0.name"])
    class Order extends S.Class("Order")({ id: S.String }) {}
    expect(await refused(S.Struct({ order: Order }), { order: { id: "1", rush: true } })).toEqual(["order.rush"])
  })

  it("takes renamed keys, defaults and transformations", async () => {
    const limit = S.optionalWith(S.Number, { default: () => 5 })
    const Renamed = S.rename(S.Struct({ order_id: S.String, limit }), { order_id: "orderId" })
    expect(await decode(Renamed, { order_id: "1" })).toEqual(Either.right({ orderId: "1", limit: 5 }))
    expect(await refused(Renamed, { order_id: "1", orderId: "2" })).toEqual(["orderId"])
    const Narrowed = S.transform(S.Struct({ sku: S.String, why: S.String }), Line, {
      decode: (x) => x,
      encode: (x) => x
    })
    expect(await refused(Narrowed, { sku: "a", why: "b" })).toEqual([])
  })

  it("takes what a record, an unknown or a preserving struct passes on", async () => {
    const schema = S.Struct({
      tags: S.Record({ key: S.String, value: Line }),
      any: S.Unknown,
      kept: Line.annotations({ parseOptions: { onExcessProperty: "preserve" } })
    })
    const json = { tags: { a: { sku: "a" } }, any: { b: { c: 1 } }, kept: { sku: "a", more: [1], empty: {} } }
    expect(await decode(schema, json)).toEqual(Either.right(json))
    expect(await refused(schema, { ...json, tags: { a: { sku: "a", n: 1 } } })).toEqual(["tags.a.n"])
  })

  it("names a key that a record's pattern leaves out", async () => {
    const schema = S.Record({ key: S.TemplateLiteral("x-", S.String), value: S.Number })
    expect(await refused(schema, { "x-a": 1, b: 2 })).toEqual(["b"])
  })

  it("names a key that belongs to another member of a union", async () => {
    const Tagged = S.Union(S.Struct({ kind: S.Literal("a"), x: S.Number }), S.Struct({ kind: S.Literal("b") }))
    expect(await refused(Tagged, { kind: "a", x: 1 })).toEqual([])
    expect(await refused(Tagged, { kind: "b", x: 1 })).toEqual(["x"])
    const Overlapping = S.Union(S.Struct({ sku: S.String, n: S.Number }), Line)
    expect(await refused(Overlapping, { sku: "a", n: 1 })).toEqual([])
    expect(await refused(Overlapping, { sku: "a", n: "two" })).toEqual(["n"])
  })
})

describe("Zod", () => {
  const line = z.object({ sku: z.string() })

  it("names the keys that it strips", async () => {
    const schema = z.object({ lines: z.array(line), both: z.intersection(line, z.object({ n: z.number() })) })
    const json = { lines: [{ sku: "a", n: 1 }], both: { sku: "a", n: 1, m: 2 }, cwd: "build" }
    expect(await refused(schema, json)).toEqual(["lines.0.n", "both.m", "cwd"])
    expect(await refused(z.object({}), { dryRun: true })).toEqual(["dryRun"])
    expect(await refused(z.union([line, line.extend({ n: z.number() })]), { sku: "a", n: 1 })).toEqual(["n"])
    expect(await refused(z.record(z.string(), z.number()), JSON.parse('{"__proto__":1}'))).toEqual(["__proto__"])
  })

  it("takes what it passes on, moves or renames", async () => {
    expect(await refused(line.loose(), { sku: "a", n: 1 })).toEqual([])
    expect(
      await refused(
        line.transform(({ sku }) => new Map([[sku, 1]])),
        { sku: "a" }
      )
    ).toEqual([])
    const aliased = z.preprocess(({ old }) => ({ on: Boolean(old) }), z.object({ on: z.boolean() }))
    for (const old of [true, false]) expect(await refused(aliased, { old, n: 1 })).toEqual(["n"])
  })

  it("is not misled by a default that is new each time, or by a transformation that adds the same key", async () => {
    const stamped = line.extend({ id: z.string().default(randomUUID), at: z.number().default(() => performance.now()) })
    expect(await refused(stamped, { sku: "a", n: 1 })).toEqual(["n"])
    const rooted = line.transform(async (value) => ({ ...value, cwd: "/" }))
    expect(await refused(rooted, { sku: "a", cwd: "build" })).toEqual(["cwd"])
  })

  it("decodes once when every key is declared, and a bounded number of times when none is", async () => {
    let count = 0
    const counted = line.refine(() => ++count)
    await refused(counted, { sku: "a" })
    expect(count).toBe(1)
    const many = Object.fromEntries(Array.from({ length: 1000 }, (_, index) => [`k${index}`, index]))
    expect(await refused(counted, { sku: "a", ...many })).toHaveLength(20)
    expect(count).toBeLessThan(150)
  })
})

describe("JSON Schema", () => {
  const open = { type: "object", properties: { sku: { type: "string" } } }
  const remote = (schema) => ({
    "~standard": { ...JsonSchema.make(schema)["~standard"], validate: (value) => ({ value }) },
    [AppliedElsewhere]: true
  })

  it("passes on what an open object is given, and names the key that a closed one is", async () => {
    expect(await decode(JsonSchema.make(open), { sku: "a", n: 1 })).toEqual(Either.right({ sku: "a", n: 1 }))
    expect(await refused(JsonSchema.make({ ...open, additionalProperties: false }), { n: 1 })).toContain(
      'Property "n" does not match additional properties schema.'
    )
  })

  it("takes only declared keys where another program applies it", async () => {
    const schema = {
      type: "object",
      $defs: { open },
      properties: {
        line: { $ref: "#/$defs/open" },
        any: { type: "object", properties: {} },
        more: { ...open, additionalProperties: true },
        either: { anyOf: [open, { type: "object" }] },
        loop: { $ref: "#/properties/loop" },
        far: { $ref: "other.json" }
      }
    }
    const json = Object.fromEntries(Object.keys(schema.properties).map((key) => [key, { sku: "a", n: 1 }]))
    expect(await refused(remote(schema), { ...json, cwd: "build" })).toEqual(["line.n", "cwd"])
    expect(await refused(remote({ type: "object" }), json)).toEqual([])
  })
})
