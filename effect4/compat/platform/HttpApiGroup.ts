import type * as Group from "effect/http-api/HttpApiGroup"

export type { Service as ApiGroup } from "effect/http-api/HttpApiGroup"

// eslint-disable-next-line @typescript-eslint/no-namespace
export declare namespace HttpApiGroup {
  type Any = Group.Constraint
}
