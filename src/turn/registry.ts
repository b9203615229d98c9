import type * as Fiber from "effect/Fiber"
import * as FiberRef from "effect/FiberRef"
import * as Metric from "effect/Metric"
import * as MetricBoundaries from "effect/MetricBoundaries"
import * as MetricKey from "effect/MetricKey"
import * as MetricLabel from "effect/MetricLabel"
import type { Labels, Registry } from "./metrics.js"

const registries = new WeakMap<ReadonlyArray<MetricLabel.MetricLabel>, Registry>()

/** Effect takes two keys for different metrics unless their boundaries are the very same. */
const histograms = new Map<string, MetricKey.MetricKey.Histogram>()

const make = (given: ReadonlyArray<MetricLabel.MetricLabel>): Registry => {
  const tags = Object.fromEntries(given.map(({ key, value }) => [key, value]))
  const labelsOf = (labels: Labels) =>
    Object.entries({ ...tags, ...labels }).map(([name, text]) => MetricLabel.make(name, text))
  return {
    histogram: (name, description, buckets, labels) => {
      const key = histograms.get(name) ?? MetricKey.histogram(name, MetricBoundaries.exponential(buckets), description)
      histograms.set(name, key)
      return Metric.globalMetricRegistry.getHistogram(MetricKey.taggedWithLabels(key, labelsOf(labels)))
    },
    counter: (name, description, labels) => {
      const key = MetricKey.counter(name, { description, incremental: true })
      return Metric.globalMetricRegistry.getCounter(MetricKey.taggedWithLabels(key, labelsOf(labels)))
    }
  }
}

/** Where a fiber's metrics go, with the labels that `Effect.tagMetrics` has given it. The same place is the same value. */
export const registryOf = (fiber: Fiber.RuntimeFiber<unknown, unknown>): Registry => {
  const tags = fiber.getFiberRef(FiberRef.currentMetricLabels)
  let registry = registries.get(tags)
  if (registry === undefined) registries.set(tags, (registry = make(tags)))
  return registry
}
