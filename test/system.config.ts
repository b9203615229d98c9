import { defineConfig } from "vitest/config"
import suite, { system } from "../vitest.config.js"

export default defineConfig({ ...suite, test: { ...suite.test, include: system, exclude: [] } })
