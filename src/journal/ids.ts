import { createHash } from "node:crypto"

// The syntax of the ids in a journal. Nothing else builds one or takes one apart.
//
//   call00001        a call that the model made
//   call00001.2      the second call that it made with `invoke`
//   call00001~2      its second request for approval. The first has the call's own id.
//   call00001:1      its first pause
//   call00001@pay    its `call.once` named "pay"
//   call00001/1/…    an id of its first child session, as the parent sees it

/** Nine letters and digits, which is the one shape that every vendor accepts. */
export const callId = (number: number): string => "call0000".slice(0, 9 - String(number).length) + String(number)

/** Whether `callId` could give this id. */
export const isCallId = (id: string): boolean => /^c(a|al|all)?\d{5,8}$/.test(id)

export const nestedId = (call: string, number: number): string => `${call}.${number}`

/** The model's own call that a nested call belongs to. */
export const outermostOf = (call: string): string => call.split(".", 1)[0] ?? call

export const nestingOf = (call: string): number => call.split(".").length

export const pauseId = (call: string, number: number): string => `${call}:${number}`

export const gateId = (call: string, revision: number): string => (revision === 1 ? call : `${call}~${revision}`)

export const effectId = (call: string, name: string): string => `${call}@${encodeURIComponent(name.toWellFormed())}`

export const idempotencyKey = (nonce: string, call: string): string => `${nonce}-${call}`

export const effectKey = (nonce: string, call: string, name: string): string =>
  `${idempotencyKey(nonce, call)}-${createHash("sha256").update(name).digest("hex").slice(0, 16)}`

export const childSession = (nonce: string, call: string, number: number): string =>
  `${idempotencyKey(nonce, call)}-${number}`

/** What a child session's ids begin with in its parent. */
export const childPrefix = (call: string, child: string): string =>
  `${call}/${child.slice(child.lastIndexOf("-") + 1)}/`

export const isInChild = (id: string): boolean => id.includes("/")

/** The call of this session that the id of a doubt belongs to. */
export const ownerOf = (id: string): string => id.replace(/[/@].*/s, "")

/** Whether an id is that of a call which this call made, at any depth. */
export const isNestedIn = (id: string, call: string): boolean => id.startsWith(`${call}.`)

/** Whether an id is this call's, or lies below it. */
export const isWithin = (id: string, call: string): boolean =>
  id === call || isNestedIn(id, call) || id.startsWith(`${call}/`)
