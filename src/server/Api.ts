import * as HttpApi from "@effect/platform/HttpApi"
import * as HttpApiEndpoint from "@effect/platform/HttpApiEndpoint"
import * as HttpApiGroup from "@effect/platform/HttpApiGroup"
import * as HttpApiSchema from "@effect/platform/HttpApiSchema"
import * as OpenApi from "@effect/platform/OpenApi"
import * as Schema from "effect/Schema"
import { EncodedError } from "../domain/errors/codec.js"
import { JsonObject } from "../domain/Json.js"
import { SpendingReport } from "../domain/Spent.js"
import * as AgUi from "./frontEnds/AgUi.js"
import * as AiSdk from "./frontEnds/AiSdk.js"
import * as Body from "./http/bodies.js"

const { del, get, post } = HttpApiEndpoint

const session = HttpApiSchema.param("session", Schema.String)
const agent = HttpApiSchema.param("agent", Schema.String)
// A parameter that is given twice would otherwise get the router's own error, and not ours. The last one counts.
const text = Schema.optional(
  Schema.transform(
    Schema.Union(Schema.String, Schema.Array(Schema.String)).annotations({ jsonSchema: { type: "string" } }),
    Schema.String,
    { decode: (given) => (typeof given === "string" ? given : (given.at(-1) ?? "")), encode: (one) => one }
  )
)
/** A list with commas, which may also be given in several parameters. */
const list = Schema.optional(
  Schema.transform(
    Schema.Union(Schema.String, Schema.Array(Schema.String)).annotations({ jsonSchema: { type: "string" } }),
    Schema.String,
    { decode: (given) => (typeof given === "string" ? given : given.join()), encode: (one) => one }
  )
)
const eventStream = HttpApiSchema.Text({ contentType: "text/event-stream" })
const about = OpenApi.Description

/** Surefoot's routes, to add to an `HttpApi` of your own. `Server.handlers` implements them. */
export const group = HttpApiGroup.make("surefoot")
  .add(
    get("health")`/v1/health`
      .addSuccess(Body.Health)
      .annotate(about, "Whether the server takes turns. It needs no token.")
  )
  .add(
    get("ready")`/v1/ready`
      .addSuccess(Body.Health)
      .annotate(about, "Whether the server takes turns, and its store answers. It needs no token.")
  )
  .add(
    get("agents")`/v1/agents`
      .addSuccess(Schema.Array(JsonObject))
      .annotate(about, "The manifests that the actor may read.")
  )
  .add(
    post("prompt")`/v1/turns`
      .setHeaders(Schema.Struct({ "idempotency-key": Schema.optional(Schema.String) }))
      .setPayload(Body.Prompt)
      .addSuccess(Body.Started, { status: 202 })
      .annotate(about, "Starts a turn, which goes on when the client leaves.")
  )
  .add(
    get("list")`/v1/sessions`
      .setUrlParams(
        Schema.Struct({
          status: text,
          needsPerson: text,
          due: text,
          agent: text,
          workspace: text,
          parent: text,
          owner: text,
          tenant: text,
          limit: text,
          cursor: text
        })
      )
      .addSuccess(Body.Page)
      .annotate(about, "A page of the sessions that the actor may read, newest first.")
  )
  .add(
    get("spending")`/v1/spending`
      .setUrlParams(Schema.Struct({ from: text, to: text, by: list, tenant: text }))
      .addSuccess(SpendingReport)
      .annotate(
        about,
        "What the actor's tenant has spent. `by` is some of `day,tenant,agent,model`. Another `tenant` is refused."
      )
  )
  .add(get("get")`/v1/sessions/${session}`.addSuccess(Body.Info))
  .add(del("remove")`/v1/sessions/${session}`)
  .add(
    get("events")`/v1/sessions/${session}/events`
      .setHeaders(Schema.Struct({ "last-event-id": Schema.optional(Schema.String) }))
      .setUrlParams(Schema.Struct({ after: text, until: text }))
      .addSuccess(eventStream)
      .annotate(
        about,
        "Replays events and follows them. `until` is `now`, `end` (of the next turn) or, by default, `never`."
      )
  )
  .add(
    post("resume")`/v1/sessions/${session}/resume`
      .setPayload(Body.Resume)
      .addSuccess(Body.Started, { status: 202 })
      .annotate(about, "Answers requests, and goes on with a suspended, crashed or failed turn.")
  )
  .add(post("steer")`/v1/sessions/${session}/steer`.setPayload(Body.Steer))
  .add(post("signal")`/v1/sessions/${session}/signal`.setPayload(Body.Signal))
  .add(post("cancel")`/v1/sessions/${session}/cancel`)
  .add(post("reconcile")`/v1/sessions/${session}/reconcile`.setPayload(Body.Reconcile))
  .add(
    post("revoke")`/v1/sessions/${session}/revoke`
      .setPayload(Body.Revoke)
      .annotate(about, "Withdraws the session's grant for a tool, so that its next call is asked about.")
  )
  .add(
    post("fork")`/v1/sessions/${session}/fork`
      .setPayload(Body.Fork)
      .addSuccess(Schema.Struct({ session: Schema.String }))
  )
  .add(
    get("export")`/v1/sessions/${session}/export`.addSuccess(
      HttpApiSchema.Text({ contentType: "application/x-ndjson" })
    )
  )
  .add(
    post("agUi")`/v1/agents/${agent}/ag-ui`
      .setPayload(AgUi.Body)
      .addSuccess(eventStream)
      .annotate(about, "Runs a turn for an AG-UI client. The thread's id names the session.")
  )
  .add(
    post("aiSdk")`/v1/agents/${agent}/ai-sdk`
      .setPayload(AiSdk.Body)
      .addSuccess(eventStream)
      .annotate(about, "Runs a turn as the AI SDK's UI message stream. The chat's id names the session.")
  )
  .addError(EncodedError, { status: 400 })
  .annotate(about, "A failure has a status of 400 or more, and its body is the error's JSON form.")

/** The API of `surefoot serve`. */
export const api = HttpApi.make("surefoot")
  .add(group)
  .annotate(OpenApi.Title, "Surefoot")
  .annotate(OpenApi.Transform, (spec) => {
    const { components, paths } = spec as OpenApi.OpenAPISpec // The transform is typed loosely, and is given the spec.
    for (const [path, operations] of Object.entries(paths)) {
      for (const operation of Object.values(operations))
        operation.security = /\/(health|ready)$/.test(path) ? [] : [{ token: [] }]
    }
    return { ...spec, components: { ...components, securitySchemes: { token: { type: "http", scheme: "bearer" } } } }
  })
