import * as C from "effect/ConfigProvider"

export const fromJson = (variables) => C.fromEnv({ env: variables })
export const fromMap = (variables) => fromJson(Object.fromEntries(variables))
