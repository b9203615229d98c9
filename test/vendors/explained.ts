/** Each way in which a request of ours differs from the AI SDK's: on which `route/id variant`, in what, and why. */
export const explained: ReadonlyArray<{ where: RegExp; what: RegExp; why: string }> = [
  {
    where: /^compatible\/gpt-5-chat/,
    what: /^max_(completion_)?tokens/,
    why: "OpenAI's types call max_tokens deprecated, and every model since GPT-5 takes the newer field."
  },
  {
    where: /^anthropic\/.* (low|medium)$/,
    what: /^max_tokens/,
    why: "The SDK adds the budget for thinking to the limit. Ours is within the limit, which a budget has reserved for."
  },
  {
    where: /^deepseek\/.* (named|required|forbidden)$/,
    what: /^(tools\.|toolChoice)/,
    why: "DeepSeek refuses a choice of tool while it thinks, as it does by default, so we choose by what we offer."
  }
]
