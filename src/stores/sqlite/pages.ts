import { readSync } from "node:fs"
import type { Connection } from "./Connection.js"

// `secure_delete` zeroes a row where it lies. But SQLite moves rows between pages, and leaves the old copies in the unused
// part of each. This file zeroes those parts, by the layout in sqlite.org/fileformat.html. Its functions block, and throw
// what libsql throws.

const [indexInterior, tableInterior, indexLeaf, tableLeaf] = [2, 5, 10, 13]

/** The size of a b-tree page's header, by the page's first byte. */
const headerSizes: Readonly<Record<number, number>> = {
  [indexInterior]: 12,
  [tableInterior]: 12,
  [indexLeaf]: 8,
  [tableLeaf]: 8
}

const [logHeader, frameHeader] = [32, 24]

type Span = readonly [start: number, end: number]

const zeros = Buffer.alloc(65_536)

const holdsData = (page: Buffer, [start, end]: Span) => page.compare(zeros, 0, end - start, start, end) !== 0

/** Where a b-tree page's cells start, and the gap before them. A page whose header makes no sense has neither. */
const layoutOf = (page: Buffer): { readonly cells: ReadonlyArray<number>; readonly gap: Span } | undefined => {
  const header = headerSizes[page.readUInt8(0)]
  if (header === undefined) return undefined
  const pointersEnd = header + 2 * page.readUInt16BE(3)
  const contentStart = page.readUInt16BE(5) || 65_536
  if (pointersEnd > contentStart || contentStart > page.length) return undefined
  const cells: Array<number> = []
  for (let at = header; at < pointersEnd; at += 2) cells.push(page.readUInt16BE(at))
  return cells.some((cell) => cell < contentStart) ? undefined : { cells, gap: [pointersEnd, contentStart] }
}

/** The gap in the middle of a b-tree page, and its free blocks. */
const unusedInTree = (page: Buffer): ReadonlyArray<Span> => {
  const layout = layoutOf(page)
  if (layout === undefined) return []
  const { cells, gap } = layout
  const spans: Array<Span> = [gap]
  for (let block = page.readUInt16BE(1), floor = gap[1]; block !== 0; block = page.readUInt16BE(block)) {
    if (block < floor || block + 4 > page.length) return []
    const [start, end] = [block, block + page.readUInt16BE(block + 2)]
    if (end < start + 4 || end > page.length || cells.some((cell) => cell >= start && cell < end)) return []
    spans.push([start + 4, end])
    floor = end
  }
  return spans
}

const readVarint = (page: Buffer, start: number) => {
  let [value, end] = [0, start]
  for (let byte = 0x80; byte >= 0x80 && end < start + 9;) {
    byte = page[end++] ?? 0
    value = value * 128 + (byte & 0x7f)
  }
  return { value, end }
}

/** The pages that hold the rest of a long cell, of which the last is unused from `unusedFrom`. */
interface Overflow {
  readonly first: number
  readonly length: number
  readonly unusedFrom: number
}

/** The overflows of a b-tree page's cells that do not fill their last page. */
const overflowsOf = (page: Buffer): ReadonlyArray<Overflow> => {
  const type = page.readUInt8(0)
  if (type === tableInterior) return []
  const share = (parts: number) => Math.floor(((page.length - 12) * parts) / 255) - 23
  const [least, most, each] = [share(32), type === tableLeaf ? page.length - 35 : share(64), page.length - 4]
  return (layoutOf(page)?.cells ?? []).flatMap((cell) => {
    const size = readVarint(page, type === indexInterior ? cell + 4 : cell)
    const rest = (size.value - least) % each
    const pointer = (type === tableLeaf ? readVarint(page, size.end).end : size.end) + least
    if (size.value <= most || least + rest <= most || pointer + 4 > page.length) return []
    return { first: page.readUInt32BE(pointer), length: Math.ceil((size.value - least) / each), unusedFrom: 4 + rest }
  })
}

/** The pages of rows, among the log's first `frames`, that have something in their unused part. */
export const staleInLog = (file: number, frames: number): ReadonlyArray<number> => {
  const stale = new Map<number, boolean>()
  const header = Buffer.alloc(logHeader)
  readSync(file, header, 0, logHeader, 0)
  const frameSize = frameHeader + header.readUInt32BE(8)
  const buffer = Buffer.allocUnsafe(frameSize * Math.min(frames, 256))
  for (let first = 0; first < frames; first += 256) {
    const length = readSync(file, buffer, 0, frameSize * Math.min(frames - first, 256), logHeader + first * frameSize)
    for (let at = 0; at + frameSize <= length; at += frameSize) {
      if (buffer[at + frameHeader] !== tableLeaf) continue
      const page = buffer.subarray(at + frameHeader, at + frameSize)
      stale.set(
        buffer.readUInt32BE(at),
        unusedInTree(page).some((span) => holdsData(page, span))
      )
    }
  }
  return [...stale].flatMap(([number, isStale]) => (isStale ? number : []))
}

/** The file's pages, for the length of one write transaction. */
export interface Pages {
  readonly count: number
  /** The pages in a range that are free, each with where its unused part starts. A damaged list gives nothing. */
  readonly free: (first: number, last: number) => ReadonlyMap<number, number> | undefined
  /** Zeroes a page from an offset on, and gives 1 if that changed it. */
  readonly zero: (number: number, from: number) => number
  /** Zeroes what a page does not use, if it is in a b-tree, and gives how many pages that changed. */
  readonly clean: (number: number, options?: { readonly overflows: boolean }) => number
}

/** Gives nothing for a file whose layout was changed by hand, to have reserved bytes or auto-vacuum. */
export const open = ({ all, run }: Connection): Pages | undefined => {
  const read = (number: number) => {
    const data = all<{ data: Uint8Array }>("SELECT data FROM sqlite_dbpage WHERE pgno = ?", [number])[0]?.data
    return data && Buffer.from(data.buffer, data.byteOffset, data.length)
  }
  const count = all<{ page_count: number }>("PRAGMA page_count")[0]?.page_count ?? 0
  const header = read(1)
  if (header === undefined || header[20] !== 0 || header.readUInt32BE(52) !== 0) return undefined

  // Any other page starts with a page's number, whose first byte must not be taken for a type.
  const isTree = (page: Buffer) => page.readUInt8(0) * 2 ** 24 > count

  const write = (number: number, page: Buffer, unused: ReadonlyArray<Span>) => {
    // The first page holds the header and the schema.
    if (number === 1 || !unused.some((span) => holdsData(page, span))) return 0
    for (const [start, end] of unused) page.fill(0, start, end)
    run("UPDATE sqlite_dbpage SET data = ? WHERE pgno = ?", [page, number])
    return 1
  }

  const cleanOverflow = ({ first, length, unusedFrom }: Overflow) => {
    let number = length > count ? 0 : first
    for (let place = 1; place < length && number !== 0; place++) number = read(number)?.readUInt32BE(0) ?? 0
    const last = read(number)
    return last?.readUInt32BE(0) === 0 ? write(number, last, [[unusedFrom, last.length]]) : 0
  }

  return {
    count,
    free: (first, last) => {
      const found = new Map<number, number>()
      let left = header.readUInt32BE(36)
      for (let number = header.readUInt32BE(32); number !== 0;) {
        const trunk = read(number)
        const leaves = trunk?.readUInt32BE(4) ?? 0
        const end = 8 + 4 * leaves
        left -= 1 + leaves
        if (trunk === undefined || end > trunk.length || left < 0) return undefined
        if (number >= first && number <= last) found.set(number, end)
        for (let at = 8; at < end; at += 4) {
          const leaf = trunk.readUInt32BE(at)
          if (leaf >= first && leaf <= last) found.set(leaf, 0)
        }
        number = trunk.readUInt32BE(0)
      }
      // A list that disagrees with the header is damaged, and may name pages that are in use.
      return left === 0 ? found : undefined
    },
    zero: (number, from) => {
      const page = read(number)
      return page === undefined ? 0 : write(number, page, [[from, page.length]])
    },
    clean: (number, options) => {
      const page = read(number)
      if (page === undefined || !isTree(page)) return 0
      const overflows = options?.overflows === true ? overflowsOf(page) : []
      return overflows.reduce((sum, overflow) => sum + cleanOverflow(overflow), write(number, page, unusedInTree(page)))
    }
  }
}
