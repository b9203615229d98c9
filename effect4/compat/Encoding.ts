export { encode as encodeBase64 } from "effect/encoding/Base64"
