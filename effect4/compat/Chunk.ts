// Effect 4's streams carry arrays.

export type Chunk<A> = ReadonlyArray<A>

export const unsafeFromArray = <A>(items: ReadonlyArray<A>): Chunk<A> => items
export const toReadonlyArray = <A>(chunk: Chunk<A>): ReadonlyArray<A> => chunk
export const map = <A, B>(chunk: Chunk<A>, f: (item: A) => B): Chunk<B> => chunk.map((item) => f(item))
export const append = <A, B>(chunk: Chunk<A>, item: B): Chunk<A | B> => [...chunk, item]
export const appendAll = <A, B>(chunk: Chunk<A>, more: Chunk<B>): Chunk<A | B> => [...chunk, ...more]
