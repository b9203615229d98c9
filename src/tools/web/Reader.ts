export type Attributes = Readonly<Record<string, string | undefined>>

/** Takes what is inside an element that is not prose. */
export interface Reader {
  /** Gives what the element's end does. */
  readonly open?: (name: string, attributes: Attributes) => (() => void) | undefined
  readonly text: (text: string) => void
}

export const isHidden = ({ hidden, style = "", "aria-hidden": aria }: Attributes): boolean =>
  hidden !== undefined || aria === "true" || /display: ?none/i.test(style)
