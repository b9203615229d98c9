/** What to do with a reader's text: add to it, after setting aside what it has if that is `stale`. */
export interface Addition {
  readonly stale: boolean
  readonly text: string
}

/**
 * One step's text, for a protocol that cannot take text back. A new attempt that says the same again adds only what
 * is new, and one that says something else makes the old text stale.
 */
export class Draft {
  private shown = ""
  /** How much of what is shown the present attempt has said. */
  private matched = 0

  add(delta: string): Addition {
    const ahead = this.shown.length === this.matched ? "" : this.shown.slice(this.matched, this.matched + delta.length)
    if (!delta.startsWith(ahead)) return this.replace(this.shown.slice(0, this.matched) + delta)
    const text = delta.slice(ahead.length)
    this.shown += text
    this.matched += delta.length
    return { stale: false, text }
  }

  retry(): void {
    this.matched = 0
  }

  /** Ends the step, whose last attempt may have said less than is shown. */
  end(): Addition {
    const { shown, matched } = this
    this.replace("")
    return matched < shown.length ? { stale: true, text: shown.slice(0, matched) } : { stale: false, text: "" }
  }

  private replace(text: string): Addition {
    this.shown = text
    this.matched = text.length
    return { stale: true, text }
  }
}
