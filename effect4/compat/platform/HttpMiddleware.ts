export { TracerDisabledWhen as currentTracerDisabledWhen } from "effect/http/HttpMiddleware"
