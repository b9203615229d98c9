import type * as Layer from "effect/Layer"
import type { HttpClient } from "effect/http/HttpClient"
import * as OtlpMetrics from "effect/observability/OtlpMetrics"
import type { OtlpSerialization } from "effect/observability/OtlpSerialization"
import * as OtlpTracer from "effect/observability/OtlpTracer"

type Exporter = (
  options: Parameters<typeof OtlpMetrics.layer>[0]
) => Layer.Layer<never, never, HttpClient | OtlpSerialization>

export const metrics: Exporter = OtlpMetrics.layer
export const traces: Exporter = OtlpTracer.layer
export { layerJson as json, layerProtobuf as protobuf } from "effect/observability/OtlpSerialization"
