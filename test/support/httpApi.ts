import { HttpApiBuilder, HttpServer } from "@effect/platform"
import { Layer } from "effect"

/** An API with its handlers, as a function from a web request to its response. */
export const webHandler = (api, handlers) =>
  HttpApiBuilder.toWebHandler(Layer.merge(Layer.provide(HttpApiBuilder.api(api), handlers), HttpServer.layerContext))

/** The same, on the `HttpServer` that it is provided with. */
export const served = (api, handlers) =>
  Layer.provide(HttpApiBuilder.serve(), Layer.provide(HttpApiBuilder.api(api), handlers))
