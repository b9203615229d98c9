export { CurrentRedactedNames as currentRedactedNames } from "effect/http/Headers"
