import * as NodeHttpServer from "@effect/platform-node/NodeHttpServer"
import * as HttpApiBuilder from "@effect/platform/HttpApiBuilder"
import * as HttpRouter from "@effect/platform/HttpRouter"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import type * as Scope from "effect/Scope"
import type { Server } from "node:http"
import type { ListenOptions } from "node:net"
import type { Store } from "../../services/Store.js"
import { api, implement } from "../Api.js"
import type { Site } from "./routes.js"

/** Binds a server until the scope closes, and gives the function that starts to serve on it. */
export const bind = (
  node: Server,
  options: ListenOptions
): Effect.Effect<
  (site: Site) => Effect.Effect<unknown, never, Store | Scope.Scope>,
  { readonly cause?: unknown },
  Scope.Scope
> =>
  Effect.map(
    Layer.build(NodeHttpServer.layer(() => node, options)),
    (bound) =>
      ({ respond, pages, cors, openApiPath, maxParamLength }) =>
        HttpApiBuilder.serve().pipe(
          Layer.provide([
            cors ? HttpApiBuilder.middlewareCors(cors) : Layer.empty,
            HttpApiBuilder.Router.use((router) => Effect.forEach(pages, ({ path, page }) => router.get(path, page))),
            HttpApiBuilder.middlewareOpenApi({ path: openApiPath })
          ]),
          Layer.provide(Layer.provide(HttpApiBuilder.api(api), implement(api, respond))),
          Layer.provide([Layer.succeedContext(bound), HttpRouter.setRouterConfig({ maxParamLength })]),
          Layer.build
        )
  )
