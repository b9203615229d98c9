import { createHash } from "node:crypto"

// Both databases are shown only ASCII letters and digits, so they split text alike, and no query can be syntax. The first
// release shares the index, so a fact keeps every term that it gives, and a query still asks for them.

const unspaced = /([\p{scx=Han}\p{scx=Hira}\p{scx=Kana}\p{sc=Hang}\p{sc=Thai}\p{sc=Laoo}\p{sc=Khmr}\p{sc=Mymr}]+)/u

/** Scripts that put no space between words are searched by pairs of characters. One Han character is a word too. */
const pairsIn = (run: string): ReadonlyArray<string> => {
  const characters = Array.from(run)
  const pairs = characters.slice(1).map((second, index) => characters[index] + second)
  return pairs.length === 0 ? characters : [...pairs, ...characters.filter((one) => /\p{sc=Han}/u.test(one))]
}

const wordsIn = (text: string): ReadonlyArray<string> => {
  const bare = text
    .normalize("NFKD")
    .toLowerCase()
    .replace(/[\u0300-\u036f]/g, "")
  return (bare.normalize().match(/[\p{L}\p{N}][\p{L}\p{N}\p{M}]*/gu) ?? []).flatMap((word) =>
    word.split(unspaced).flatMap((run, index) => (index % 2 === 1 ? pairsIn(run) : run || []))
  )
}

/** A plain word is left for the database to stem. */
const termOf = (word: string) =>
  /^[a-z]{1,40}$/.test(word) ? word : `w${createHash("sha256").update(word).digest("hex").slice(0, 12)}0`

/** These would match nearly every fact. */
const common = new Set(
  `a about am an and any are as at be been but by can did do does for from had has have he her him his how i if in into is
   it its me my no not of on or our s she should so t than that the their them then there these they this to was we were
   what when where which who why will with you your would could might some many much also after before during while both
   each other more most very just`.split(/\s+/)
)

/** Letters that do not come apart into a plain one and an accent, and spellings that count as one. */
const plainLetters: Readonly<Record<string, string>> = {
  ...{ ł: "l", ø: "o", đ: "d", ð: "d", ħ: "h", ŧ: "t", ı: "i", ß: "ss", æ: "ae", œ: "oe", þ: "th", ς: "σ" },
  ...{ أ: "ا", إ: "ا", آ: "ا", ٱ: "ا", ى: "ي", ی: "ي", ک: "ك", ة: "ه" }
}

const special = new RegExp(`[${Object.keys(plainLetters).join("")}]`, "g")

/** Hebrew's and Arabic's vowel marks, and the stroke that stretches an Arabic word. */
const vowelMarks = /[\u0591-\u05c7]|[\u064b-\u065f]|\u0670|\u0640/g

const folded = (word: string): string =>
  word.replace(vowelMarks, "").replace(special, (letter) => plainLetters[letter] ?? letter)

/** The words, and the plain spelling of those that have one. */
const withFolded = (words: ReadonlyArray<string>): ReadonlyArray<string> => [
  ...words,
  ...words.flatMap((word) => (folded(word) === word ? [] : folded(word) || []))
]

const isAscii = (text: string): boolean => Buffer.byteLength(text) === text.length

/** Whether the first release indexes a text under fewer terms than this one. */
export const hasFoldedWords = (text: string): boolean =>
  !isAscii(text) && wordsIn(text).some((word) => folded(word) !== word)

/** What a fact is indexed under. */
export const indexed = (text: string): string => withFolded(wordsIn(text)).map(termOf).join(" ")

/** The endings that the databases' stemmers leave on, so that "allergies" and "allergic" would be different words. */
const derived = /^([a-z]{5,}?)(?:ies|y|ic|ics|ical|ically|ist|ists|ism|ian|ians)$/

/** A word, or with `isPrefix` the start of words. */
export interface Term {
  readonly text: string
  readonly isPrefix: boolean
}

/** What a query searches for: at most 256 words, from its two ends, since each makes ranking every match dearer. */
const searchedIn = (query: string): ReadonlyArray<string> =>
  [...new Set(withFolded(wordsIn(query)))]
    .filter((word) => !common.has(word))
    .filter((_, index, { length }) => index < 128 || index >= length - 128)

export const termsOf = (query: string): ReadonlyArray<Term> =>
  searchedIn(query).map((word) => {
    const root = word.length > 40 ? undefined : derived.exec(word)?.[1]
    return { text: root ?? termOf(word), isPrefix: root !== undefined }
  })

/** Tells which of a query's words a text has. It goes by their starts, which is near enough to their stems to rank by. */
export const wordsOf = (
  query: string
): { readonly count: number; readonly foundIn: (text: string) => ReadonlyArray<string> } => {
  const startOf = (word: string) =>
    folded(word)
      .replace(/(?<=...)(?:e?s|ed|ing|e|y)$/, "")
      .slice(0, 6)
  const starts = [...new Set(searchedIn(query).map(startOf))]
  return {
    count: starts.length,
    foundIn: (text) => {
      const words = isAscii(text) ? text.toLowerCase().replace(/[^a-z\d]+/g, " ") : wordsIn(text).map(folded).join(" ")
      return starts.filter((start) => words.startsWith(start) || words.includes(` ${start}`))
    }
  }
}

/** A text less what does not make it another fact: its spacing, a full stop, and the case of its first letter. */
export const essenceOf = (text: string): string =>
  text
    .normalize()
    .trim()
    .replace(/\s+/g, " ")
    .replace(/(?<!\.)\.$/, "")
    .replace(/^./u, (first) => first.toLowerCase())

/** The same for every copy of a fact. It is the id of a fact that has no key. */
export const digestOf = (text: string): string =>
  createHash("sha256")
    .update(JSON.stringify([essenceOf(text)]))
    .digest("hex")
    .slice(0, 16)
