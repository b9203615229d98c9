import * as Effect from "effect/Effect"

const listeners: Array<() => void> = []

/** Takes every Ctrl-C that no later listener takes, until the function that it gives is called. */
export const listen = (listener: () => void): (() => void) => {
  listeners.push(listener)
  return () => void (listeners.includes(listener) && listeners.splice(listeners.indexOf(listener), 1))
}

/** Waits for Ctrl-C. */
export const next: Effect.Effect<void> = Effect.async((resume) => {
  const stop = listen(() => (stop(), resume(Effect.void)))
  return Effect.sync(stop)
})

/** Tells the latest listener that Ctrl-C was pressed. */
export const raise = (): void => listeners.at(-1)?.()

/** npm and npx pass on the signal that the terminal has sent us already. */
const echoMillis = 250

let lastSignal = -Infinity

/** The handler for SIGINT. */
export const onSignal = (): void => {
  if (performance.now() - lastSignal < echoMillis) return
  lastSignal = performance.now()
  raise()
}
