import type { Piece } from "../aisdk/Bridge.js"
import { finishOf, modelOf, type Part } from "./library.js"

export const piecesOf = (part: Part): ReadonlyArray<Piece> => {
  switch (part.type) {
    case "text-start":
    case "text-delta":
    case "text-end":
    case "reasoning-start":
    case "reasoning-delta":
    case "reasoning-end":
      return [
        {
          type: part.type.startsWith("text") ? "text" : "reasoning",
          id: part.id,
          delta: "delta" in part ? part.delta : "",
          ends: part.type.endsWith("end"),
          metadata: part.metadata
        }
      ]
    case "tool-params-start":
      return part.providerExecuted ? [] : [{ type: "call-start", id: part.id, name: part.name }]
    case "tool-params-delta":
      return [{ type: "call-delta", id: part.id, delta: part.delta }]
    case "source":
      return [{ type: "source", source: { url: "url" in part ? String(part.url) : undefined, title: part.title } }]
    case "file":
      return [{ type: "other", kind: part.type }]
    case "tool-call": {
      const { id, metadata, name } = part
      return part.providerExecuted
        ? [{ type: "other", kind: "a tool that the vendor ran" }]
        : [{ type: "call", id, name, input: JSON.stringify(part.params), metadata }]
    }
    case "response-metadata":
      return [{ type: "model", id: modelOf(part) }]
    case "finish":
      return [finishOf(part)]
    case "error":
      return [part]
    default:
      return []
  }
}
