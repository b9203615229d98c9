import { roundingIn } from "../domain/Digits.js"
import { type Json, type JsonObject, maxDepth } from "../domain/Json.js"
import { Place } from "./branches.js"

/** A list or an object that has not closed. One that the schema does not allow is read, and not kept. */
interface Open {
  readonly place: Place
  readonly isKept: boolean
  readonly isList: boolean
  readonly values: Array<Json>
  readonly keys: Array<string>
  /** The key whose value is being read, and how many values have ended. */
  key: string | undefined
  count: number
}

/** A snapshot copies every open list, so it waits for one character of new text for each this many values. */
const valuesPerCharacter = 64

const plainText = /[^"\\]+/y
const bareWord = /[^\s,\]}]+/y

const parsed = (text: string): Json | undefined => {
  try {
    // Without a reviver, JSON.parse gives JSON and nothing else.
    return JSON.parse(text) as Json
  } catch {
    return undefined
  }
}

const runAt = (pattern: RegExp, text: string, index: number): string => {
  pattern.lastIndex = index
  return pattern.exec(text)?.[0] ?? ""
}

const valueOf = ({ isList, keys, values, key = "" }: Open, last?: Json): Json => {
  if (isList) return last === undefined ? values.slice() : values.concat([last])
  const fields = keys.map((name, index) => [name, values[index]] as const)
  return Object.fromEntries(last === undefined ? fields : [...fields, [key, last]])
}

/**
 * Reads a JSON object as it arrives, in time that is linear in its size. It keeps only what has a type that the schema
 * allows there. Free text shows as it grows, and a number or a literal only once it is whole.
 */
export class PartialJson {
  private readonly root: Place
  private readonly open: Array<Open> = []
  private mode: "lead" | "between" | "text" | "escape" | "word" | "over" = "lead"
  /** What came before the object, or the string or word that is being read. */
  private token = ""
  private escape = ""
  /** The first half of a surrogate pair, which waits for its second. */
  private half = ""
  private showsText = false
  private whole: Json | undefined
  private changed = false
  private width = 0
  private unseen = 0

  constructor(schema: JsonObject) {
    this.root = Place.of(schema)
  }

  /** Takes more text. It gives the value so far if that has grown, which shares all that has closed with earlier ones. */
  feed(text: string): Json | undefined {
    for (let index = 0; index < text.length && this.mode !== "over";) index += this.read(text, index)
    this.unseen += text.length
    if (!this.changed || this.unseen * valuesPerCharacter < this.width) return undefined
    this.changed = false
    this.unseen = 0
    const growing = this.showsText ? this.token : undefined
    return this.open.reduceRight<Json | undefined>(
      (inner, open) => (open.isKept ? valueOf(open, inner) : undefined),
      this.whole ?? growing
    )
  }

  /** Reads from an index, and gives how many characters it took. */
  private read(text: string, index: number): number {
    const character = text.charAt(index)
    switch (this.mode) {
      case "text": {
        const run = runAt(plainText, text, index)
        if (run !== "") this.append(run)
        else if (character === "\\") this.mode = "escape"
        else this.endText()
        return run.length || 1
      }
      case "escape":
        this.escape += character
        if (this.escape.startsWith("u") && this.escape.length < 5) return 1
        this.append(String(parsed(`"\\${this.escape}"`) ?? ""))
        this.escape = ""
        this.mode = "text"
        return 1
      case "word": {
        const run = runAt(bareWord, text, index)
        this.token += run
        if (run === "") this.endScalar(roundingIn(this.token) ? undefined : parsed(this.token))
        return run.length
      }
      case "lead":
        // Models like to put their answer in a code fence. Any other lead is prose, and no answer.
        if (character === "{") this.begin(false)
        else if (/\S/.test(character) && !"```json".startsWith((this.token += character.toLowerCase())))
          this.mode = "over"
        return 1
      default:
        return this.readBetween(character)
    }
  }

  private readBetween(character: string): number {
    if (character === "{" || character === "[") this.begin(character === "[")
    else if (character === "}" || character === "]") this.close()
    else if (!/[\s,:]/.test(character)) {
      this.token = ""
      this.mode = character === '"' ? "text" : "word"
      this.showsText = this.mode === "text" && !this.wantsKey() && this.place().allowsAnyText()
      this.changed ||= this.showsText
      return this.mode === "text" ? 1 : 0
    }
    return 1
  }

  private wantsKey(): boolean {
    const parent = this.open.at(-1)
    return parent?.isList === false && parent.key === undefined
  }

  /** The place of the value that is being read. */
  private place(): Place {
    const parent = this.open.at(-1)
    return parent ? parent.place.at(parent.isList ? parent.count : (parent.key ?? "")) : this.root
  }

  private append(piece: string): void {
    const text = this.half + piece
    this.half = /[\ud800-\udbff]/.test(text.slice(-1)) ? text.slice(-1) : ""
    this.token += text.slice(0, text.length - this.half.length)
    this.changed ||= this.showsText && text !== this.half
  }

  private endText(): void {
    const parent = this.open.at(-1)
    this.half = ""
    if (parent === undefined || !this.wantsKey()) return this.endScalar(this.token)
    parent.key = this.token
    this.mode = "between"
  }

  private endScalar(value: Json | undefined): void {
    const isKept = (value === null || (value !== undefined && typeof value !== "object")) && this.place().allows(value)
    this.changed ||= isKept && !this.showsText
    this.showsText = false
    this.add(isKept ? value : undefined)
  }

  private begin(isList: boolean): void {
    const place = this.place()
    const isKept = place.allowsType(isList ? "array" : "object")
    this.open.push({ place, isKept, isList, values: [], keys: [], key: undefined, count: 0 })
    this.changed ||= isKept
    this.mode = this.open.length < maxDepth ? "between" : "over"
  }

  private close(): void {
    const closed = this.open.pop()
    this.width -= closed?.values.length ?? 0
    this.add(closed?.isKept ? valueOf(closed) : undefined)
  }

  private add(value: Json | undefined): void {
    const parent = this.open.at(-1)
    this.mode = parent ? "between" : "over"
    if (parent === undefined) {
      this.whole = value
      return
    }
    if (value !== undefined) {
      parent.values.push(value)
      if (!parent.isList) parent.keys.push(parent.key ?? "")
      this.width++
    }
    parent.key = undefined
    parent.count++
  }
}
