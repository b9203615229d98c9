import { HttpApi } from "@effect/platform"
import { Context, Effect, Layer, Schema, type Scope } from "effect"
import { Agent, type Errors, Tool } from "surefoot"
import type * as Promises from "surefoot/promises"
import * as Server from "surefoot/server"
import { type Four, same } from "./same.js"

class Customer extends Context.Tag("Customer")<Customer, { id: string }>() {}
class Directory extends Context.Tag("Directory")<Directory, { readonly id: string }>() {}

const context = Agent.context(Customer, Schema.Struct({ id: Schema.String }))
const desk = Agent.make({ name: "desk", context, instructions: Effect.map(Customer, ({ id }) => id) })

type Needs = Four | Server.Authenticator
type Listens<R> = Effect.Effect<Server.Listening, Errors.InvalidAgent | Errors.InvalidConfig, Needs | Scope.Scope | R>

// A `derive` that is written in place has its parameter's type, takes the context out of R, and adds what it needs.
const derived = Server.listen([desk], { port: 0, context: { derive: (actor) => ({ id: actor.id }) } })
same<Listens<never>>()(derived)
const lookedUp = Server.listen([desk], {
  context: { derive: (actor) => Effect.map(Directory, ({ id }) => ({ id: id + actor.id })), fromClient: ["id"] }
})
same<Listens<Directory>>()(lookedUp)
const bare = Server.listen([desk])
// @ts-expect-error Nothing gives the context.
export const withoutContext: Listens<never> = bare
// @ts-expect-error There is no such option.
void Server.listen([desk], { prot: 0, context: { derive: () => ({}) } })

const api = HttpApi.make("mine").add(Server.group)
declare const needsOf: <A, E, R>(layer: Layer.Layer<A, E, R>) => Effect.Effect<void, never, R>
const mounted = Server.handlers(api, [desk], { context: { derive: (actor) => ({ id: actor.id }) } })
same<Effect.Effect<void, never, Needs>>()(needsOf(mounted))
// @ts-expect-error The API lacks the group.
void Server.handlers(HttpApi.make("empty"), [desk], { context: { derive: () => ({}) } })

const roles = Server.Policy.byRole({ approve: ["manager"] })
same<Layer.Layer<Server.Policy, Errors.InvalidConfig>>()(roles)
const ruled = Server.Policy.byRole({}, ({ actor }) => Effect.map(Directory, ({ id }) => id === actor.id))
same<Layer.Layer<Server.Policy, Errors.InvalidConfig, Directory>>()(ruled)
void Layer.provide(ruled, Layer.succeed(Directory, { id: "" }))

declare const local: Promises.Local
void local.prompt(desk, "Hi", { context: { id: "c7" } })
void local.resume(desk, "s")
const look = Tool.make({ name: "look", description: "", input: Schema.Struct({}), run: () => Directory })
const needy = Agent.make({ name: "needy", context, tools: [look] })
// @ts-expect-error A service that is not its context is still missing.
void local.prompt(needy, "Hi", { context: { id: "c7" } })
