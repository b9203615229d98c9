import { type Cursor, formatCursor } from "../../run/hosted.js"

/** Where a reader is in a session's events: the last stored one that it has seen. As text, it is an event's id. */
export interface Position extends Cursor {
  /** It has also seen this many events of this run in this process, the last of them not stored. */
  readonly live?: { readonly run: string; readonly count: number; readonly step: number } | undefined
}

export const parsePosition = (id: string): Position | undefined => {
  const [, seq, index, run, count, step] =
    /^(\d{1,15})\.(\d{1,9})(?:~([\w-]{1,40})\.(\d{1,15})\.(\d{1,15}))?$/.exec(id) ?? []
  if (seq === undefined) return undefined
  return {
    seq: Number(seq),
    index: Number(index),
    live: run === undefined ? undefined : { run, count: Number(count), step: Number(step) }
  }
}

export const idOf = ({ live, ...stored }: Position): string =>
  live === undefined ? formatCursor(stored) : `${formatCursor(stored)}~${live.run}.${live.count}.${live.step}`
