import js from "@eslint/js"
import { defineConfig } from "eslint/config"
import ts from "typescript-eslint"

// A folder may import from the rows above its own, and from its own row.
const rows = [
  ["domain"],
  ["services", "archive", "schema"],
  ["journal"],
  ["agent"],
  ["turn"],
  ["run"],
  ["workflow"],
  ["providers", "stores", "sandboxes", "hooks", "tools"],
  ["workspace", "memory", "team"],
  ["testing"],
  ["host"],
  ["server", "cli"]
]

const barrels = ["effect", "@effect/platform", "@effect/platform-node", "@effect/cli"].map((name) => ({
  name,
  message: "Import by subpath: a barrel loads every module at start-up."
}))

const engine = ["journal", "agent", "turn", "run"]

const inside = {
  regex: "^(\\.\\.?/)+(journal|turn)/",
  message: "This is the engine's inside. Use Run, Session or run/hosted."
}

const layering = rows.flatMap((row, index) => {
  const below = rows.slice(index + 1).flat()
  const upward = { regex: `^(\\.\\./)+(${below.join("|")})/`, message: "Imports point up the layout only." }
  return row.map((folder) => {
    const patterns = [...(below.length > 0 ? [upward] : []), ...(engine.includes(folder) ? [] : [inside])]
    return { files: [`src/${folder}/**`], rules: { "no-restricted-imports": ["error", { paths: barrels, patterns }] } }
  })
})

const syntax = [
  { selector: "ThrowStatement", message: "Fail with a tagged error." },
  {
    selector: "VariableDeclarator[id.type='ObjectPattern'][init.name='Schema']",
    message: "Import by name: a bundler keeps all of a namespace that is destructured, and fast-check with it."
  }
]

// Tool.ts is left out: a user's lookup may fail with anything.
const typedEngine = {
  files: engine.map((folder) => `src/${folder}/**`),
  ignores: ["src/agent/Tool.ts"],
  rules: {
    "no-restricted-syntax": [
      "error",
      ...syntax,
      {
        selector: "TSTypeReference[typeName.right.name='Effect'][typeArguments.params.1.type='TSUnknownKeyword']",
        message: "Say what it fails with."
      },
      { selector: "MemberExpression[property.name='unsafeGet']", message: "Require the service by its tag." }
    ]
  }
}

export default defineConfig(
  { ignores: ["dist", "effect4/stage", "**/node_modules"] },
  js.configs.recommended,
  ts.configs.recommended,
  {
    rules: {
      "no-undef": "off",
      "require-yield": "off",
      "@typescript-eslint/no-unused-vars": ["error", { argsIgnorePattern: "^_", ignoreRestSiblings: true }]
    }
  },
  {
    files: ["src/**/*.{ts,tsx}"],
    languageOptions: { parserOptions: { projectService: true, tsconfigRootDir: import.meta.dirname } },
    rules: {
      "no-restricted-imports": ["error", { paths: barrels }],
      "no-restricted-syntax": ["error", ...syntax],
      "@typescript-eslint/no-floating-promises": "error",
      "@typescript-eslint/no-non-null-assertion": "error",
      "@typescript-eslint/no-unsafe-argument": "error",
      "@typescript-eslint/no-unsafe-assignment": "error",
      "@typescript-eslint/no-unsafe-call": "error",
      "@typescript-eslint/no-unsafe-member-access": "error",
      "@typescript-eslint/no-unsafe-return": "error"
    }
  },
  layering,
  typedEngine
)
