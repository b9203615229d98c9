export { fetch, type FetchOptions } from "./web/fetch.js"
export { search, type SearchOptions } from "./web/search.js"
