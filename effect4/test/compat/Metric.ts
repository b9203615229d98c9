import * as Context from "effect/Context"
import * as M from "effect/Metric"

export const unsafeSnapshot = () =>
  M.snapshotUnsafe(Context.empty()).map(({ id, attributes = {}, state }) => ({
    metricKey: { name: id, tags: Object.entries(attributes).map(([key, value]) => ({ key, value })) },
    metricState: state
  }))
