import type { JsonObject } from "../../domain/Json.js"
import type { Delta, Finish, ModelReply, ReplyPart } from "../../domain/Model.js"
import type { Usage } from "../../domain/Usage.js"
import type { Received } from "../../services/Meter.js"

/** A part that is still arriving. A call's `text` is its arguments. */
export interface OpenPart {
  readonly type: ReplyPart["type"]
  text: string
  id: string
  name: string
  /** What must go back to this vendor with the part. */
  data: JsonObject | undefined
  /** The first half of a surrogate pair whose second half is in the next delta. */
  held: string
  /** A call's arguments came already parsed, by the vendor or a library, and hold a number that may have been rounded. */
  rounded: boolean
}

/** What an empty part counts for, so that the limit on a reply's size also bounds its number of parts. */
const partWeight = 1024

const endsInHalfAPair = (text: string): boolean => (text.charCodeAt(text.length - 1) & 0xfc00) === 0xd800

/** A reply in progress, which a wire's reader fills in place. */
export class ReplyBuilder {
  readonly parts: Array<OpenPart> = []
  /** In characters. It grows only when the model has said something, which tells progress from a ping. */
  size = 0
  model = ""
  usage: Usage | undefined
  cost: number | undefined
  /** Set when the stream's own ending has arrived. */
  finish: Finish | undefined
  /** Set when nothing of use can follow. */
  closed = false
  /** An error that came in place of the reply, in the vendor's shape. */
  error: JsonObject | undefined
  private deltas: Array<Delta> = []

  open(type: OpenPart["type"]): OpenPart {
    const part = { type, text: "", id: "", name: "", data: undefined, held: "", rounded: false }
    this.parts.push(part)
    this.size += partWeight
    return part
  }

  append(part: OpenPart, piece: string): void {
    if (piece === "") return
    part.text += piece
    this.size += piece.length
    if (part.type === "call") return
    const text = part.held + piece
    const cut = endsInHalfAPair(text)
    part.held = cut ? text.slice(-1) : ""
    this.show(part, cut ? text.slice(0, -1) : text)
  }

  /** Sets what must go back to the vendor with a part. */
  sign(part: OpenPart, data: JsonObject): void {
    part.data = data
    this.size += JSON.stringify(data).length
  }

  /** Ends the reply as one that the vendor's content filter stopped. */
  filtered(why?: string): void {
    this.error = { code: "content_filter", message: why || "The content filter stopped the reply." }
  }

  /** What has come so far. Signatures count, since they stand for thinking that is not shown. */
  received(): Received {
    const extra = this.parts.reduce((sum, { text }) => sum + Buffer.byteLength(text) - text.length - partWeight, 0)
    return { bytes: Math.max(0, this.size + extra), usage: this.usage }
  }

  /** The deltas since the last call. */
  take(): ReadonlyArray<Delta> {
    const { deltas } = this
    this.deltas = []
    return deltas
  }

  /** The whole reply, with each part's data under the key `signer`. */
  reply(finish: Finish, signer: string): ModelReply {
    const content: Array<ReplyPart> = []
    for (const part of this.parts) {
      this.show(part, part.held)
      const { type, id, name, data, rounded } = part
      const text = part.text.toWellFormed()
      const signed = data && { providerData: { [signer]: data } }
      if (type === "call") {
        content.push({ type, ...(id !== "" && { id }), name, arguments: text, ...(rounded && { rounded }), ...signed })
      } else if (text !== "" || signed) content.push({ type, text, ...signed })
    }
    const calls = content.some((part) => part.type === "call")
    return {
      content,
      finish: finish === "length" ? finish : calls ? "calls" : finish === "calls" ? "stop" : finish,
      ...(this.model !== "" && { model: this.model }),
      ...(this.usage && { usage: this.usage }),
      ...(this.cost !== undefined && { cost: this.cost })
    }
  }

  private show(part: OpenPart, text: string): void {
    if (text === "") return
    this.deltas.push({ _tag: part.type === "text" ? "TextDelta" : "ReasoningDelta", text: text.toWellFormed() })
  }
}
