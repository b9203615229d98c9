import { isJsonArray, isJsonObject, type Json, type JsonObject } from "../../domain/Json.js"

export type VendorName = "searxng" | "brave" | "tavily" | "firecrawl"

export interface Vendor {
  readonly title: string
  /** The hosted service. A vendor without one is always self-hosted. */
  readonly hosted?: { readonly baseUrl: string; readonly keyVariable: string }
  /** Without it, the key is a bearer token. */
  readonly keyHeader?: string
  readonly path: string
  /** A request with a body is a POST. */
  readonly request: (query: string, count: number) => { query?: Record<string, string>; body?: JsonObject }
  readonly results: (reply: JsonObject) => Json | undefined
  /** Why a reply with no results may not mean that there are none. */
  readonly trouble?: (reply: JsonObject) => string | undefined
  /** The field of a result that holds its excerpt. All four call the others `title` and `url`. */
  readonly excerpt: string
  /** What a status means at this vendor alone. */
  readonly statuses?: Readonly<Record<number, string>>
}

const noCredit = "The account's credit is used up."

/** docs/web-tools.md links the reference of each. */
export const vendors: Readonly<Record<VendorName, Vendor>> = {
  searxng: {
    title: "SearXNG",
    path: "/search",
    request: (q) => ({ query: { q, format: "json" } }),
    results: ({ results }) => results,
    trouble: ({ unresponsive_engines: engines }) =>
      isJsonArray(engines) && engines.length > 0
        ? `these engines did not answer: ${engines.map((engine) => (isJsonArray(engine) ? engine.join(": ") : String(engine))).join("; ")}.`
        : undefined,
    excerpt: "content",
    statuses: { 403: "Its settings.yml may lack json under search.formats." }
  },
  brave: {
    title: "Brave",
    hosted: { baseUrl: "https://api.search.brave.com/res/v1", keyVariable: "BRAVE_API_KEY" },
    keyHeader: "x-subscription-token",
    path: "/web/search",
    request: (q, count) => ({ query: { q, count: String(count), text_decorations: "false" } }),
    // A search that finds nothing has no `web` at all.
    results: ({ type, web }) => (isJsonObject(web) ? web.results : type === "search" ? [] : undefined),
    excerpt: "description",
    statuses: { 422: "The key is not valid, or the query has over 50 words." }
  },
  tavily: {
    title: "Tavily",
    hosted: { baseUrl: "https://api.tavily.com", keyVariable: "TAVILY_API_KEY" },
    path: "/search",
    request: (query, count) => ({ body: { query, max_results: count } }),
    results: ({ results }) => results,
    excerpt: "content",
    statuses: { 432: noCredit, 433: noCredit }
  },
  firecrawl: {
    title: "Firecrawl",
    hosted: { baseUrl: "https://api.firecrawl.dev/v2", keyVariable: "FIRECRAWL_API_KEY" },
    path: "/search",
    request: (query, limit) => ({ body: { query, limit } }),
    results: ({ success, data }) => (success === true && isJsonObject(data) ? (data.web ?? []) : undefined),
    excerpt: "description",
    statuses: { 402: noCredit }
  }
}
