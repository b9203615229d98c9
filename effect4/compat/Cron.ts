export { parseUnsafe as unsafeParse } from "effect/Cron"
