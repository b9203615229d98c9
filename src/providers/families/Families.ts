import type { ModelInfo, ModelRequest } from "../../domain/Model.js"

/** What a family of models accepts, on whichever route it is reached. A field that is absent sets no rule. */
export interface Family {
  readonly maker?: "anthropic" | "openai" | "google" | "other"
  /** The efforts of reasoning that it takes, least first. With none, it refuses every field about reasoning. */
  readonly efforts?: ReadonlyArray<string>
  /** Whether thinking is asked for with a budget of tokens or with an effort. */
  readonly thinking?: "budget" | "effort"
  /** When it takes a temperature. */
  readonly temperature?: "never" | "at-effort-none" | "unless-thinking"
  readonly maxTemperature?: number
  /** It refuses a `tool_choice` that forces a call, even when it is not asked to think. */
  readonly unforced?: boolean
  readonly nativeOutput?: ModelInfo["nativeOutput"]
  /** The most output tokens that may be asked for. */
  readonly maxOutputTokens?: number
  readonly maxTokensField?: "max_completion_tokens"
  /** What the signature of its thinking is bound to. */
  readonly binds?: "messages" | "everything"
  readonly callIds?: RegExp
  /** The conversation must begin with a user's message, and perhaps alternate from there. */
  readonly order?: "user-first" | "alternating"
  /** It refuses a call with no signature, and takes images inside a result. */
  readonly signsCalls?: boolean
  readonly noInstructions?: boolean
}

const levels = ["low", "medium", "high"]
const optional = ["none", ...levels]

const claude: Family = {
  maker: "anthropic",
  efforts: optional,
  thinking: "budget",
  temperature: "unless-thinking",
  maxTemperature: 1,
  binds: "messages",
  order: "user-first"
}
const claude46: Family = { ...claude, thinking: "effort", nativeOutput: "always", maxOutputTokens: 128_000 }
const claude5: Family = { ...claude46, temperature: "never", binds: "everything" }

const gpt4: Family = { maker: "openai", efforts: [] }
const gpt5: Family = { ...gpt4, efforts: levels, temperature: "never", maxTokensField: "max_completion_tokens" }

const gemini2: Family = { maker: "google", thinking: "budget", nativeOutput: "without-tools", order: "user-first" }
const gemini3: Family = { ...gemini2, thinking: "effort", efforts: levels, nativeOutput: "always", signsCalls: true }

// Mistral's chat templates check ids and order themselves, whichever server runs them.
const mistral: Family = { maker: "other", callIds: /^[a-zA-Z\d]{9}$/, order: "alternating" }

const other = (efforts?: ReadonlyArray<string>): Family => ({ maker: "other", ...(efforts && { efforts }) })

/** The first row that matches decides. One that names a host is for the way that host serves an open model. */
const families: ReadonlyArray<readonly [id: RegExp, family: Family, host?: string]> = [
  [/claude-3-7/, { ...claude, maxOutputTokens: 64_000 }],
  [/claude-3-5/, { ...claude, efforts: [], maxOutputTokens: 8192 }],
  [/claude-(instant|v?2|3)/, { ...claude, efforts: [], maxOutputTokens: 4096 }],
  [/claude-\w+-4-1\b/, { ...claude, nativeOutput: "always", maxOutputTokens: 32_000 }],
  [/claude-\w+-4-5\b/, { ...claude, nativeOutput: "always", maxOutputTokens: 64_000 }],
  [/claude-\w+-4-6\b/, claude46],
  [/claude-\w+-4-[78]\b/, { ...claude46, temperature: "never" }],
  [/claude-opus-4\b/, { ...claude, maxOutputTokens: 32_000 }],
  [/claude-\w+-4\b/, { ...claude, maxOutputTokens: 64_000 }],
  [/claude-(haiku-5-5\b|(opus|sonnet)-5(?!-\d\b))/, claude5],
  [/claude-fable-5(?!-\d\b)/, { ...claude5, efforts: levels }],
  // An unknown Claude is taken for a new one, and is asked for nothing that the newest refuse.
  [/claude-/, { ...claude5, efforts: levels, unforced: true }],

  [/^gpt-oss/, other(levels)],
  [/^gpt-4o.*-search/, { ...gpt4, temperature: "never" }],
  [/^(gpt-[34]|chatgpt)/, gpt4],
  [/^gpt-5-chat/, { ...gpt4, maxTokensField: "max_completion_tokens" }],
  [/^gpt-[\d.]+-chat/, { ...gpt5, efforts: ["medium"] }],
  [/^gpt-5-pro/, { ...gpt5, efforts: ["high"] }],
  [/^gpt-[\d.]+-pro/, { ...gpt5, efforts: ["medium", "high"] }],
  [/^gpt-[\d.]+-codex/, gpt5],
  [/^gpt-5(-|$)/, { ...gpt5, efforts: ["minimal", ...levels] }],
  [/^gpt-5\./, { ...gpt5, efforts: optional, temperature: "at-effort-none" }],
  [/^gpt-(6-(sol|luna)|6\.1-terra)/, { ...gpt5, efforts: optional }],
  [/^(o\d(-|$)|gpt-\d)/, gpt5],

  [/gemini-(1|2\.0|pro$|robotics-er-1\.5)/, { ...gemini2, efforts: [] }],
  [/gemini-2\.5-pro/, { ...gemini2, efforts: levels }],
  [/gemini-2/, { ...gemini2, efforts: optional }],
  [/gemini-3-pro/, { ...gemini3, efforts: ["low", "high"] }],
  [/gemini-/, gemini3],
  [/^gemma-[23]/, { maker: "google", efforts: [], noInstructions: true }, "google"],

  [/^grok-3-mini/, other(["low", "high"])],
  [/^grok-(4\.3|latest)/, other(optional)],
  [/^grok-(4\.20|[234](-|$)|build|code)/, other([])],
  [/^grok-/, other(levels)],

  [/^mistral-(small-(latest|26)|medium-3[.-]5)/, { ...mistral, efforts: ["none", "high"] }],
  [/(mi[sx]|magis|devs|codes|minis|pix|vox)tral/, { ...mistral, efforts: [] }],

  [/^deepseek-(v4|flash|reasoner)/, { ...other(["none", "low", "high"]), temperature: "at-effort-none" }, "deepseek"],
  [/^deepseek-(v4|flash|chat|reasoner)/, other(["none", "low", "high"])],
  [/^qwen3\.8/, other(optional), "groq"],
  [/^qwen3/, other(["none", "default"]), "groq"],
  [/./, other([]), "groq"],
  [/deepseek|llama|qwen|kimi|phi-|cohere|nova-/, other()]
]

/** An id without what a route adds to it, as in `us.anthropic.claude-…`, `openai/gpt-…` or `claude-4.5-sonnet`. */
const plainId = (id: string): string => {
  const name = id.toLowerCase().replace(/^.*\/|^ft:|^(\w+\.)?openai\./, "")
  return name.includes("claude")
    ? name.replace(/(\d)\.(\d)/, "$1-$2").replace(/claude-([4-9](?:-\d)?)-([a-z]+)/, "claude-$2-$1")
    : name
}

/** `host` is the provider's id in the catalogue of prices. */
export const familyOf = (id: string, host?: string): Family => {
  const name = plainId(id)
  return families.find(([pattern, , only = host]) => only === host && pattern.test(name))?.[1] ?? {}
}

const ranks = ["none", "minimal", ...levels]

/** The least effort that a model takes which is no less than the one asked for, or else its greatest. */
export const effortFor = ({ efforts }: Family, asked: ModelRequest["reasoning"]): string | undefined =>
  asked === undefined || efforts === undefined
    ? asked
    : (efforts.find((effort) => ranks.indexOf(effort) >= ranks.indexOf(asked)) ?? efforts.at(-1))

/** The settings that a model takes of those that are asked for, and a notice of each that it does not. */
export const settingsFor = (
  family: Family,
  id: string,
  asked: ModelRequest
): Pick<ModelRequest, "temperature" | "maxOutputTokens"> & { readonly notices: ReadonlyArray<string> } => {
  const notices: Array<string> = []
  const within = (name: string, value: number | undefined, most = Infinity) => {
    if (value === undefined || value <= most) return value
    notices.push(`${id} takes a ${name} of at most ${most}, so that was sent.`)
    return most
  }
  const effort = effortFor(family, asked.reasoning)
  const thinks = effort !== undefined && effort !== "none"
  const { temperature: when } = family
  const isFixed = when === "never" || (when === "at-effort-none" && effort !== "none") || (when !== undefined && thinks)
  if (isFixed && asked.temperature !== undefined) {
    notices.push(`${id} takes no temperature${when === "never" ? "" : " while it reasons"}, so that was left out.`)
  }
  if (effort === undefined && asked.reasoning !== undefined && asked.reasoning !== "none") {
    notices.push(`${id} takes no setting for reasoning, so that was left out.`)
  }
  return {
    temperature: isFixed ? undefined : within("temperature", asked.temperature, family.maxTemperature),
    maxOutputTokens: within("maxOutputTokens", asked.maxOutputTokens, family.maxOutputTokens),
    notices
  }
}
