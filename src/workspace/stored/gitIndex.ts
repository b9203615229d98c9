import { createHash } from "node:crypto"

// git rewrites its index even for `git status`, since it notes each file's inode and times there. So two sessions'
// indexes are merged by what they stage. The format is that of gitformat-index(5).

interface Staged {
  /** Times, inode, mode, owner and size, and then the object's name. */
  readonly head: Buffer
  readonly flags: number
  readonly extended: number
  readonly path: Buffer
}

type Index = ReadonlyMap<string, Staged>

const statBytes = 40
const extendedFlag = 0x4000
const hashes = { sha1: 20, sha256: 32 } as const
type Hash = keyof typeof hashes

export const isGitIndex = (path: string): boolean => /(?:^|\/)\.git\/(?:(?:modules|worktrees)\/.+\/)?index$/.test(path)

const hashOf = (bytes: Buffer): Hash =>
  createHash("sha256").update(bytes.subarray(0, -32)).digest().equals(bytes.subarray(-32)) ? "sha256" : "sha1"

/** Gives nothing for a damaged index, or one with an extension that may not be dropped, as a split or sparse one has. */
const parse = (bytes: Buffer, hash: Hash): Index | undefined => {
  const end = bytes.length - hashes[hash]
  const version = end >= 12 && bytes.toString("latin1", 0, 4) === "DIRC" ? bytes.readUInt32BE(4) : 0
  if (version < 2 || version > 4) return undefined
  const index = new Map<string, Staged>()
  let at = 12
  let path: Buffer = Buffer.alloc(0)
  for (let left = bytes.readUInt32BE(8); left > 0; left--) {
    const start = at
    const head = bytes.subarray(at, (at += statBytes + hashes[hash]))
    if (at + 4 > end) return undefined
    const flags = bytes.readUInt16BE(at)
    const extended = flags & extendedFlag ? bytes.readUInt16BE((at += 2)) : 0
    at += 2
    // Version 4 says how many bytes to drop from the path before.
    let dropped = version === 4 ? -1 : path.length
    for (let more = version === 4; more; at++) {
      dropped = (dropped + 1) * 128 + ((bytes[at] ?? 0) & 0x7f)
      more = (bytes[at] ?? 0) >= 0x80
    }
    const stop = bytes.indexOf(0, at)
    if (stop < 0 || dropped > path.length || path.length - dropped + stop - at > 4096) return undefined
    path = Buffer.concat([path.subarray(0, path.length - dropped), bytes.subarray(at, stop)])
    at = version === 4 ? stop + 1 : start + ((stop - start + 8) & ~7)
    index.set(`${path.toString("latin1")}\0${(flags >> 12) & 3}`, { head, flags, extended, path })
  }
  for (; at + 8 <= end; at += 8 + bytes.readUInt32BE(at + 4))
    if (!/[A-Z]/.test(bytes.toString("latin1", at, at + 1))) return undefined
  return at === end ? index : undefined
}

const encode = (index: Index, hash: Hash): Buffer => {
  const entries = Array.from(index).sort(([a], [b]) => (a < b ? -1 : 1))
  const header = Buffer.from("DIRC\0\0\0\0\0\0\0\0")
  header.writeUInt32BE(entries.some(([, { flags }]) => flags & extendedFlag) ? 3 : 2, 4)
  header.writeUInt32BE(entries.length, 8)
  const records = entries.map(([, { head, flags, extended, path }]) => {
    const pathAt = head.length + (flags & extendedFlag ? 4 : 2)
    const record = Buffer.alloc((pathAt + path.length + 8) & ~7)
    head.copy(record)
    record.writeUInt16BE(flags, head.length)
    if (flags & extendedFlag) record.writeUInt16BE(extended, head.length + 2)
    path.copy(record, pathAt)
    return record
  })
  const body = Buffer.concat([header, ...records])
  return Buffer.concat([body, createHash(hash).update(body).digest()])
}

/** The mode, the object and the flags. */
const meaningOf = (staged: Staged | undefined): string | undefined =>
  staged &&
  `${staged.head.toString("hex", 24, 28)} ${staged.head.toString("hex", statBytes)} ${staged.flags} ${staged.extended}`

/** An index that stages what either side does, or nothing if they stage one path differently. */
export const mergeIndexes = (base: Buffer | undefined, ours: Buffer, theirs: Buffer): Buffer | undefined => {
  const hash = hashOf(ours)
  const [before, mine, other] = [
    base ? parse(base, hash) : new Map<string, Staged>(),
    parse(ours, hash),
    parse(theirs, hash)
  ]
  if (before === undefined || mine === undefined || other === undefined) return undefined
  const merged = new Map<string, Staged>()
  for (const key of new Set([...mine.keys(), ...other.keys()])) {
    const [was, a, b] = [before, mine, other].map((index) => meaningOf(index.get(key)))
    if (a !== b && a !== was && b !== was) return undefined
    const staged = (a === was ? other : mine).get(key)
    if (staged !== undefined) merged.set(key, staged)
  }
  return encode(merged, hash)
}
