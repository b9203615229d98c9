import * as Effect from "effect/Effect"
import * as Option from "effect/Option"

export const poll = (fiber) => Effect.sync(() => Option.fromUndefinedOr(fiber.pollUnsafe()))
