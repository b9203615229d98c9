import { useEffect, useState } from "preact/hooks"

// When a card is settled, the next moves up under the pointer, where a second press would answer what nobody has read.

/** Longer than a double click. */
const restMillis = 750

let settling = 0
const listeners = new Set<() => void>()

const add = (count: number) => {
  settling += count
  for (const listener of listeners) listener()
}

/** Says that a card is being settled. Call the result when that has ended. */
export const beginSettling = (): (() => void) => {
  add(1)
  return () => void setTimeout(() => add(-1), restMillis)
}

/** Whether any card of the page is being settled, or just was. */
export const useSettling = (): boolean => {
  const [isSettling, setSettling] = useState(settling > 0)
  useEffect(() => {
    const listener = () => setSettling(settling > 0)
    listeners.add(listener)
    listener()
    return () => void listeners.delete(listener)
  }, [])
  return isSettling
}

/** Stops the second click of a double click, which a system's settings may allow to come later than the rest ends. */
export const stopRepeatedClick = (event: MouseEvent): void => {
  if (event.detail < 2 || !(event.target instanceof Element) || !event.target.closest("button")) return
  event.preventDefault()
  event.stopPropagation()
}
