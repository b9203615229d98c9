import * as C from "effect/Context"

export { getUnsafe as unsafeGet, Service as GenericTag } from "effect/Context"

export const Tag =
  <const Id extends string>(id: Id) =>
  <Self, Shape>(): C.ServiceClass<Self, Id, Shape> =>
    C.Service<Self, Shape>()(id)

export type Tag<Id, Shape> = C.Key<Id, Shape>
