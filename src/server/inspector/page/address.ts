import { useEffect, useState } from "preact/hooks"

/** What the address's fragment asks for. With neither, the page offers a new session. */
export interface Address {
  readonly token: string | undefined
  readonly session: string | undefined
  readonly inbox: boolean
}

const tokenKey = "surefoot.token"

export const linkTo = (session: string): string => `#${new URLSearchParams({ session })}`

const read = (): Address => {
  const fragment = new URLSearchParams(location.hash.slice(1))
  const given = fragment.get("token")
  if (given !== null) {
    // A token may hold a plus, which only a form's encoding reads as a space.
    sessionStorage.setItem(tokenKey, given.replaceAll(" ", "+"))
    fragment.delete("token")
    history.replaceState(null, "", `${location.pathname}${fragment.size > 0 ? `#${fragment}` : ""}`)
  }
  return {
    token: sessionStorage.getItem(tokenKey) ?? undefined,
    session: fragment.get("session") ?? undefined,
    inbox: fragment.has("inbox")
  }
}

/** The address, and a way to set the token. The token lasts as long as the tab, and stays out of the address bar. */
export const useAddress = (): readonly [Address, (token: string) => void] => {
  const [address, setAddress] = useState(read)
  useEffect(() => {
    const update = () => setAddress(read())
    update()
    addEventListener("hashchange", update)
    return () => removeEventListener("hashchange", update)
  }, [])
  const setToken = (token: string) => {
    sessionStorage.setItem(tokenKey, token)
    setAddress(read())
  }
  return [address, setToken]
}
