export { jsonUnsafe as unsafeJson } from "effect/http/HttpServerResponse"
