import { type Finder, matching } from "./Finders.js"

/** A key starts a word, also after an escaped line break in JSON text. */
const wordStart = String.raw`(?:(?<![\w-])|(?<=\\[nrt]))`

/** How vendors' keys look, by label. The first that fits names the key. Mistral's have no mark, and are found by name. */
const shapes = {
  anthropic: /sk-ant-[a-z]{3,5}\d\d-[\w-]{32,}/,
  openrouter: /sk-or-v\d-[\da-f]{32,}/,
  deepseek: /sk-[\da-f]{32}(?![\w-])/,
  lmstudio: /sk-lm-\w{4,16}:\w{16,}/,
  openai: /sk-(?:(?:proj|svcacct|admin|None)-[\w-]{32,}|[A-Za-z\d]{32,})/,
  google: /AIza[\w-]{35,}|AQ\.[\w-]{45,}|ya29\.[\w.-]{30,}[\w-]|GOCSPX-[\w-]{24,}/,
  groq: /gsk_[A-Za-z\d]{40,}/,
  xai: /xai-[A-Za-z\d]{40,}/,
  bedrock: /(?:ABSK|bedrock-api-key-)[A-Za-z\d+/]{60,}={0,2}/,
  azure: /[A-Za-z\d]{52}JQQJ99[A-Za-z\d]{18,26}/,
  ollama: /[\da-f]{32}\.(?=[\w-]{0,23}[A-Z])[\w-]{24}(?![\w.-])/,
  huggingface: /hf_[A-Za-z\d]{34,}/,
  brave: /BSA(?=[\w-]{0,27}[a-z])[\w-]{24,32}(?![\w-])/,
  tavily: /tvly-(?:[a-z]{3,4}-)?[A-Za-z\d][\w-]{24,}/,
  firecrawl: /fc-[\da-f]{32}(?![\w-])/,
  stripe: /(?:[sr]k_(?:live|test)|whsec)_[A-Za-z\d]{20,}/,
  jwt: /eyJ[\w-]{10,}\.eyJ[\w-]{10,}\.[\w-]{16,}/
}

/** No long name has both a quarter of its letters in upper case and a quarter in lower. */
const isScrambled = (value: string): boolean =>
  /^[a-z\d]{32,}$/i.test(value) &&
  [/[A-Z]/g, /[a-z]/g].every((letters) => 4 * (value.match(letters)?.length ?? 0) > value.length)

/** A value that was drawn, and not written: no name, path or placeholder has several digits among its letters. */
const isDrawn = (value: string): boolean =>
  isScrambled(value) ||
  (/\d\D*\d/.test(value) && /[a-z]\d+[a-z]|\d[a-z]+\d/i.test(value) && !/^[./]|\.[a-z]{2,5}$/.test(value))

const isPlaceholder = (value: string): boolean =>
  (/[()]|your|example|change|x{4}|\*{3}|\.{3}/i.test(value) || /^[A-Z_]+,?$/.test(value)) && !isDrawn(value)

const keyNames = String.raw`(?:(?:api|secret|access|subscription|private)[_-]?key|secret|passw(?:or)?d|(?:api|auth|access|refresh|session|bot|subscription)[_-]?token)`

const byName: ReadonlyArray<Finder> = [
  matching(
    "secret",
    new RegExp(String.raw`${keyNames}\\?["']? {0,4}[:=] {0,4}\\?["']?([\w+/.~-]{16,}={0,2})`, "gi"),
    isDrawn
  ),
  // People choose passwords, so these are shorter, and a digit beside a letter is all that marks them.
  matching(
    "secret",
    /(?:passw(?:or)?d|(?<![a-z$])pwd)\\?["']? {0,4}[:=] {0,4}\\?["']?([a-z\d][\w!#%*+@^~-]{7,})(?![\w.([/$:=])/gi,
    (value) =>
      /[a-z]\d|\d[a-z]/i.test(value) && !isPlaceholder(value) && !/passw|(?:sha|md|base|utf|argon)_?\d/i.test(value)
  ),
  matching("secret", /PASSWORD=\\?"([^\s"\\$<{%([][^\n"\\$]{7,200})(?=\\?")/g, (value) => !isPlaceholder(value)),
  // secretlint knows the URLs of a few schemes, and none without a user.
  matching(
    "secret",
    /:\/\/[\w.%+-]{0,64}:([^\s"'`\\/@$<{*[]{8,200})(?=@[\w[])/g,
    (value) => /\d/.test(value) && /[a-z]/i.test(value) && !isPlaceholder(value)
  ),
  matching("secret", /\b(?:Bearer|Authorization: Basic) ([\w+/.~-]{16,}={0,2})/g, isDrawn),
  // In an environment file, the name alone says that the value is one, unless it stands for another variable.
  matching(
    "secret",
    /(?:PASSWORD|_SECRET|_TOKEN|API_KEY)=(?:\\?["'])?([^\s"'`\\$<{%([][^\s"'`\\]{7,})/g,
    (value) => !isPlaceholder(value)
  )
]

const marker = /-----(BEGIN|END) [A-Z\d ]{0,24}PRIVATE KEY(?: BLOCK)?-----/g

/** A line of a key's body. What stands before it may be a line's number, a file's name or a quote. */
const bodyLine =
  /^.{0,160}?(?:[A-Za-z\d+/]{40,}={0,2}\W{0,8}|(?:Proc-Type|DEK-Info|Version|Comment): .*)$|^[\s\d:|>#-]*$/
const lastLine = /^.{0,160}?[A-Za-z\d+/=]{2,}\W{0,8}$/
const base64 = /[A-Za-z\d+/]{40}/

/** How many characters of these lines are a key's. A body ends with a short line, which `isShortAt` places. */
const bodyLength = (lines: ReadonlyArray<string>, isShortAt: (index: number) => boolean): number => {
  let length = 0
  let kept = 0
  for (const [index, line] of lines.entries()) {
    const bare = line.replace(/(?:\\r)?\\n$|\r?\n$/, "")
    if (!bodyLine.test(bare) && !(isShortAt(index) && lastLine.test(bare))) break
    length += line.length
    if (base64.test(bare)) kept = length
  }
  return kept
}

const linesOf = (text: string): ReadonlyArray<string> => text.split(/(?<=\n|\\n)/)

/** Finds a PEM block of any algorithm, and the part of one that a page of a file begins or ends with. */
const privateKeys: Finder = (text, found) => {
  const markers = Array.from(text.matchAll(marker), ({ 0: { length }, 1: kind, index }) => ({
    kind,
    start: index,
    end: index + length
  }))
  for (const [index, { kind, start, end }] of markers.entries()) {
    const [last, next] = [markers[index - 1], markers[index + 1]]
    if (kind === "BEGIN") {
      const rest = text.slice(end, next?.start)
      const encoded = (rest.match(/[A-Za-z\d+/]{40,}/g) ?? []).join("").length
      if (encoded === 0) continue
      if (next?.kind === "END" && encoded > rest.length / 5) found(start, next.end, "privatekey")
      else {
        const body = rest
          .slice(
            0,
            bodyLength(linesOf(rest), () => false)
          )
          .replace(/[^\w+/=]+$|\\n$/, "")
        if (body !== "") found(start, end + body.length, "privatekey")
      }
    } else if (last?.kind !== "BEGIN") {
      const length = bodyLength(linesOf(text.slice(last?.end ?? 0, start)).toReversed(), (at) => at < 2)
      if (length > 0) found(start - length, end, "privatekey")
    }
  }
}

/** The secrets that secretlint does not know. */
export const secrets: ReadonlyArray<Finder> = [
  privateKeys,
  ...Object.entries(shapes).map(([label, { source }]) => matching(label, new RegExp(`${wordStart}(?:${source})`, "g"))),
  ...byName
]
