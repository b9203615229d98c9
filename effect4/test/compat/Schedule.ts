import * as S from "effect/Schedule"

export const intersect = <In>(self: S.Schedule<unknown, In>, that: S.Schedule<unknown, In>) => S.max([self, that])
