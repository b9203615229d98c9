// Installing this package would install the whole OpenTelemetry SDK, which these modules of it do not use. The build
// therefore copies them into this file, and nothing else may import it.
export { layer as metrics } from "@effect/opentelemetry/OtlpMetrics"
export { layerJson as json, layerProtobuf as protobuf } from "@effect/opentelemetry/OtlpSerialization"
export { layer as traces } from "@effect/opentelemetry/OtlpTracer"
