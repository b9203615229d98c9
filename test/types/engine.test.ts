import { describe, expect, it } from "vitest"
import { complaintsAfter } from "../support/compiler.js"

const extra = '{ readonly _tag: "Extra" }'

describe("a failure that is added to a service does not compile until the engine handles it", () => {
  it.each([
    ["Provider", "ModelReply, ProviderError | E>", "turn/request.ts"],
    ["Store", "Effect.Effect<void, SessionBusy | StoreUnavailable>", "journal/Writer.ts"],
    ["Sandbox", "Effect.Effect<void, SandboxFailed>", "turn/sandbox.ts"],
    ["Hooks", "Effect.Effect<Verdict<S>, HookFailed>", "turn/hooks.ts"]
  ])("%s", { timeout: 120_000 }, (service, signature, stage) => {
    const widened = signature.replace(/>$/, ` | ${extra}>`)
    const complaints = complaintsAfter(`services/${service}.ts`, signature, widened, stage)
    expect(complaints).toContainEqual(expect.stringContaining('"Extra"'))
  })
})
