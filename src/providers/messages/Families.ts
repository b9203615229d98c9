/** What a generation of models accepts on the Messages wire. */
export interface Family {
  /** The wire requires `max_tokens`, and this is its default. */
  readonly maxTokens: number
  /** Whether thinking is asked for with a budget of tokens or with an effort, and whether it can be turned off. */
  readonly thinking: "budget" | "effort" | "always"
  readonly nativeOutput?: "always"
  readonly fixedTemperature?: boolean
  /** It refuses a `tool_choice` that forces a call. */
  readonly unforced?: boolean
  /** What a thinking block's signature is bound to. */
  readonly binds?: "messages" | "everything"
}

const budgeted = { maxTokens: 32_000, thinking: "budget", binds: "messages" } as const
const adaptive = { ...budgeted, thinking: "effort", nativeOutput: "always" } as const
const recent = { ...adaptive, fixedTemperature: true, binds: "everything" } as const

const families: ReadonlyArray<readonly [RegExp, Family]> = [
  [/claude-(instant|v?2|3)/, { ...budgeted, maxTokens: 4096 }],
  [/claude-\w+-4-[15]\b/, { ...budgeted, nativeOutput: "always" }],
  [/claude-\w+-4-6\b/, adaptive],
  [/claude-\w+-4-[78]\b/, { ...adaptive, fixedTemperature: true }],
  [/claude-\w+-4\b/, budgeted],
  [/claude-(haiku-5-5\b|(opus|sonnet)-5(?!-\d\b))/, recent],
  // An unknown Claude is taken for a new one, and is asked for nothing that the newest refuse.
  [/claude-/, { ...recent, thinking: "always", unforced: true }]
]

export const familyOf = (id: string): Family =>
  families.find(([name]) => name.test(id))?.[1] ?? { maxTokens: 8192, thinking: "budget" }
