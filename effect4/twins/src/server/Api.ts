import * as HttpApi from "effect/http-api/HttpApi"
import * as HttpApiBuilder from "effect/http-api/HttpApiBuilder"
import * as HttpApiEndpoint from "effect/http-api/HttpApiEndpoint"
import * as HttpApiGroup from "effect/http-api/HttpApiGroup"
import * as HttpApiSchema from "effect/http-api/HttpApiSchema"
import * as OpenApi from "effect/http-api/OpenApi"
import type * as Layer from "effect/Layer"
import * as Schema from "effect/Schema"
import { forJson } from "../compat/forJson.js"
import { EncodedError } from "../domain/errors/codec.js"
import type { Store } from "../services/Store.js"
import type { Endpoint, Endpoints, RouteName, SchemaOf } from "./http/endpoints.js"
import { aboutFailures, routeList, withSecurity } from "./http/endpoints.js"
import { failureStatuses, type Request } from "./http/exchange.js"
import type { Respond } from "./http/guard.js"

type Typed<Name> = Name extends RouteName
  ? HttpApiEndpoint.HttpApiEndpoint<
      Name,
      Endpoints[Name]["method"],
      Endpoints[Name]["path"],
      SchemaOf<Name, "params">,
      SchemaOf<Name, "query">,
      SchemaOf<Name, "payload">,
      SchemaOf<Name, "headers">,
      SchemaOf<Name, "success", typeof HttpApiSchema.NoContent>,
      typeof EncodedError
    >
  : never

const asJson = (schema: Schema.Top) => Schema.make<Schema.Top>(forJson(schema.ast))

const failures = failureStatuses.map((status) => EncodedError.pipe(HttpApiSchema.status(status)))

const endpointOf = (name: RouteName, route: Endpoint) => {
  const { method, path, params, query, headers, payload, success, status = 200, text, about } = route
  const body = success && (text ? Schema.String.pipe(HttpApiSchema.asText({ contentType: text })) : asJson(success))
  const parts = {
    params,
    query,
    headers,
    payload: payload && asJson(payload),
    success: body?.pipe(HttpApiSchema.status(status)),
    error: failures
  }
  // `Typed` works the type out from the table.
  const made = HttpApiEndpoint.make(method)(name, path, parts as never)
  return (about ? made.annotate(OpenApi.Description, about) : made) as unknown as Typed<RouteName>
}

type Group = HttpApiGroup.HttpApiGroup<"surefoot", Typed<RouteName>>

/** Surefoot's routes, to add to an `HttpApi` of your own. `Server.handlers` implements them. */
export const group: Group = routeList
  .reduce(
    (group, [name, route]) => group.add(endpointOf(name, route)),
    HttpApiGroup.make("surefoot") as unknown as Group
  )
  .annotate(OpenApi.Description, aboutFailures)

export const api = HttpApi.make("surefoot")
  .add(group)
  .annotate(OpenApi.Title, "Surefoot")
  .annotate(OpenApi.Transform, withSecurity)

type Decoded = { readonly request: Request } & Parameters<Respond>[2]

type Implemented = Layer.Layer<HttpApiGroup.Service<"surefoot", "surefoot">, never, Store>

export const implement = (mounted: typeof api, respond: Respond): Implemented =>
  // Effect 4 types a handler's services as each request's to provide, but gives it those of this layer too.
  HttpApiBuilder.group(
    mounted,
    "surefoot",
    (unhandled) =>
      routeList.reduce(
        (handlers, [name]) =>
          handlers.handleRaw(name, (({ request, params, query, headers }: Decoded) =>
            respond(name, request, { params, query, headers })) as never) as unknown as typeof unhandled,
        unhandled
      ) as never
  ) as Implemented
