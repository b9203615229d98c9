import * as fc from "effect/FastCheck"

// A case is a few edits, which a target applies to one of its valid samples. So a fault is small to print and to repeat.

// JSON.stringify cannot write these, so they stand as marks until the text is made.
const unwritable = {
  '"@deep-array"': "[".repeat(20_000) + "]".repeat(20_000),
  '"@deep-object"': '{"a":'.repeat(20_000) + "1" + "}".repeat(20_000),
  '"@nested"': "[".repeat(127) + "]".repeat(127),
  '"@infinite"': "1e999",
  '"@long"': `"${"long ".repeat(4000)}"`
}

const keys = ["__proto__", "constructor", "toString", "toJSON", "length", "_tag", "type", "error", ""]

const value = fc.oneof(
  fc.constantFrom(null, true, false, 0, -1, 1.5, 2 ** 31, 2 ** 53, 1e308, -1e308, [], {}, [null], [[]], [{}]),
  fc.constantFrom(...keys, " ", "\0", "\ud800", "😀", "\n", "..", "a/b", "%", "${", "1"),
  fc.constantFrom({ toString: 1, valueOf: 1 }, [{ toString: 1 }], JSON.parse('{"__proto__":{"a":1}}')),
  fc.constantFrom(...Object.keys(unwritable).map((mark) => JSON.parse(mark))),
  fc.jsonValue({ maxDepth: 2 })
)

const syntax = [..."{}[]()<>\"'`\\:;,.|&$#*-@/%=~ \t\r\n\0", "\ufeff", "\n\n", "---\n", "${a:-", "$(", "/*", "é", "9"]

const place = fc.noBias(fc.nat(2 ** 30))

const edit = fc.record({
  kind: fc.constantFrom("replace", "replace", "graft", "graft", "remove", "repeat", "add"),
  at: place,
  from: place,
  key: fc.constantFrom(...keys),
  value,
  text: fc.oneof(fc.constantFrom(...syntax), fc.constantFrom(...syntax), fc.string({ unit: "binary", maxLength: 8 }))
})

export const cases = fc.record({
  sample: place,
  level: fc.noBias(fc.constantFrom(..."values values values values values text text text noise".split(" "))),
  edits: fc.array(edit, { minLength: 1, maxLength: 3 }),
  noise: fc.uint8Array({ maxLength: 60 }).map((bytes) => Array.from(bytes))
})

export const pick = (list, number) => list[number % list.length]

const placesIn = (parent) =>
  Object.entries(parent).flatMap(([key, child]) => [
    { parent, key },
    ...(typeof child === "object" && child !== null ? placesIn(child) : [])
  ])

const put = (parent, key, value) =>
  Object.defineProperty(parent, key, {
    value: structuredClone(value),
    enumerable: true,
    writable: true,
    configurable: true
  })

/** A copy of a list of JSON values, with some of their parts changed. */
export const editValues = (values, edits) => {
  const copy = structuredClone(values)
  for (const { kind, at, from, key: name, value } of edits) {
    const places = placesIn(copy)
    if (places.length === 0) break
    const { parent, key } = pick(places, at)
    // A part of the same type most often passes the schema, and so reaches the code behind it.
    const like = pick(
      places.filter((other) => typeof other.parent[other.key] === typeof parent[key]),
      from
    )
    if (kind === "replace") put(parent, key, value)
    else if (kind === "graft") put(parent, key, like.parent[like.key])
    else if (!Array.isArray(parent)) void (kind === "remove" ? delete parent[key] : put(parent, name, value))
    else if (kind === "remove") parent.splice(Number(key), 1)
    else parent.splice(from % parent.length, 0, structuredClone(kind === "add" ? value : parent[key]))
  }
  return copy
}

export const jsonText = (value) => JSON.stringify(value).replace(/"@[a-z-]+"/g, (mark) => unwritable[mark] ?? mark)

/** How long a repeated piece becomes. A long run makes it large enough that quadratic time is a hang. */
const stretch = process.env.SUREFOOT_FUZZ ? 300_000 : 3000

export const editText = (whole, edits) =>
  edits.reduce((text, { kind, at, from, text: piece }) => {
    const [start, source] = [at % (text.length + 1), from % (text.length + 1)]
    const end = start + 1 + (from % 12)
    const unit = (from % 2 ? piece : text.slice(start, end)) || " "
    const middle = {
      replace: piece,
      remove: "",
      graft: text.slice(source, source + 40),
      add: piece + text.slice(start, end),
      repeat: unit.repeat(stretch / unit.length) + text.slice(start, end)
    }[kind]
    return text.slice(0, start) + middle + text.slice(end)
  }, whole)

/** The bytes of a case, for a format of JSON values that `write` joins. */
export const damaged = ({ level, edits, noise }, values, write = (texts) => texts.join("\n")) => {
  if (level === "noise") return Buffer.from(noise)
  const text = write((level === "values" ? editValues(values, edits) : values).map(jsonText))
  return Buffer.from(level === "text" ? editText(text, edits) : text)
}

/** The bytes of a case, for a format of text. */
export const damagedText = ({ level, edits, noise }, text) =>
  Buffer.from(level === "noise" ? noise : editText(text, edits))
