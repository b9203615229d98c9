import * as fc from "effect/FastCheck"
import * as Schema from "effect/Schema"
import { expect, it } from "vitest"
import type { Message } from "../../src/domain/Message.js"
import { ModelReply } from "../../src/domain/Model.js"
import { noUsage } from "../../src/domain/Usage.js"
import { prefixCached } from "../../src/providers/wire/PrefixCache.js"
import { utf8Stream } from "../../src/providers/wire/Utf8.js"
import { plainReply } from "../../src/domain/plainReply.js"

const seeded = { seed: 5, numRuns: 500 }

it("bytes cut anywhere decode, or are refused, as a strict TextDecoder has it", () => {
  const piece = fc.oneof(
    {
      weight: 9,
      arbitrary: fc.constantFrom(..."a\x7f\x80é\u0800€\ufeff\uffff😀\u{10ffff}").map((text) => [...Buffer.from(text)])
    },
    { weight: 1, arbitrary: fc.array(fc.nat(255), { maxLength: 2 }) }
  )
  const agrees = (pieces: Array<Array<number>>, size: number) => {
    const bytes = Uint8Array.from([...pieces.flat(), 10, 10, 10])
    const decode = utf8Stream()
    const texts = []
    for (let at = 0; at < bytes.length; at += size) texts.push(decode(bytes.subarray(at, at + size)))
    const strictly = () => new TextDecoder("utf-8", { fatal: true, ignoreBOM: true }).decode(bytes)
    if (texts.includes(undefined)) expect(strictly).toThrow()
    else expect(texts.join("")).toBe(strictly())
  }
  fc.assert(fc.property(fc.array(piece), fc.integer({ min: 1, max: 7 }), agrees), seeded)
})

it("a conversation that grows, shrinks or branches is joined as if from scratch", () => {
  const encode = (message: Message) => Buffer.from(JSON.stringify(message))
  const edit = fc.record({ drop: fc.nat(20), add: fc.array(fc.string(), { maxLength: 30, size: "max" }) })
  const agrees = (edits: Array<{ drop: number; add: Array<string> }>) => {
    const join = prefixCached(encode)
    let messages: Array<Message> = []
    for (const { drop, add } of edits) {
      const added = add.map((text): Message => ({ role: "user", content: [{ type: "text", text }] }))
      messages = [...messages.slice(0, Math.max(1, messages.length - drop)), ...added]
      expect(Buffer.concat(join(messages)).toString()).toBe(messages.map(encode).join(""))
    }
  }
  fc.assert(fc.property(fc.array(edit), agrees), { ...seeded, numRuns: 100 })
})

it("a reply that skips its schema is one that the schema accepts, with the same result", () => {
  const good = () => ({
    content: [
      { type: "text", text: "Hi", stray: 1 },
      { type: "call", id: "a", name: "b", arguments: "{}" }
    ],
    finish: "calls",
    model: "m",
    usage: { ...noUsage },
    cost: 0
  })
  const places = (reply: ReturnType<typeof good>) => [reply, reply.usage, reply.content, ...reply.content]
  expect(plainReply(good())).toEqual(Schema.validateSync(ModelReply)(good()))
  for (const [index, place] of places(good()).entries()) {
    for (const field of [...Object.keys(place), ...(index > 2 ? ["providerData"] : [])]) {
      for (const value of [undefined, null, -1, NaN, 1, "text", "call", [], {}]) {
        const reply = good()
        Reflect.set(places(reply)[index]!, field, value)
        const plain = plainReply(reply)
        if (plain !== undefined) expect(plain).toEqual(Schema.validateSync(ModelReply)(reply))
      }
    }
  }
})
