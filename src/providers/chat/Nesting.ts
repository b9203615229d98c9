/** Follows a JSON object as it arrives, to tell when it has closed without parsing it again for each piece. */
export class Nesting {
  private opened = false
  private depth = 0
  private quoted = false
  private escaped = false

  feed(piece: string): void {
    for (let index = 0; index < piece.length; index++) {
      const character = piece[index]
      if (this.escaped) this.escaped = false
      else if (character === '"') this.quoted = !this.quoted
      else if (this.quoted) this.escaped = character === "\\"
      else if (character === "}") this.depth--
      else if (character === "{") {
        this.opened = true
        this.depth++
      }
    }
  }

  closed(): boolean {
    return this.opened && this.depth === 0
  }
}
