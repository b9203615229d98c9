import { describe, expect, it } from "@effect/vitest"
import { Context, Effect, FastCheck, Redacted } from "effect"
import { existsSync, readFileSync, writeFileSync } from "node:fs"
import { join } from "node:path"
import { Facts } from "surefoot/memory/Memory"
import { describePgvector } from "../support/postgres.js"
import { ann, archiveOf, base64, bob, byTopic, embedderOf, freshPath, open } from "./fixtures.js"

const golden = join(import.meta.dirname, "golden", "memory-1.jsonl")

const failure = (effect) => Effect.map(Effect.flip(effect), ({ _tag, reason }) => `${_tag} ${reason}`)

const exported = (memory, options?) =>
  Effect.flatMap(freshPath("memory.jsonl"), (file) => Effect.as(memory.export(file, options), file))

const textOf = (memory) => Effect.map(exported(memory), (file) => readFileSync(file, "utf8"))

const saved = (text) => Effect.tap(freshPath("given.jsonl"), (file) => writeFileSync(file, text))

const contract = (location) => {
  const test = (title, body, options = {}) =>
    it.scopedLive(title, () =>
      Effect.gen(function* () {
        const found = yield* location
        yield* body(yield* open(found, options), (others = options) => open(found, others))
      })
    )
  const entries = (...texts) => texts.map((text) => ({ text }))

  test("words find facts with no embedder, best first, in any case, ending or script", function* (memory, again) {
    const texts = [
      "Ann drinks green tea",
      "Green paint is drying",
      "Le café ferme à 18h30",
      "東京に猫がいる",
      "Ann любит Чай"
    ]
    yield* memory.rememberAll(ann, entries(...texts))
    const other = yield* again()
    expect(yield* other.texts(ann, "Who is DRINKING the green teas?")).toEqual([texts[0], texts[1]])
    const found = yield* Effect.forEach(["CAFE", "18h30", "東京", "猫", "чай", "what is the", " "], (query) =>
      other.texts(ann, query)
    )
    expect(found).toEqual([[texts[2]], [texts[2]], [texts[3]], [texts[3]], [texts[4]], [], []])
    expect(yield* other.texts(ann, "green", { limit: 1 })).toHaveLength(1)
  })

  test("words are found in a related form, and without their strokes or vowel marks", function* (memory) {
    const pairs = {
      allergies: "Ann is allergic to nuts",
      lodz: "Born in Łódź",
      STRASSE: "Die Straße",
      محمد: "مُحَمَّد",
      Wrocław: "Wroclaw"
    }
    yield* memory.rememberAll(ann, entries(...Object.values(pairs)))
    for (const [query, text] of Object.entries(pairs)) expect(yield* memory.texts(ann, query)).toEqual([text])
  })

  test("a fact is stored once, with its date, and the later of two answers comes first", function* (memory) {
    const copies = ["Ann has a cat", "Ann has a cat.", " ann has  a cat"].flatMap((text, n) => [
      { text },
      { text, key: `${n}` }
    ])
    const ids = yield* Effect.forEach(copies, (entry) => memory.remember(ann, entry))
    expect([new Set(ids).size, yield* memory.texts(ann, "cat")]).toEqual([1, ["Ann has a cat"]])
    yield* memory.forget(ann, ids[0])
    yield* memory.remember(ann, copies[1])
    expect(yield* memory.texts(ann, "cat")).toEqual([])

    const [old, moved] = ["Ann's address is 1 Oak St", "Since the move, Ann's address is flat 4, 27 Mill Lane, Bristol"]
    yield* memory.rememberAll(ann, [
      { text: moved, at: 2000 },
      { text: old, at: 1000 }
    ])
    expect(yield* memory.recall(ann, "What is Ann's address?", { limit: 1 })).toMatchObject([{ text: moved, at: 2000 }])
    yield* memory.remember(ann, { text: old })
    expect(yield* memory.texts(ann, "address")).toEqual([old, moved])
  })

  test(
    "a correction takes a fact's place and links, also in a full scope, and links can be changed later",
    function* (memory) {
      const facts = Context.get(memory.context, Facts)
      const acme = yield* memory.remember(ann, { text: "Acme makes anvils" })
      const old = yield* memory.remember(ann, { text: "Ann is a clerk", relations: { [acme]: "works at" } })
      const desk = yield* memory.remember(ann, { text: "Desk 4" })
      yield* facts.link(ann, desk, old, "belongs to")
      const correction = { text: "Ann is a manager", replaces: old }
      const [id, again] = [yield* memory.remember(ann, correction), yield* memory.remember(ann, correction)]
      expect([again, yield* memory.texts(ann, "clerk")]).toEqual([id, []])
      expect(yield* memory.recall(ann, "manager")).toMatchObject([
        { id, relations: { [acme]: "works at" } },
        { id: desk, via: id, relations: { [id]: "belongs to" } },
        { id: acme, via: id }
      ])
      expect([yield* facts.unlink(bob, desk, id), yield* facts.unlink(ann, desk, id)]).toEqual([false, true])
      const page = yield* facts.list(ann, { limit: 2 })
      expect(page.items).toMatchObject([
        { id, links: [acme], at: expect.any(Number) },
        { id: desk, links: [] }
      ])
      expect(yield* facts.list(ann, { cursor: page.next })).toEqual({ items: [expect.objectContaining({ id: acme })] })
      for (const wrong of [
        memory.remember(bob, correction),
        facts.link(bob, desk, id),
        facts.link(ann, desk, id, ""),
        facts.list(ann, { cursor: "x" })
      ]) {
        expect(yield* failure(wrong)).toBe("MemoryFailed invalid")
      }
    },
    { maxFacts: 3 }
  )

  test("texts are batched and cut to fit an embedder, whether or not its limits are given", function* (_, again) {
    for (const [user, limits] of Object.entries({ told: { batchSize: 32, maxLength: 2000 }, untold: {} })) {
      let refusals = 0
      const fits = (texts) => texts.length <= 32 && texts.every(({ length }) => length <= 2000)
      const embed = (texts) =>
        fits(texts) ? Effect.succeed(texts.map(byTopic)) : Effect.fail(`413, for the ${++refusals}. time`)
      const memory = yield* again({ embedder: { id: "small", embed, ...limits }, requireVectors: true })
      const long = `A kitten. ${"More. ".repeat(2000)}`
      yield* memory.rememberAll({ user }, entries(long, ...Array.from({ length: 100 }, (_, n) => `filler ${n}`)))
      expect([yield* memory.texts({ user }, `cat ${"and ".repeat(1000)}`), refusals > 0]).toEqual([
        [long],
        user === "untold"
      ])
    }
  })

  test("in an outage the layer is built and words are searched, and vectors follow after it", function* (plain, again) {
    yield* plain.remember(ann, { text: "A kitten" })
    let answer = () => Effect.fail("down")
    const memory = yield* again({ embedder: { id: "topics", embed: (texts) => answer(texts) }, embedTimeout: 1000 })
    yield* memory.remember(ann, { text: "Green tea" })
    expect([yield* memory.texts(ann, "tea"), yield* memory.texts(ann, "drink")]).toEqual([["Green tea"], []])
    answer = embedderOf().embed
    yield* Effect.repeat(memory.texts(ann, "drink cat"), { until: ({ length }) => length === 2 })
    const hasty = yield* again({ embedder: { id: "topics", embed: () => Effect.never }, embedTimeout: 10 })
    expect(yield* hasty.texts(ann, "kitten")).toEqual(["A kitten"])
  })

  test("the golden export with dates and relations exports the same again", function* (memory) {
    const dated = golden.replace("1.jsonl", "1-dated.jsonl")
    if (process.env.SUREFOOT_GOLDEN && !existsSync(dated)) {
      const id = yield* memory.remember(ann, { text: "Acme makes anvils", at: 1e12 })
      yield* memory.remember(ann, { text: "Ann is a clerk", at: 2e12, relations: { [id]: "works at" } })
      yield* memory.export(dated)
    }
    yield* memory.import(dated)
    expect(yield* textOf(memory)).toBe(readFileSync(dated, "utf8"))
    const [clerk, acme] = yield* memory.recall(ann, "clerk")
    expect([clerk.at, clerk.relations]).toEqual([2e12, { [acme.id]: "works at" }])
  })

  test("a query is never syntax, and any text is stored whole", function* (memory) {
    const odd = [
      '" OR *',
      "NEAR(x y)",
      "words:x",
      "x:* & !y <-> (",
      "'; DROP TABLE --",
      "\0",
      "\ud800",
      "\uffff0000",
      "\\",
      "^-?"
    ]
    const texts = [...odd, ...FastCheck.sample(FastCheck.fullUnicodeString(), { seed: 8, numRuns: 40 })]
    const stored = texts.map((text, index) => `${text} marker ${index} ${text}`)
    const scope = { user: odd.join("") }
    yield* memory.rememberAll(
      scope,
      stored.map((text, index) => ({ text, key: texts[index] + index }))
    )
    yield* memory.remember(scope, { text: "unrelated" })
    expect((yield* memory.texts(scope, "NOT marker AND", { limit: 100 })).sort()).toEqual(stored.toSorted())
    for (const text of [...texts, "unre*"]) expect(yield* memory.texts(scope, text)).not.toContain("unrelated")
    const longest = Array.from({ length: 5400 }, (_, index) => String.fromCodePoint(0x4e00 + index)).join("")
    yield* memory.remember(ann, { text: longest })
    expect(yield* memory.texts(ann, longest)).toEqual([longest])
  })

  test(
    "one scope never sees, links to or forgets another's facts",
    function* (memory) {
      const id = yield* memory.remember(ann, { text: "Ann has a cat", key: "k" })
      for (const other of [bob, { workspace: "ann" }, { user: "Ann" }, { user: "ann\0" }]) {
        yield* memory.remember(other, { text: "Somebody has a cat" })
        expect(yield* memory.texts(other, "Ann's cat")).toEqual(["Somebody has a cat"])
        expect(yield* failure(memory.remember(other, { text: "link", links: [id] }))).toBe("MemoryFailed invalid")
        expect(yield* memory.forget(other, id)).toBe(false)
        yield* memory.remember(other, { text: "The same key", key: "k" })
        yield* memory.clear(other)
        expect(yield* memory.texts(other, "cat")).toEqual([])
      }
      expect(yield* memory.recall(ann, "cat")).toMatchObject([{ id, text: "Ann has a cat" }])
      for (const scope of [
        {},
        { user: undefined },
        { user: "" },
        { user: "a", workspace: "b" },
        { user: "\0".repeat(400) },
        undefined
      ]) {
        expect(yield* failure(memory.recall(scope, "cat"))).toBe("MemoryFailed invalid")
        expect(yield* failure(exported(memory, { scope }))).toBe("MemoryFailed invalid")
      }
    },
    { embedder: embedderOf() }
  )

  test("a key is stored once, by any number of processes, and stays forgotten", function* (memory, again) {
    const entry = { text: "Ann has a cat", key: "k" }
    const both = [memory, yield* again()]
    const [id, ...rest] = yield* Effect.forEach([...both, ...both], (one) => one.remember(ann, entry), {
      concurrency: 4
    })
    expect([...rest, ...(yield* memory.rememberAll(ann, [entry, entry]))]).toEqual([id, id, id, id, id])
    expect(yield* memory.texts(ann, "cat")).toEqual([entry.text])
    expect(yield* failure(memory.remember(ann, { ...entry, text: "Another" }))).toBe("MemoryFailed invalid")
    expect([yield* memory.forget(ann, id), yield* memory.forget(ann, id)]).toEqual([true, false])
    expect(yield* memory.remember(ann, entry)).toBe(id)
    expect(yield* memory.texts(ann, "cat")).toEqual([])
  })

  test("recall follows links both ways, within its hops and its limit", function* (memory) {
    const first = yield* memory.remember(ann, { text: "first" })
    const second = yield* memory.remember(ann, { text: "second", links: [first, first] })
    const third = yield* memory.remember(ann, { text: "third", links: [second] })
    const fourth = yield* memory.remember(ann, { text: "fourth", links: [third, second] })
    expect(yield* memory.texts(ann, "first", { hops: 0 })).toEqual(["first"])
    expect(yield* memory.texts(ann, "third")).toEqual(["third", "fourth", "second"])
    expect(yield* memory.recall(ann, "first", { hops: 3 })).toMatchObject([
      { id: first, text: "first" },
      { id: second, text: "second", via: first },
      { id: fourth, text: "fourth", via: second },
      { id: third, text: "third", via: second }
    ])
    yield* memory.rememberAll(
      ann,
      Array.from({ length: 300 }, (_, n) => ({ text: `spoke ${n}`, links: [first] }))
    )
    expect(yield* memory.texts(ann, "first", { limit: 2, hops: 3 })).toEqual(["first", "spoke 299", "spoke 298"])
    yield* memory.forget(ann, second)
    expect(yield* memory.texts(ann, "third", { hops: 3 })).toEqual(["third", "fourth"])
    for (const options of [{ hops: 4 }, { limit: 0 }, { limit: 101 }, { limit: NaN }]) {
      expect(yield* failure(memory.recall(ann, "first", options))).toBe("MemoryFailed invalid")
    }
  })

  test(
    "with an embedder, recall finds by meaning and by words, and what both find comes first",
    function* (memory, again) {
      const [kitten] = yield* memory.rememberAll(
        ann,
        entries("Her kitten is Tom", "Rex is a pet", "Rex sells tea", "A red car")
      )
      expect(yield* memory.texts(ann, "cat Rex")).toEqual(["Rex is a pet", expect.any(String), expect.any(String)])
      expect((yield* memory.texts(ann, "cat Rex")).sort()).toEqual([
        "Her kitten is Tom",
        "Rex is a pet",
        "Rex sells tea"
      ])
      const strict = yield* again({ embedder: embedderOf(), minSimilarity: 0.8 })
      expect([yield* strict.texts(ann, "vehicle"), yield* strict.texts(ann, "vehicle drink")]).toEqual([
        ["A red car"],
        []
      ])
      yield* (yield* again({})).forget(ann, kitten)
      expect(yield* memory.texts(ann, "cat")).toEqual(["Rex is a pet"])
      expect(yield* memory.query("SELECT number FROM surefoot_memory_vectors")).toHaveLength(3)
    },
    { embedder: embedderOf() }
  )

  test("vector recall is exact, also among vectors too close for their small copies to tell apart", function* (_, again) {
    let seed = 1
    const random = () => (seed = (seed * 48271) % 2147483647) / 2147483647 - 0.5
    const centre = Array.from({ length: 8 }, random)
    const vectors = new Map()
    const memory = yield* again({ embedder: embedderOf((text) => vectors.get(text)) })
    const cosine = (a, b) =>
      a.reduce((sum, value, index) => sum + value * b[index], 0) / Math.hypot(...a) / Math.hypot(...b)
    for (const [user, spread] of [
      ["wide", 10],
      ["close", 0.004]
    ]) {
      const texts = Array.from({ length: 1500 }, (_, index) => `${user}${index}`)
      for (const text of texts)
        vectors.set(
          text,
          centre.map((value) => value + spread * random())
        )
      yield* memory.rememberAll({ user }, entries(...texts))
      for (let round = 0; round < 5; round++) {
        const query = centre.map((value) => value + random())
        vectors.set("query", query)
        const cosinesOf = (texts) => texts.map((text) => cosine(vectors.get(text), query))
        const best = cosinesOf(texts)
          .sort((a, b) => b - a)
          .slice(0, 10)
        expect(cosinesOf(yield* memory.texts({ user }, "query"))).toEqual(best.map((value) => expect.closeTo(value, 6)))
      }
    }
  })

  test("a wrong width, a non-finite vector, an oversized entry or a failing embedder is refused, and nothing is stored", function* (_, again) {
    const wrong = {
      short: [1, 2, 3],
      long: [1, 2, 3, 4, 5],
      nan: [1, NaN, 0, 0],
      huge: [Infinity, 0, 0, 0],
      zero: [0, 0, 0, 0],
      empty: [],
      text: ["1", 0, 0, 0],
      none: null
    }
    const memory = yield* again({
      embedder: embedderOf((text) => (text in wrong ? wrong[text] : byTopic(text))),
      maxBytes: 10
    })
    yield* memory.remember(ann, { text: "cat ééé" })
    const before = yield* textOf(memory)
    for (const text of Object.keys(wrong)) {
      expect(yield* failure(memory.rememberAll(ann, entries("fine", text)))).toBe("MemoryFailed embedding")
      expect(yield* failure(memory.remember(bob, { text }))).toBe("MemoryFailed embedding")
      expect(yield* failure(memory.recall(ann, text))).toBe("MemoryFailed embedding")
    }
    expect(yield* Effect.flip(memory.remember(ann, { text: "cat ééé!" }))).toMatchObject({
      reason: "too-large",
      message: "The entry has 11 bytes, and the limit is 10."
    })
    expect(yield* failure(memory.recall(ann, "x".repeat(16_385)))).toBe("MemoryFailed too-large")
    for (const entry of [
      { text: " \n" },
      { text: 5 },
      { text: "a", key: "" },
      { text: "a", links: Array(65).fill("x") }
    ]) {
      expect(yield* failure(memory.remember(ann, entry))).toBe("MemoryFailed invalid")
    }
    const cause = new Error("out of memory")
    const failing = yield* again({ embedder: { id: "topics", embed: () => Effect.fail(cause) }, requireVectors: true })
    const error = yield* Effect.flip(failing.remember(ann, { text: "a" }))
    expect([error._tag, error.reason, error.cause]).toEqual(["MemoryFailed", "embedder", cause])
    const silent = yield* again({ embedder: { id: "topics", embed: () => Effect.succeed([]) } })
    expect(yield* failure(silent.remember(ann, { text: "a" }))).toBe("MemoryFailed embedding")
    expect(yield* textOf(memory)).toBe(before)
  })

  test(
    "a full scope refuses with StoreUnavailable (full) and never evicts",
    function* (memory, again) {
      const both = [memory, yield* again()]
      const [refused, ids] = yield* Effect.partition(
        [0, 1, 2, 3, 4, 5],
        (n) => both[n % 2].remember(ann, { text: `fact ${n}`, key: `${n}` }),
        { concurrency: 6 }
      )
      expect(refused).toMatchObject(Array(3).fill({ _tag: "StoreUnavailable", reason: "full", retryable: false }))
      const facts = yield* memory.recall(ann, "fact")
      expect(facts.map(({ id }) => id).sort()).toEqual(ids.toSorted())
      expect(yield* memory.remember(ann, { text: facts[0].text, key: facts[0].text.at(-1) })).toBe(facts[0].id)
      yield* memory.remember(bob, { text: "Bob has room" })
      yield* memory.forget(ann, ids[0])
      expect(yield* failure(memory.rememberAll(ann, entries("one", "two")))).toBe("StoreUnavailable full")
      yield* memory.remember(ann, { text: "one" })
    },
    { maxFacts: 3 }
  )

  test("a memory that cannot be stored is MemoryFailed (storage), and no part of it stays", function* (memory) {
    yield* memory.query("ALTER TABLE surefoot_memory_words RENAME TO away")
    const error = yield* Effect.flip(memory.remember(ann, { text: "a cat" }))
    expect(error).toMatchObject({ _tag: "MemoryFailed", reason: "storage", cause: { _tag: "StoreUnavailable" } })
    expect(yield* memory.query("SELECT id FROM surefoot_memory_facts")).toEqual([])
  })

  test("a first embedder embeds what is there, and another is InvalidConfig unless it is told to embed again", function* (plain, again) {
    yield* plain.rememberAll(ann, entries("A kitten", ...Array.from({ length: 70 }, (_, n) => `filler ${n}`)))
    const [poison] = yield* plain.rememberAll(bob, entries("poison", "Green tea"))
    const choosy = embedderOf((text) => (text === "poison" ? [NaN] : byTopic(text)))
    const partial = yield* again({ embedder: choosy })
    expect([yield* partial.texts(bob, "poisons"), yield* partial.texts(bob, "drink")]).toEqual([
      ["poison"],
      ["Green tea"]
    ])
    yield* plain.forget(bob, poison)
    const embedder = embedderOf()
    const old = yield* again({ embedder })
    expect(embedder.seen).toEqual([])
    expect(yield* old.texts(ann, "cat")).toEqual(["A kitten"])

    const other = embedderOf((text) => [0, ...byTopic(text)], "other")
    expect(yield* Effect.flip(again({ embedder: other }))).toMatchObject({
      _tag: "InvalidConfig",
      field: "embedder",
      message: expect.stringMatching(/by topics.*of other/)
    })
    expect(
      yield* failure(again({ embedder: { id: "broken", embed: () => Effect.fail("no key") }, reembed: true }))
    ).toBe("MemoryFailed embedder")
    expect(yield* old.texts(ann, "cat")).toEqual(["A kitten"])
    const fresh = yield* again({ embedder: other, reembed: true })
    expect([yield* fresh.texts(ann, "cat"), yield* fresh.texts(bob, "drink")]).toEqual([["A kitten"], ["Green tea"]])
    expect(yield* failure(old.recall(ann, "cat"))).toBe("MemoryFailed embedding")
    expect(yield* failure(old.remember(ann, { text: "late" }))).toBe("MemoryFailed embedding")
  })

  test("mirror makes a scope's notes those that are given, and embeds only what changed", function* (_, again) {
    const embedder = embedderOf()
    const memory = yield* again({ embedder, minSimilarity: 1 })
    const deploy = { name: "deploy", text: "Deploy on Fridays. See [[Hosts|this]] and [[nothing]]." }
    yield* memory.remember(ann, { text: "remembered" })
    yield* memory.mirror(ann, [deploy, { name: "Hosts", text: "old" }, { name: "gone", text: "obsolete" }])
    embedder.seen.length = 0
    yield* memory.mirror(ann, [deploy, { name: "Hosts", text: "new" }])
    expect(embedder.seen).toEqual(["new"])
    expect(yield* memory.recall(ann, "friday old obsolete")).toMatchObject([
      { id: "note:deploy", text: deploy.text },
      { id: "note:Hosts", text: "new", via: "note:deploy" }
    ])
    expect(yield* failure(memory.mirror(ann, [deploy, deploy]))).toBe("MemoryFailed invalid")
    expect(yield* failure(memory.mirror(ann, [{ name: "big", text: "x".repeat(20_000) }]))).toBe(
      "MemoryFailed too-large"
    )
    yield* memory.mirror(ann, [])
    expect(yield* memory.texts(ann, "friday remembered")).toEqual(["remembered"])
  })

  test("the golden export opens with its links, vectors and keys, and exports the same again", function* (_, again) {
    const embedder = embedderOf()
    const memory = yield* again({ embedder })
    expect([yield* memory.import(golden), yield* memory.import(golden), embedder.seen]).toEqual([4, 0, []])
    expect(yield* textOf(memory)).toBe(readFileSync(golden, "utf8"))
    yield* memory.remember(ann, { text: "A forgotten pet", key: "forgotten" })
    expect(yield* memory.texts(ann, "pet")).toEqual(["Ann has a kitten", "Its name is Tom\0\ud800 🐈"])
    expect(yield* memory.texts({ workspace: "/srv/shop" }, "deploys")).toEqual(["Deploy on Fridays"])
    const one = yield* exported(memory, { scope: ann })
    expect(readFileSync(one, "utf8")).not.toContain("Fridays")
    expect(yield* failure(memory.export(one))).toBe("InvalidState exists")
  })

  test(
    "an import under another embedder embeds the facts anew",
    function* (memory) {
      yield* memory.import(golden)
      expect(yield* memory.texts(ann, "cat", { hops: 0 })).toEqual(["Ann has a kitten"])
    },
    { embedder: embedderOf((text) => [0, ...byTopic(text)], "other") }
  )

  test(
    "a wrong archive is StoreCorrupt naming its scope and field, and an import is all or nothing",
    function* (memory) {
      const good = [{ scope: "user:ann" }, { fact: "a", text: "fine", links: [] }, { scope: "user:bob", embedder: "e" }]
      const fact = { fact: "b", text: "b", links: [] }
      const cases = [
        [[{ ...fact, links: ["a"] }], ':5: in user:bob, links: the scope has no fact "a".'],
        [[fact, fact], ":6: in user:bob, fact: is there twice."],
        [[{ ...fact, text: 5 }], ":5: in user:bob, text: Expected string"],
        [[{ ...fact, vector: base64(1, NaN) }], "vector: holds something that is not a finite number"],
        [[{ ...fact, vector: "?" }], "vector: is not 32-bit floats in Base64"],
        [
          [
            { ...fact, vector: base64(1) },
            { ...fact, fact: "c", vector: base64(1, 0) }
          ],
          "vector: has 2 numbers, and those before it have 1"
        ],
        [[{ scope: "everyone" }], "scope: must be user:NAME or workspace:NAME"],
        [[good[0]], "scope: is there twice"],
        [["{"], "holds a line that is not JSON"]
      ]
      const refusal = (text) => Effect.flatMap(saved(text), (file) => Effect.flip(memory.import(file)))
      for (const [records, message] of cases) {
        expect(yield* refusal(archiveOf([...good, ...records]))).toMatchObject({
          _tag: "StoreCorrupt",
          reason: "format",
          message: expect.stringContaining(message)
        })
      }
      expect((yield* refusal(archiveOf(good).replace("fine", "fire"))).reason).toBe("integrity")
      expect((yield* refusal(archiveOf(good, { version: 2 }))).reason).toBe("version")
      expect((yield* refusal(archiveOf(good, { kind: "session" }))).reason).toBe("format")
      expect(yield* failure(memory.import(`${golden}.missing`))).toBe("PathNotFound undefined")

      const id = yield* memory.remember(bob, { text: "mine" })
      const before = yield* textOf(memory)
      expect(yield* refusal(archiveOf([...good, { ...fact, fact: id }]))).toMatchObject({
        _tag: "InvalidState",
        reason: "exists"
      })
      expect(yield* refusal(archiveOf([...good, fact, { ...fact, fact: "c" }]))).toMatchObject({
        _tag: "StoreUnavailable",
        reason: "full"
      })
      expect((yield* refusal(archiveOf([...good, { ...fact, text: "x".repeat(20_000) }]))).reason).toBe("too-large")
      expect(yield* textOf(memory)).toBe(before)
      expect(yield* memory.import(yield* saved(`\ufeff${archiveOf(good).replaceAll("\n", "\r\n\r\n")}`))).toBe(1)
    },
    { maxFacts: 2 }
  )
}

describe("memory on SQLite", () => {
  const location = freshPath("store.db")
  contract(location)

  it.scopedLive("a wrong setting is InvalidConfig when the layer is built", () =>
    Effect.gen(function* () {
      const wrong = { maxFacts: 0, maxBytes: 2 ** 20, minSimilarity: NaN, embedder: embedderOf(byTopic, "") }
      for (const [field, value] of Object.entries(wrong)) {
        expect(yield* Effect.flip(open(yield* location, { [field]: value }))).toMatchObject({
          _tag: "InvalidConfig",
          field
        })
      }
    })
  )

  it.scopedLive("an export that cannot be written is StoreUnavailable, and leaves no file", () =>
    Effect.gen(function* () {
      const file = yield* freshPath("missing/memory.jsonl")
      expect(yield* failure((yield* open(yield* location)).export(file))).toBe("StoreUnavailable io")
      expect(existsSync(file)).toBe(false)
    })
  )
})

describePgvector("memory on PostgreSQL", ({ freshUrl, server }) => {
  contract(freshUrl)

  it.scopedLive("memory moves from SQLite to PostgreSQL bit for bit, with no embedder at hand", () =>
    Effect.gen(function* () {
      const embedder = embedderOf((text) => [Math.sin(text.length), Math.cos(text.length), 1e-7 * text.length])
      const source = yield* open(yield* freshPath("store.db"), { embedder })
      const ids = yield* source.rememberAll(
        ann,
        Array.from({ length: 1001 }, (_, n) => ({ text: `\0${"x".repeat(n % 50)} ${n}` }))
      )
      yield* source.remember(ann, { text: "hub", links: ids.slice(0, 64) })
      yield* source.forget(ann, ids[3])
      const target = yield* open(yield* freshUrl)
      expect(yield* target.import(yield* exported(source))).toBe(1001)
      expect(yield* textOf(target)).toBe(yield* textOf(source))
    })
  )

  it.scopedLive("without pgvector, words still work, and vectors are InvalidConfig (not-installed)", () =>
    Effect.gen(function* () {
      const url = Redacted.value(yield* freshUrl)
      yield* Effect.promise(() =>
        server().psql(url, "CREATE ROLE app LOGIN PASSWORD 'app'; GRANT CREATE ON SCHEMA public TO app")
      )
      const limited = url.replace(/\/\/.*@/, "//app:app@")
      const memory = yield* open(limited)
      yield* memory.remember(bob, { text: "Bob has a cat" })
      for (const effect of [open(limited, { embedder: embedderOf() }), memory.import(golden)]) {
        expect(yield* Effect.flip(effect)).toMatchObject({
          _tag: "InvalidConfig",
          reason: "not-installed",
          field: "pgvector"
        })
      }
      expect([yield* memory.texts(bob, "cats"), yield* memory.texts(ann, "kitten")]).toEqual([["Bob has a cat"], []])
      yield* Effect.promise(() => server().psql(url, "CREATE EXTENSION vector"))
      expect(yield* (yield* open(limited, { embedder: embedderOf() })).texts(bob, "pet")).toEqual(["Bob has a cat"])
    })
  )
})
