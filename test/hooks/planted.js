export const randomFrom = (seed) => () => (seed = (seed * 48271) % 2147483647) / 2147483647

const hex = "0123456789abcdef"
const upper = "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
const alphanumeric = `${upper}${upper.toLowerCase()}0123456789`

/** One made-up secret of each kind: the `text` that holds it, and the `secret` that must not be seen. */
export const plantedSecrets = (random) => {
  const draw = (length, letters = alphanumeric) =>
    Array.from({ length }, () => letters[Math.floor(random() * letters.length)]).join("")
  const pem = (name) => [`-----BEGIN ${name} KEY-----\n`, `\n-----END ${name} KEY-----`]
  const kinds = {
    openai: ["sk-proj-", draw(120)],
    anthropic: ["sk-ant-api03-", draw(93), "AA"],
    "anthropic token": ["sk-ant-oat01-", draw(95)],
    gemini: ["AIza", draw(35)],
    "google token": ["ya29.", draw(120)],
    openrouter: ["sk-or-v1-", draw(64, hex)],
    deepseek: ["sk-", draw(32, hex)],
    groq: ["gsk_", draw(52)],
    xai: ["xai-", draw(80)],
    mistral: ["MISTRAL_API_KEY=", draw(32)],
    azure: ["api-key: ", draw(32, hex)],
    bedrock: ["ABSK", draw(120)],
    aws: ["AWS_SECRET_ACCESS_KEY=", draw(40)],
    ollama: [`${draw(32, hex)}.A`, draw(23)],
    brave: ["BSAx", draw(27)],
    tavily: ["tvly-dev-", draw(32)],
    firecrawl: ["fc-", draw(32, hex)],
    stripe: ["sk_live_", draw(99)],
    github: ["ghp_", draw(36)],
    huggingface: ["hf_", draw(34)],
    jwt: [`eyJ${draw(30)}.eyJ${draw(60)}.`, draw(43)],
    bearer: ["Authorization: Bearer ", draw(40)],
    password: ["DB_PASSWORD=", draw(12)],
    "password in YAML": ["POSTGRES_PASSWORD: ", `${draw(10)}a1`],
    "password in a connection string": ["Uid=app;Pwd=", `${draw(10)}a1`, ";"],
    passphrase: ['PASSWORD="correct ', `horse ${draw(6, hex)} staple`, '"'],
    "queue URL": ["redis://:", `${draw(14)}a1`, "@cache:6379"],
    "database URL": ["postgres://app:", draw(16), "@db.internal:5432/shop"],
    ed25519: [pem("PRIVATE")[0], `MC4CAQAwBQYDK2VwBCIEI${draw(43)}`, pem("PRIVATE")[1]],
    openssh: [`${pem("OPENSSH PRIVATE")[0]}${draw(70)}\n`, draw(70), `\n${draw(18)}==${pem("OPENSSH PRIVATE")[1]}`],
    email: ["", `${draw(8).toLowerCase()}@corp.example`],
    card: ["", "5555 5555 5555 4444"],
    "card on a page": ["", "5555\u00a05555\u00a05555\u00a04444"],
    ssn: ["", "219-09-9999"]
  }
  return Object.entries(kinds).map(([kind, [before, secret, after = ""]]) => ({
    kind,
    secret,
    text: before + secret + after
  }))
}
