import * as HttpApiBuilder from "effect/http-api/HttpApiBuilder"
import * as HttpRouter from "effect/http/HttpRouter"
import * as HttpServer from "effect/http/HttpServer"
import * as Layer from "effect/Layer"

export const webHandler = (api, handlers) =>
  HttpRouter.toWebHandler(Layer.provide(HttpApiBuilder.layer(api), [handlers, HttpServer.layerServices]), {
    disableLogger: true
  })

export const served = (api, handlers) =>
  HttpRouter.serve(Layer.provide(HttpApiBuilder.layer(api), handlers), { disableLogger: true, disableListenLog: true })
