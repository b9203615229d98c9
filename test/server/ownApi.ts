import {
  HttpApi,
  HttpApiBuilder,
  HttpApiEndpoint,
  HttpApiGroup,
  HttpApiMiddleware,
  HttpApiSchema
} from "@effect/platform"
import { Effect, Layer, Schema } from "effect"

const mine = HttpApiGroup.make("mine").add(HttpApiEndpoint.get("hello")`/hello`.addSuccess(Schema.String))

/** A user's API that has this group, and answers "hi" at /hello. */
export const withGreeting = (group) => {
  const api = HttpApi.make("app").add(mine).add(group)
  return { api, own: HttpApiBuilder.group(api, "mine", (routes) => routes.handle("hello", () => Effect.succeed("hi"))) }
}

class Closed extends Schema.TaggedError()("Closed", {}, HttpApiSchema.annotations({ status: 418 })) {}
class Hours extends HttpApiMiddleware.Tag()("Hours", { failure: Closed }) {}

/** A user's API whose middleware answers every request to this group with 418. */
export const behindRefusal = (group) => ({
  api: HttpApi.make("app").add(group.middleware(Hours)),
  own: Layer.succeed(Hours, Effect.fail(new Closed()))
})
