import { createHash } from "node:crypto"

/** An archive of these lines with a right checksum, which anyone can make. */
export const sealed = (lines: ReadonlyArray<string>) => {
  const text = lines.map((line) => `${line}\n`).join("")
  return `${text}${JSON.stringify({ sha256: createHash("sha256").update(text).digest("hex") })}\n`
}
