import * as S from "effect/Struct"

export const omit = <A extends object, K extends keyof A>(self: A, ...keys: Array<K>) => S.omit(self, keys)
