import type * as Fiber from "effect/Fiber"
import type { ModelInfo } from "../domain/Model.js"
import type { Cost, Usage } from "../domain/Usage.js"
import { registryOf } from "./registry.js"

// Names and buckets follow version 0.1.0 of OpenTelemetry's semantic conventions for generative AI.

export type Labels = Readonly<Record<string, string>>

interface Registered {
  readonly update: (value: number) => void
}

interface Buckets {
  readonly start: number
  readonly factor: number
  readonly count: number
}

/** Effect's metrics, as far as they are used here. */
export interface Registry {
  readonly histogram: (name: string, description: string, buckets: Buckets, labels: Labels) => Registered
  readonly counter: (name: string, description: string, labels: Labels) => Registered
}

/** Registers its series at the first value, so that none is exported empty. */
type Series = (value: number) => void

const series = (register: () => Registered): Series => {
  let registered: Registered | undefined
  return (value) => (registered ??= register()).update(value)
}

/** Effect's exporters take a metric's unit from the label `unit`. */
const histogram =
  (name: string, description: string, start: number, factor: number, unit?: string) =>
  (registry: Registry, labels: Labels): Series =>
    series(() =>
      registry.histogram(name, description, { start, factor, count: 15 }, { ...labels, ...(unit && { unit }) })
    )

const counter =
  (name: string, description: string, unit: string) =>
  (registry: Registry, labels: Labels): Series =>
    series(() => registry.counter(name, description, { ...labels, unit }))

const tokens = (name: string, description: string) =>
  counter(`gen_ai.client.inference.usage.${name}`, description, "{token}")

const tokensEach = (name: string, description: string) =>
  histogram(`gen_ai.client.inference.operation.${name}`, description, 1, 4, "{token}")

const runSeconds = histogram("gen_ai.invoke_agent.duration", "Seconds that a run took", 0.1, 2, "s")
const callSeconds = histogram("gen_ai.execute_tool.duration", "Seconds that a tool ran", 0.01, 2, "s")
const requestSeconds = histogram("gen_ai.client.inference.duration", "Seconds that a reply took", 0.01, 2, "s")
const inputEach = tokensEach("input_tokens", "Input tokens of a request")
const outputEach = tokensEach("output_tokens", "Output tokens of a request")
const inputTokens = tokens("input_tokens", "Input tokens, with those of the cache")
const outputTokens = tokens("output_tokens", "Output tokens, with those of reasoning")
const cachedTokens = tokens("cache_read.input_tokens", "Input tokens read from the vendor's cache")
const cacheWriteTokens = tokens("cache_write.input_tokens", "Input tokens written to the vendor's cache")
const reasoningTokens = tokens("reasoning.output_tokens", "Output tokens of reasoning")
const dollars = counter("surefoot.cost", "US dollars that priced replies cost", "{USD}")

// The conventions have replaced these two, which dashboards still read.
const earlierTokens = histogram("gen_ai.client.token.usage", "Tokens used", 1, 4)
const earlierSeconds = histogram("gen_ai.client.operation.duration", "Seconds that an operation took", 0.01, 2)

const providerNames = new Map([
  ["gemini", "gcp.gemini"],
  ["deepseek-anthropic", "deepseek"],
  ["xai", "x_ai"]
])

/** A provider as the conventions name it. */
export const providerName = (provider: string): string => providerNames.get(provider) ?? provider

/** Who is asked. */
export type Asked = Pick<ModelInfo, "provider" | "id">

/** What was paid for an answer. */
export interface Paid {
  readonly model: string
  readonly usage: Usage
  readonly cost: Cost
}

const both =
  (first: Series, second: Series): Series =>
  (value) => {
    first(value)
    second(value)
  }

const whenPositive =
  (add: Series): Series =>
  (value) => {
    if (value > 0) add(value)
  }

const requestMeter = (
  registry: Registry,
  common: Labels,
  agent: string,
  { provider, id }: Asked,
  answeredBy: string | undefined
) => {
  const chat = { ...common, "gen_ai.operation.name": "chat", "gen_ai.request.model": id }
  const earlier = { ...chat, "gen_ai.provider.name": provider }
  const labels = {
    ...chat,
    "gen_ai.provider.name": providerName(provider),
    ...(answeredBy !== undefined && { "gen_ai.response.model": answeredBy })
  }
  const anyModality = { ...labels, "gen_ai.token.modality": "unknown" }
  const total = (type: string, count: typeof inputTokens) =>
    both(earlierTokens(registry, { ...earlier, "gen_ai.token.type": type }), whenPositive(count(registry, anyModality)))
  return {
    seconds: both(requestSeconds(registry, labels), earlierSeconds(registry, earlier)),
    inputEach: inputEach(registry, labels),
    outputEach: outputEach(registry, labels),
    input: total("input", inputTokens),
    output: total("output", outputTokens),
    cached: whenPositive(cachedTokens(registry, anyModality)),
    cacheWrite: whenPositive(cacheWriteTokens(registry, anyModality)),
    reasoning: whenPositive(reasoningTokens(registry, labels)),
    cost: dollars(registry, { ...labels, "gen_ai.agent.name": agent })
  }
}

const remembered = <K, V>(
  known: { get(key: K): V | undefined; set(key: K, value: V): unknown },
  key: K,
  make: () => V
) => {
  let value = known.get(key)
  if (value === undefined) known.set(key, (value = make()))
  return value
}

/** The metrics that share some labels. Finding a labelled metric hashes every label, so each is found once. */
export class Meters {
  private runs: Series | undefined
  private readonly calls = new Map<string, Series>()
  private readonly requests = new Map<string, ReturnType<typeof requestMeter>>()
  private readonly failures = new Map<string, Meters>()

  constructor(
    private readonly registry: Registry,
    private readonly labels: Labels,
    private readonly agent: string
  ) {}

  /** The same metrics, for operations that failed with this error. */
  failed(type: string): Meters {
    return remembered(
      this.failures,
      type,
      () => new Meters(this.registry, { ...this.labels, "error.type": type }, this.agent)
    )
  }

  run(seconds: number): void {
    if (this.runs === undefined) {
      const labels = { ...this.labels, "gen_ai.agent.name": this.agent }
      this.runs = both(
        runSeconds(this.registry, labels),
        earlierSeconds(this.registry, { ...labels, "gen_ai.operation.name": "invoke_agent" })
      )
    }
    this.runs(seconds)
  }

  call(tool: string, seconds: number): void {
    remembered(this.calls, tool, () => {
      const labels = { ...this.labels, "gen_ai.tool.name": tool }
      return both(
        callSeconds(this.registry, { ...labels, "gen_ai.agent.name": this.agent, "gen_ai.tool.type": "function" }),
        earlierSeconds(this.registry, { ...labels, "gen_ai.operation.name": "execute_tool" })
      )
    })(seconds)
  }

  request(asked: Asked, paid: Paid | undefined, seconds: number): void {
    const meter = remembered(this.requests, `${asked.provider}\n${asked.id}\n${paid?.model}`, () =>
      requestMeter(this.registry, this.labels, this.agent, asked, paid?.model)
    )
    meter.seconds(seconds)
    meter.inputEach(paid?.usage.inputTokens ?? 0)
    meter.outputEach(paid?.usage.outputTokens ?? 0)
    if (paid === undefined) return
    meter.input(paid.usage.inputTokens)
    meter.output(paid.usage.outputTokens)
    meter.cached(paid.usage.cachedTokens)
    meter.cacheWrite(paid.usage.cacheWriteTokens)
    meter.reasoning(paid.usage.reasoningTokens)
    if (paid.cost !== null) meter.cost(paid.cost)
  }
}

/** A series lives as long as the process, so only this many tenants get their own. */
const maxTenants = 1000

const tenants = new Set<string>()

const tenantLabel = (tenant: string): string => {
  if (tenants.size < maxTenants) tenants.add(tenant)
  return tenants.has(tenant) ? tenant : "_OTHER"
}

const byRegistry = new WeakMap<Registry, Map<string, Meters>>()

/** The metrics of an agent and a tenant, in this fiber's registry. */
export const metersOf = (
  fiber: Fiber.RuntimeFiber<unknown, unknown>,
  agent: string,
  tenant: string | undefined
): Meters => {
  const registry = registryOf(fiber)
  const label = tenant === undefined ? undefined : tenantLabel(tenant)
  const known = remembered(byRegistry, registry, () => new Map<string, Meters>())
  return remembered(
    known,
    label === undefined ? agent : `${agent}\n${label}`,
    () => new Meters(registry, label === undefined ? {} : { "surefoot.tenant": label }, agent)
  )
}
