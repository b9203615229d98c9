import * as HttpApi from "@effect/platform/HttpApi"
import * as HttpApiBuilder from "@effect/platform/HttpApiBuilder"
import * as HttpApiEndpoint from "@effect/platform/HttpApiEndpoint"
import * as HttpApiGroup from "@effect/platform/HttpApiGroup"
import * as HttpApiSchema from "@effect/platform/HttpApiSchema"
import * as OpenApi from "@effect/platform/OpenApi"
import type * as Layer from "effect/Layer"
import type * as Schema from "effect/Schema"
import { EncodedError } from "../domain/errors/codec.js"
import type { Store } from "../services/Store.js"
import type { Endpoint, Endpoints, Given, RouteName, SchemaOf } from "./http/endpoints.js"
import { aboutFailures, routeList, withSecurity } from "./http/endpoints.js"
import { failureStatuses, type Request } from "./http/exchange.js"
import type { Respond } from "./http/guard.js"

type Typed<Name> = Name extends RouteName
  ? HttpApiEndpoint.HttpApiEndpoint<
      Name,
      Endpoints[Name]["method"],
      Given<Name>["params"],
      Given<Name>["query"],
      Given<Name>["payload"],
      Given<Name>["headers"],
      SchemaOf<Name, "success", typeof Schema.Void>["Type"]
    >
  : never

type Untyped = HttpApiEndpoint.HttpApiEndpoint<string, "POST">

/** One route as an endpoint. The types of the setters are ignored, since `Typed` works them out from the table. */
const endpointOf = (name: RouteName, route: Endpoint) => {
  const { method, path, params, query, headers, payload, success, status, text, about } = route
  let made = HttpApiEndpoint.make(method as "POST")(name, path) as Untyped
  if (params) made = made.setPath(params as never)
  if (query) made = made.setUrlParams(query as never)
  if (headers) made = made.setHeaders(headers as never)
  if (payload) made = made.setPayload(payload as never)
  if (success)
    made = made.addSuccess((text ? HttpApiSchema.Text({ contentType: text }) : success) as typeof Schema.Void, {
      status
    })
  if (about) made = made.annotate(OpenApi.Description, about)
  return made as unknown as Typed<RouteName>
}

type Group = HttpApiGroup.HttpApiGroup<"surefoot", Typed<RouteName>, EncodedError>

/** Surefoot's routes, to add to an `HttpApi` of your own. `Server.handlers` implements them. */
export const group: Group = routeList
  .reduce(
    (group, [name, route]) => group.add(endpointOf(name, route)),
    failureStatuses.reduce(
      (group, status) => group.addError(EncodedError, { status }),
      HttpApiGroup.make("surefoot") as unknown as Group
    )
  )
  .annotate(OpenApi.Description, aboutFailures)

/** The API of `surefoot serve`. */
export const api = HttpApi.make("surefoot")
  .add(group)
  .annotate(OpenApi.Title, "Surefoot")
  .annotate(OpenApi.Transform, withSecurity)

interface Decoded {
  readonly request: Request
  readonly path?: object
  readonly urlParams?: object
  readonly headers?: object
}

/** Implements `group` in an API. The handlers are raw, so that the guard sees a request before its body is read. */
export const implement = (
  mounted: typeof api,
  respond: Respond
): Layer.Layer<HttpApiGroup.ApiGroup<"surefoot", "surefoot">, never, Store> =>
  HttpApiBuilder.group(
    mounted,
    "surefoot",
    (unhandled) =>
      // Every endpoint gets its handler, which the types of a loop cannot show.
      routeList.reduce(
        (handlers, [name]) =>
          handlers.handleRaw(name, ({ request, path, urlParams, headers }: Decoded) =>
            respond(name, request, { params: path, query: urlParams, headers })
          ) as unknown as typeof unhandled,
        unhandled
      ) as unknown as HttpApiBuilder.Handlers<never, never, Store>
  )
