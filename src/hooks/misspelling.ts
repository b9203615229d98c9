const bare = (name: string): string => name.toLowerCase().replace(/^mcp__.*__|[_-]/g, "")

/**
 * Whether `given` is `name` but for case, separators, a server's prefix or one slip of a letter. Names that differ in
 * their first letter or in a digit, as `get_user` and `set_user` do, are different names.
 */
export const isMisspelling = (given: string, name: string): boolean => {
  const [a, b] = [bare(given), bare(name)]
  if (a === b)
    return !(given.startsWith("mcp__") && name.startsWith("mcp__")) || given.toLowerCase() === name.toLowerCase()
  let at = 0
  while (a[at] === b[at]) at++
  if (at === 0 || Math.min(a.length, b.length) < 4 || /\d/.test(a.charAt(at) + b.charAt(at))) return false
  const isSwap = a[at] === b[at + 1] && a[at + 1] === b[at] && a.slice(at + 2) === b.slice(at + 2)
  return (
    isSwap || a.slice(at + 1) === b.slice(at + 1) || a.slice(at + 1) === b.slice(at) || a.slice(at) === b.slice(at + 1)
  )
}
