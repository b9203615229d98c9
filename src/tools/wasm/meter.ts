import * as Either from "effect/Either"
import { type Bounds, pageBytes } from "./Limits.js"

// Rewrites a module's binary so that it bounds itself, since V8 has no fuel and takes a module's word for its memory.

const section = { table: 4, memory: 5, global: 6, export: 7, start: 8, code: 10 }
const op = { loop: 0x03, memoryGrow: 0x40, globalGet: 0x23, globalSet: 0x24, end: 0x0b }

const maxTables = 8
const maxTableEntries = 1_000_000

/** What follows an opcode: `n` is a number in LEB128, `b` a byte, and `m` a memory's alignment and offset. */
type Shapes = ReadonlyArray<readonly [first: number, last: number, shape: string]>

// prettier-ignore
const plain: Shapes = [
  [0x00, 0x01, ""], [0x02, 0x04, "n"], [0x05, 0x05, ""], [0x0b, 0x0b, ""], [0x0c, 0x0d, "n"], [0x0f, 0x0f, ""],
  [0x10, 0x10, "n"], [0x11, 0x11, "nn"], [0x12, 0x12, "n"], [0x13, 0x13, "nn"], [0x1a, 0x1b, ""], [0x1c, 0x1c, "nn"],
  [0x20, 0x26, "n"], [0x28, 0x3e, "m"], [0x3f, 0x42, "n"], [0x43, 0x43, "bbbb"], [0x44, 0x44, "bbbbbbbb"],
  [0x45, 0xc4, ""], [0xd0, 0xd0, "n"], [0xd1, 0xd1, ""], [0xd2, 0xd2, "n"]
]

// prettier-ignore
const prefixed: Readonly<Record<number, Shapes>> = {
  0xfc: [[0, 7, ""], [8, 8, "nn"], [9, 9, "n"], [10, 10, "nn"], [11, 11, "n"], [12, 12, "nn"], [13, 13, "n"],
    [14, 14, "nn"], [15, 17, "n"]],
  0xfd: [[0, 11, "m"], [12, 13, "b".repeat(16)], [14, 20, ""], [21, 34, "b"], [35, 83, ""], [84, 91, "mb"],
    [92, 93, "m"], [94, 255, ""]]
}

const indexed = (shapes: Shapes): ReadonlyMap<number, string> =>
  new Map(
    shapes.flatMap(([first, last, shape]) => Array.from({ length: last - first + 1 }, (_, n) => [first + n, shape]))
  )

const plainShapes = indexed(plain)
const prefixedShapes = new Map(Object.entries(prefixed).map(([prefix, shapes]) => [Number(prefix), indexed(shapes)]))

class Reader {
  at = 0
  constructor(readonly bytes: Uint8Array) {}
  get done(): boolean {
    return this.at >= this.bytes.length
  }
  byte(): number {
    return this.bytes[this.at++] ?? 0
  }
  number(): number {
    let value = 0
    for (let scale = 1, byte = 0x80; byte >= 0x80; scale *= 128) value += ((byte = this.byte()) & 0x7f) * scale
    return value
  }
  /** A type that is one byte long, or a type's index. The longer ones belong to garbage collection. */
  isPlainType(): boolean {
    return ![0x63, 0x64, 0x6b, 0x6c].includes(this.bytes[this.at] ?? 0)
  }
  take(length = this.bytes.length - this.at): Uint8Array {
    return this.bytes.subarray(this.at, (this.at += length))
  }
}

type Part = Uint8Array | ReadonlyArray<number>

const leb = (value: number): Array<number> =>
  value < 128 ? [value] : [(value % 128) + 128, ...leb(Math.floor(value / 128))]
const join = (parts: ReadonlyArray<Part>): Uint8Array =>
  Buffer.concat(parts.map((part) => (part instanceof Uint8Array ? part : Uint8Array.from(part))))
const sized = (bytes: Uint8Array): Uint8Array => join([leb(bytes.length), bytes])
const list = (items: ReadonlyArray<Part>): Uint8Array => join([leb(items.length), ...items])
const extended = (bytes: Uint8Array, items: ReadonlyArray<Part>): Uint8Array => {
  const reader = new Reader(bytes)
  return join([leb(reader.number() + items.length), reader.take(), ...items])
}

const unsupported = (what: string) =>
  Either.left(`uses ${what}; threads, exceptions, garbage collection and several or 64-bit memories are not supported`)

/** Charges for entering the function and for each turn of each loop, and notes how each `memory.grow` went. */
const meterBody = (body: Uint8Array, charge: Part, note: Part): Either.Either<Uint8Array, string> => {
  const reader = new Reader(body)
  for (let groups = reader.number(); groups > 0; groups--) {
    reader.number()
    if (!reader.isPlainType()) return unsupported("a typed reference")
    reader.byte()
  }
  const parts: Array<Part> = [body.subarray(0, reader.at), charge]
  let copied = reader.at
  while (!reader.done) {
    const opcode = reader.byte()
    const isBlock = opcode >= 0x02 && opcode <= 0x04
    if (isBlock && !reader.isPlainType()) return unsupported("a typed reference")
    const table = prefixedShapes.get(opcode)
    const shape =
      opcode === 0x0e ? "n".repeat(reader.number() + 1) : table ? table.get(reader.number()) : plainShapes.get(opcode)
    if (shape === undefined) return unsupported(`the opcode 0x${opcode.toString(16)}`)
    for (const piece of shape) {
      if (piece === "m" && reader.number() >= 64) return unsupported("a second memory")
      if (piece === "b") reader.byte()
      else reader.number()
    }
    if (opcode !== op.loop && opcode !== op.memoryGrow) continue
    parts.push(body.subarray(copied, reader.at), opcode === op.loop ? charge : note)
    copied = reader.at
  }
  return Either.right(sized(join([...parts, body.subarray(copied)])))
}

/** Lowers the maximum of each table or memory. A table's limits come after its type. */
const capped = (bytes: Uint8Array, what: "table" | "memory", most: number): Either.Either<Uint8Array, string> => {
  const reader = new Reader(bytes)
  const count = reader.number()
  if (count > (what === "table" ? maxTables : 1)) return unsupported(`${count} of the kind ${what}`)
  const items: Array<Part> = []
  while (items.length < count) {
    const type = reader.take(what === "table" ? 1 : 0)
    const flags = reader.byte()
    if (flags > 1 || (what === "table" && type[0] !== 0x70 && type[0] !== 0x6f))
      return unsupported(`an unusual ${what}`)
    const least = reader.number()
    if (least > most) {
      return Either.left(
        what === "table"
          ? `has a table of over ${most} entries`
          : `starts with ${least * pageBytes} bytes of memory, which is over maxMemory`
      )
    }
    items.push([...type, 1, ...leb(least), ...leb(Math.min(most, flags === 1 ? reader.number() : most))])
  }
  return Either.right(list(items))
}

/**
 * Takes a valid module that exports something and imports only functions. The result also exports `surefoot:fuel`,
 * which traps it on going below zero, `surefoot:grown`, which is -1 if the last `memory.grow` failed, and as
 * `surefoot:start` any function that would have run by itself. Globals are added last, so no index moves.
 */
export const meter = (module: Uint8Array, bounds: Bounds): Either.Either<Uint8Array, string> =>
  Either.gen(function* () {
    const reader = new Reader(module)
    const header = reader.take(8)
    const sections = new Map<number, Uint8Array>()
    while (!reader.done) {
      const id = reader.byte()
      const bytes = reader.take(reader.number())
      if (id === section.export && !sections.has(section.global)) sections.set(section.global, list([]))
      if (id !== 0) sections.set(id, bytes)
    }
    const numberIn = (id: number) => new Reader(sections.get(id) ?? list([])).number()
    const fuel = leb(numberIn(section.global))
    const grown = leb(numberIn(section.global) + 1)
    const exported = (name: string, kind: number, index: Part) => join([sized(Buffer.from(name)), [kind], index])
    // fuel -= 1; if (fuel < 0) unreachable
    // prettier-ignore
    const charge = Uint8Array.from([
      op.globalGet, ...fuel, 0x42, 1, 0x7d, op.globalSet, ...fuel,
      op.globalGet, ...fuel, 0x42, 0, 0x53, 0x04, 0x40, 0x00, op.end
    ])
    const note = [op.globalSet, ...grown, op.globalGet, ...grown]

    const rewrites: Readonly<Record<number, (bytes: Uint8Array) => Either.Either<Uint8Array, string>>> = {
      [section.table]: (bytes) => capped(bytes, "table", maxTableEntries),
      [section.memory]: (bytes) => capped(bytes, "memory", bounds.pages),
      // A mutable i64 and a mutable i32, both zero.
      [section.global]: (bytes) =>
        Either.right(
          extended(bytes, [
            [0x7e, 1, 0x42, 0, op.end],
            [0x7f, 1, 0x41, 0, op.end]
          ])
        ),
      [section.export]: (bytes) =>
        Either.right(
          extended(bytes, [
            exported("surefoot:fuel", 3, fuel),
            exported("surefoot:grown", 3, grown),
            ...(sections.has(section.start) ? [exported("surefoot:start", 0, leb(numberIn(section.start)))] : [])
          ])
        ),
      [section.code]: (bytes) => {
        const code = new Reader(bytes)
        const bodies = Array.from({ length: code.number() }, () => code.take(code.number()))
        return Either.map(Either.all(bodies.map((body) => meterBody(body, charge, note))), list)
      }
    }
    const parts: Array<Part> = [header]
    for (const [id, bytes] of sections) {
      if (id !== section.start) parts.push([id], sized(yield* rewrites[id]?.(bytes) ?? Either.right(bytes)))
    }
    return join(parts)
  })
