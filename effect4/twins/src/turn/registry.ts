import * as Context from "effect/Context"
import type * as Fiber from "effect/Fiber"
import * as Metric from "effect/Metric"
import type { Labels, Registry } from "./metrics.js"

const registries = new WeakMap<Metric.MetricRegistry, WeakMap<Labels, Registry>>()

const make = (registry: Metric.MetricRegistry, tags: Labels): Registry => {
  const context = Context.make(Metric.MetricRegistry, registry)
  const registered = (metric: Metric.Metric<number, unknown>) => ({
    update: (value: number) => metric.updateUnsafe(value, context)
  })
  return {
    histogram: (name, description, buckets, labels) => {
      const boundaries = Metric.exponentialBoundaries(buckets)
      return registered(Metric.histogram(name, { description, boundaries, attributes: { ...tags, ...labels } }))
    },
    counter: (name, description, labels) =>
      registered(Metric.counter(name, { description, incremental: true, attributes: { ...tags, ...labels } }))
  }
}

export const registryOf = (fiber: Fiber.Fiber<unknown, unknown>): Registry => {
  const given = fiber.getRef(Metric.MetricRegistry)
  const tags = fiber.getRef(Metric.CurrentMetricAttributes)
  let byTags = registries.get(given)
  if (byTags === undefined) registries.set(given, (byTags = new WeakMap()))
  let registry = byTags.get(tags)
  if (registry === undefined) byTags.set(tags, (registry = make(given, tags)))
  return registry
}
