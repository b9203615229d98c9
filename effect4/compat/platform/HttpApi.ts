import type * as Api from "effect/http-api/HttpApi"
import type * as Group from "effect/http-api/HttpApiGroup"

/** In Effect 4, errors and services belong to each endpoint. */
// eslint-disable-next-line @typescript-eslint/no-unused-vars
export type HttpApi<Id extends string, Groups extends Group.Constraint, _E, _R> = Api.HttpApi<Id, Groups>
