export * from "./errors/classes.js"
export { decode, encode, type EncodedError } from "./errors/codec.js"
export * from "./errors/guards.js"
