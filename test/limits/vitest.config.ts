import { defineConfig } from "vitest/config"
import suite from "../../vitest.config.js"

// This run takes half an hour and gigabytes, so `npm test` leaves it out.
export default defineConfig({
  resolve: suite.resolve,
  test: { include: ["test/limits/*.slow.ts"], testTimeout: 3_600_000 }
})
