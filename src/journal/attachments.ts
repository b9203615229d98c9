import type { Fact } from "../domain/Fact.js"
import type { Content, FilePart, ImagePart } from "../domain/Message.js"
import { isContentOutput } from "../domain/Result.js"

/** An image or a file. In a state that began as a snapshot, its `data` is empty until it has been read. */
export type Attachment = ImagePart | FilePart

/** Where the journal holds an attachment: its entry, and its place among that entry's attachments. */
export interface Origin {
  readonly seq: number
  readonly index: number
}

const none: ReadonlyArray<never> = []

const contentOf = (fact: Fact): ReadonlyArray<Content> => {
  switch (fact._tag) {
    case "SessionStarted":
      return fact.history?.flatMap((message) => (message.role === "assistant" ? none : message.content)) ?? none
    case "TurnStarted":
    case "Prepared":
    case "Steered":
      return fact.input ?? none
    case "CallEnded":
      return isContentOutput(fact.output) ? fact.output.content : none
    default:
      return none
  }
}

/** The attachments that a fact brings into the conversation. */
export const attachmentsOf = (fact: Fact): ReadonlyArray<Attachment> => {
  const content = contentOf(fact)
  return content.length === 0
    ? none
    : content.filter((part): part is Attachment => part.type !== "text" && part.data !== "")
}
