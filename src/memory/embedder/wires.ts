import type { Json, JsonObject } from "../../domain/Json.js"
import { arrayAt, countAt, objectAt } from "../../providers/wire/Fields.js"
import type { Wire } from "../../providers/wire/Wire.js"
import type { EmbedderService } from "../Embedder.js"

export interface EmbeddingWire extends Pick<Wire, "path" | "keyHeader"> {
  readonly request: (...asked: Parameters<EmbedderService["embed"]>) => JsonObject
  /** What should be the vectors, in the order of the texts. */
  readonly vectors: (reply: JsonObject) => ReadonlyArray<Json | undefined>
}

export const openAi = (model: string, dimensions: number | undefined): EmbeddingWire => ({
  path: "/embeddings",
  request: (input) => ({ model, input, encoding_format: "float", dimensions }),
  vectors: ({ data }) =>
    arrayAt(data)
      .map(objectAt)
      .sort((a, b) => countAt(a.index) - countAt(b.index))
      .map(({ embedding }) => embedding)
})

export const gemini = (id: string, outputDimensionality: number | undefined): EmbeddingWire => {
  const name = id.replace(/^models\//, "")
  return {
    path: `/models/${encodeURIComponent(name)}:batchEmbedContents`,
    keyHeader: "x-goog-api-key",
    request: (texts, purpose) => ({
      requests: texts.map((text) => ({
        model: `models/${name}`,
        content: { parts: [{ text }] },
        taskType: purpose === "query" ? "RETRIEVAL_QUERY" : "RETRIEVAL_DOCUMENT",
        outputDimensionality
      }))
    }),
    vectors: ({ embeddings }) => arrayAt(embeddings).map((one) => objectAt(one).values)
  }
}
