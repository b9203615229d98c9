import { isSchemaBound, keepDigits } from "../../domain/Digits.js"

/** A line from a server, in which each integer that the SDK would round is a string. A schema's bounds stay numbers. */
export const withDigitsKept = (line: string): string => {
  let isResult: boolean | undefined
  return keepDigits(line, (digits, start) => {
    const key = /"(\w+)"\s*:\s*$/.exec(line.slice(Math.max(0, start - 40), start))?.[1] ?? ""
    return isSchemaBound(key) && !(isResult ??= line.includes('"structuredContent"')) ? digits : `"${digits}"`
  })
}
