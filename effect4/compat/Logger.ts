import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as L from "effect/Logger"

type Logger = L.Logger<unknown, unknown>

type Options = Omit<L.Options<unknown>, "logLevel"> & { readonly logLevel: { readonly label: string } }

export const make = <A>(log: (options: Options) => A): L.Logger<unknown, A> =>
  L.make((options) => log({ ...options, logLevel: { label: options.logLevel.toUpperCase() } }))

export const replace = (old: Logger, next: Logger): Layer.Layer<never> =>
  Layer.effect(
    L.CurrentLoggers,
    Effect.map(L.CurrentLoggers, (loggers) => new Set([...loggers, next].filter((logger) => logger !== old)))
  )
