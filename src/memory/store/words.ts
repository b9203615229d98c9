import { createHash } from "node:crypto"

// Both databases are shown only ASCII letters and digits, so they split text alike, and no query can be syntax. A change
// here needs a migration that indexes every fact again.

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
   what when where which who why will with you your`.split(/\s+/)
)

/** What a fact is indexed under. */
export const indexed = (text: string): string => wordsIn(text).map(termOf).join(" ")

/** What a query searches for: at most 256 words, from its two ends, since each makes ranking every match dearer. */
export const termsOf = (query: string): ReadonlyArray<string> =>
  [...new Set(wordsIn(query))]
    .filter((word) => !common.has(word))
    .filter((_, index, { length }) => index < 128 || index >= length - 128)
    .map(termOf)
