import * as Effect from "effect/Effect"
import { dual } from "effect/Function"
import * as L from "effect/Logger"
import * as References from "effect/References"
import { replace } from "../compat/Logger.js"

export { formatJson as jsonLogger } from "effect/Logger"

const silent = L.make(() => {})

export const add = (logger) => replace(silent, logger)
export const remove = (logger) => replace(logger, silent)

export const withMinimumLogLevel = dual(2, (self, level) =>
  Effect.provideService(self, References.MinimumLogLevel, level)
)
