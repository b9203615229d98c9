import * as Errors from "effect/http/HttpClientError"
import type { HttpClientRequest } from "effect/http/HttpClientRequest"

export class RequestError extends Errors.HttpClientError {
  constructor({ request }: { readonly request: HttpClientRequest; readonly reason: "Transport" }) {
    super({ reason: new Errors.TransportError({ request }) })
  }
}
