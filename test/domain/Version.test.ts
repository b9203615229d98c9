import { expect, it } from "vitest"
import manifest from "../../package.json" with { type: "json" }
import { version } from "../../src/domain/Version.js"

it("the version that Surefoot gives is the package's", () => expect(version).toBe(manifest.version))
