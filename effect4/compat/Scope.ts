export { type Closeable as CloseableScope, provide as extend } from "effect/Scope"
