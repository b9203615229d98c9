export { mapArray as mapChunks } from "effect/Stream"
