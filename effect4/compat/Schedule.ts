import * as S from "effect/Schedule"

export const upTo = <Out, In>(self: S.Schedule<Out, In>, duration: number): S.Schedule<Out, In> =>
  S.upTo(self, { duration })

export type Schedule<Out, In, R = never> = S.Schedule<Out, In, never, R>
