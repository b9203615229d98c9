import { defineConfig } from "vitest/config"
import suite from "../../vitest.config.js"

// This run takes minutes and gigabytes, so `npm test` leaves it out.
export default defineConfig({
  resolve: suite.resolve,
  test: { include: ["test/limits/*.slow.ts"], testTimeout: 1_800_000 }
})
