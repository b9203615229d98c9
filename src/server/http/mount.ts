import * as HttpApi from "@effect/platform/HttpApi"
import * as HttpApiBuilder from "@effect/platform/HttpApiBuilder"
import type { HttpApiEndpoint } from "@effect/platform/HttpApiEndpoint"
import { HttpApiDecodeError } from "@effect/platform/HttpApiError"
import type * as HttpApiGroup from "@effect/platform/HttpApiGroup"
import { HttpServerRequest } from "@effect/platform/HttpServerRequest"
import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import * as Layer from "effect/Layer"
import * as Option from "effect/Option"
import * as ParseResult from "effect/ParseResult"
import * as Schema from "effect/Schema"
import { InvalidInput, isSurefootError, type SurefootError } from "../../domain/Errors.js"
import { decodeShape } from "../../domain/Shape.js"
import { issueLine } from "../../domain/Text.js"
import type { Store } from "../../services/Store.js"
import { type api, group } from "../Api.js"
import { readJson, type Request, type Response } from "./exchange.js"
import type { Guard, Guarded, GuardedRequest } from "./guard.js"

// HttpApi's middleware runs before a handler and not around it, so it cannot turn a decoding error into ours. The
// handlers are therefore built on a private copy of the group, and each route of the user's API calls its twin there.
// This also keeps the user's own middleware ahead of the guard.

type Routes<R> = Layer.Layer<HttpApiGroup.ApiGroup<"surefoot", "surefoot">, never, R>
type Handler = Effect.Effect<Response, SurefootError | HttpApiDecodeError, Guarded>

/** Refuses a field that the schema does not know, since it may be a typo. */
const exact = (schema: Schema.Schema.Any) =>
  Schema.declare([Schema.typeSchema(schema)], {
    decode: (shape) => {
      const decode = decodeShape(shape, { onExcessProperty: "error" })
      return (body) => Either.mapLeft(decode(body), ({ issue }) => issue)
    },
    encode: () => ParseResult.succeed
  })

// `exact` leaves the type of each payload as it was, so the copy has the group's own type.
const exactGroup = Object.values(group.endpoints).reduce((copy, endpoint) => {
  const post = endpoint as unknown as HttpApiEndpoint<string, "POST", never, never, unknown>
  if (Option.isNone(post.payloadSchema)) return copy
  return copy.add(post.setPayload(exact(post.payloadSchema.value))) as unknown as typeof group
}, group)

/** What the handlers implement. It takes exact payloads, and a handler may fail with any of our errors. */
export const privateApi = HttpApi.make("surefoot").add(exactGroup).addError(Schema.declare(isSurefootError))

/** Reads the body within its limit, and gives a request in which HttpApi finds it as JSON, whatever its content type. */
const withJsonBody = (request: Request, limit: number) =>
  Effect.map(readJson(request, limit), (body): Request => {
    const copy = request.modify({ headers: { ...request.headers, "content-type": "application/json" } })
    return Object.defineProperty(copy, "json", { value: Effect.succeed(body) })
  })

// Paths, queries and headers are declared as text, so only a body can fail to decode.
const invalidBody = ({ issues: [issue], message }: HttpApiDecodeError) =>
  new InvalidInput({
    reason: "content",
    message: `The body is not valid: ${issueLine(issue?.path ?? [], issue?.message ?? message)}.`
  })

/** Serves `handlers` in the user's API. A request passes the guard before its body is read. */
export const mount = (
  mounted: typeof api,
  handlers: Routes<Guarded | Store>,
  guard: Guard,
  maxBodyBytes: number
): Routes<Store> =>
  HttpApiBuilder.group(mounted, "surefoot", (unhandled) =>
    Effect.gen(function* () {
      // A fresh router keeps the private routes out of the user's. The guard gives each request its actor and session.
      const built = Layer.fresh(Layer.merge(handlers as Routes<Store>, HttpApiBuilder.Router.Live))
      const { routes } = yield* Effect.provide(HttpApiBuilder.Router.router, built)
      let handled = unhandled
      for (const { name, method, path, payloadSchema } of Object.values(group.endpoints)) {
        const route = yield* Effect.orDie(
          Effect.fromNullable([...routes].find((route) => route.method === method && route.path === path))
        )
        // The router erases a handler's types.
        const handler = route.handler as unknown as Handler
        const respond = (request: Request) =>
          payloadSchema._tag === "None"
            ? handler
            : Effect.provideServiceEffect(handler, HttpServerRequest, withJsonBody(request, maxBodyBytes))
        handled = handled.handleRaw(name, (given: GuardedRequest) =>
          guard(
            name,
            given,
            Effect.mapError(respond(given.request), (error) =>
              error instanceof HttpApiDecodeError ? invalidBody(error) : error
            )
          )
        ) as unknown as typeof unhandled
      }
      // The loop has handled every endpoint, which its types cannot show.
      return handled as unknown as HttpApiBuilder.Handlers<never, never, Store>
    })
  )
