import { defineConfig } from "vitest/config"
import suite from "../../vitest.config.js"

// These runs take minutes, so `npm test` leaves them to `npm run chaos`.
export default defineConfig({
  resolve: suite.resolve,
  test: { include: ["test/cluster/*.slow.ts"], testTimeout: 900_000, hookTimeout: 120_000 }
})
