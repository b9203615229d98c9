/** Effect 4 compares plain objects by their contents. */
export const struct = <A extends object>(fields: A): A => fields
