import { type Finder, matching } from "./Finders.js"

/** Endings of files and of systemd's units, which no mail domain has. */
const notDomains =
  /\.(?:png|jpe?g|gif|svg|webp|avif|ico|pdf|[cm]?[jt]sx?|json|css|scss|html?|xml|ya?ml|txt|log|map|lock|patch|tgz|gz|zip|wasm|node|conf|service|socket|timer|target|slice|mount|scope|device)$/i

const isAddress = (match: string, before: string, after: string): boolean =>
  !notDomains.test(match) &&
  // A locale with its variant and its encoding.
  !/^[a-z]{2,3}_[A-Z]{2}@/.test(match) &&
  // Accounts that only name a protocol, SSH's algorithms, and a package's version.
  !/^(?:git|hg|svn)@|@(?:openssh\.com|libssh\.org)$|@v?\d+(?:\.\d+|x)\.|@(?:self|this)\./.test(match) &&
  // A login in a URL or before a remote path, and a call on a product of matrices.
  !/(?<!mailto):\/\/(?:[^\s/@]*:)?$/.test(before) &&
  !/^(?::[~/]|:[\w.-]+\/|\()/.test(after)

const email = matching(
  "email",
  /(?:(?<![\p{L}\d_\\])|(?<=\\[nrt]))[\p{L}\d_][\p{L}\d_.%+-]{0,63}@(?:[\p{L}\d-]{1,63}\.){1,8}[a-z]{2,24}(?![\w@])/giu,
  isAddress
)

const passesLuhn = (digits: string): boolean =>
  Array.from(digits)
    .toReversed()
    .map((digit, place) => Number(digit) * (place % 2 === 0 ? 1 : 2))
    .reduce((sum, value) => sum + (value > 9 ? value - 9 : value), 0) %
    10 ===
  0

/** Visa, Mastercard, Discover, UnionPay and JCB have 16 digits, American Express 15 and Diners Club 14. */
const issued =
  /^(?:(?:4\d{3}|5[1-5]\d\d|222[1-9]|22[3-9]\d|2[3-6]\d\d|27[01]\d|2720|6011|6[245]\d\d|35[2-8]\d)\d{12}|3[47]\d{13}|3[068]\d{12})$/

/** Years, ports and sizes come in rising order, and close together. */
const isList = (groups: ReadonlyArray<number>): boolean =>
  groups.length === 4 &&
  groups.slice(1).every((group, index) => group > (groups[index] ?? 0) && group - (groups[index] ?? 0) <= 1024)

const isCard = (match: string, before: string, after: string): boolean => {
  const digits = match.replace(/\D/g, "")
  if (!issued.test(digits) || !passesLuhn(digits)) return false
  if (digits !== match) {
    return (
      !/(?<![\w/:.-])\d{4}[ -]$/.test(before) && !/^[ -]\d{4}\b/.test(after) && !isList(match.split(/\D/).map(Number))
    )
  }
  const name = /([\w-]+)\\?["']? ?[:=] ?\\?["']?$/.exec(before)?.[1] ?? ""
  if (/card|(?:^|_)(?:pan|cc)(?:_|$)/i.test(name)) return true
  const isJsonNumber =
    /": ?$|\[[-+\d.,\se]*$|(?:^|\n) +$|\d, ?$/.test(before) &&
    /^(?:\s*[}\]]|, ?(?:["\n]|-?\d+[.,\]]))|^\n *[}\]]/.test(after)
  return !isJsonNumber && !/(?:id|time|stamp|size|seed|offset|hash|_[mun]s)$/i.test(name)
}

/** A number stands alone: it is no part of a fraction, a name, a path or a longer code. */
const alone = (pattern: RegExp) =>
  new RegExp(String.raw`(?:(?<![\w/+-]|[\d ]\.|^\.)|(?<=\\[nrt]))(?:${pattern.source})(?!\w|[./-]\w)`, "g")

export const personal: ReadonlyArray<Finder> = [
  (text, found) => (text.includes("@") ? email(text, found) : undefined),
  matching("ssn", alone(/(?!000|666|9)\d{3}-(?!00)\d\d-(?!0000)\d{4}/)),
  matching(
    "card",
    alone(
      /\d{14,16}|\d{4}(?:[ \u00a0\u202f]\d{4}){3}|\d{4}(?:-\d{4}){3}|3\d{3}[ \u00a0\u202f-]\d{6}[ \u00a0\u202f-]\d{4,5}/
    ),
    isCard
  )
]
