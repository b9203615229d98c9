export { make } from "effect/http-api/HttpApi"
