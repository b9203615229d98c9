export { TracerDisabledWhen as currentTracerDisabledWhen } from "effect/http/HttpClient"
