import { defineConfig } from "vitest/config"

// These tests install from the registry and take minutes, so `npm test` leaves them to `npm run test:package`.
export default defineConfig({
  test: {
    include: ["test/package/*.slow.ts", "effect4/test/*.slow.ts"],
    fileParallelism: false,
    testTimeout: 900_000,
    hookTimeout: 900_000
  }
})
