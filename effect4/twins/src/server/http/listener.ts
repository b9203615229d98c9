import * as NodeHttpServer from "@effect/platform-node/NodeHttpServer"
import * as Effect from "effect/Effect"
import * as HttpApiBuilder from "effect/http-api/HttpApiBuilder"
import * as HttpMiddleware from "effect/http/HttpMiddleware"
import * as HttpRouter from "effect/http/HttpRouter"
import * as Layer from "effect/Layer"
import type * as Scope from "effect/Scope"
import type { Server } from "node:http"
import type { ListenOptions } from "node:net"
import { build } from "../../compat/Layer.js"
import type { Store } from "../../services/Store.js"
import { api, implement } from "../Api.js"
import type { Site } from "./routes.js"

export const bind = (
  node: Server,
  options: ListenOptions
): Effect.Effect<
  (site: Site) => Effect.Effect<unknown, never, Store | Scope.Scope>,
  { readonly cause?: unknown },
  Scope.Scope
> =>
  Effect.map(
    // Its readers get this long to hear how their streams end. The default is 20 seconds.
    build(NodeHttpServer.layer(() => node, { ...options, gracefulShutdownTimeout: "1 second" })),
    (bound) =>
      ({ respond, pages, cors, openApiPath, maxParamLength }) => {
        const routes = Layer.mergeAll(
          Layer.provide(HttpApiBuilder.layer(api, { openapiPath: openApiPath }), implement(api, respond)),
          HttpRouter.addAll(pages.map(({ path, page }) => HttpRouter.route("GET", path, page))),
          cors ? HttpRouter.middleware(HttpMiddleware.cors(cors), { global: true }) : Layer.empty
        )
        const quietly = { routerConfig: { maxParamLength }, disableLogger: true, disableListenLog: true }
        // In that second it would still serve requests on connections that were kept alive.
        const hangUp = Effect.sync(() =>
          node.removeAllListeners("request").on("request", ({ socket }) => socket.destroy())
        )
        const served = build(Layer.provide(HttpRouter.serve(routes, quietly), Layer.succeedContext(bound)))
        return Effect.andThen(
          served,
          Effect.addFinalizer(() => hangUp)
        )
      }
  )
