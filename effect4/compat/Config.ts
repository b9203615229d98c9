import * as C from "effect/Config"
import * as Redacted from "effect/Redacted"

export { String as string, NonEmptyString as nonEmptyString } from "effect/Config"

export const redacted = (given: string | C.Config<string>): C.Config<Redacted.Redacted> =>
  typeof given === "string" ? C.Redacted(given) : C.map(given, (text) => Redacted.make(text))
