import { Effect, Layer, Schema } from "effect"
import { HttpApi, HttpApiBuilder, HttpApiEndpoint, HttpApiGroup, HttpApiMiddleware } from "effect/http-api"

const mine = HttpApiGroup.make("mine").add(HttpApiEndpoint.get("hello", "/hello", { success: Schema.String }))

export const withGreeting = (group) => {
  const api = HttpApi.make("app").add(mine).add(group)
  return { api, own: HttpApiBuilder.group(api, "mine", (routes) => routes.handle("hello", () => Effect.succeed("hi"))) }
}

class Closed extends Schema.TaggedError()("Closed", {}, { httpApiStatus: 418 }) {}
class Hours extends HttpApiMiddleware.Service()("Hours", { error: Closed }) {}

export const behindRefusal = (group) => ({
  api: HttpApi.make("app").add(group.middleware(Hours)),
  own: Layer.succeed(Hours, () => Effect.fail(new Closed()))
})
