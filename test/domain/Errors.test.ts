import { describe, expect, it } from "@effect/vitest"
import { Data, Effect } from "effect"
import { Errors } from "surefoot"
import { errorClasses, sampleOf } from "../support/errors.js"

describe.each(errorClasses)("%s", (tag, Class) => {
  const props = sampleOf(Class)

  it.effect("goes through JSON and is caught by its tag, with its fields, remedy and retryability", () =>
    Effect.gen(function* () {
      const error = new Class({ ...props, message: "What happened.", cause: new TypeError("below") })
      expect(error).toMatchObject({ _tag: tag, remedy: expect.stringMatching(/\.$/), retryable: expect.any(Boolean) })
      const back = Errors.decode(JSON.parse(JSON.stringify(Errors.encode(error))))
      expect(back).toBeInstanceOf(Class)
      const caught = yield* Effect.catchTags(back, { [tag]: Effect.succeed })
      expect(caught).toMatchObject({
        ...props,
        message: error.message,
        remedy: error.remedy,
        retryable: error.retryable
      })
      expect(caught.cause).toEqual({ name: "TypeError", message: "below" })
    })
  )
})

it("a reason decides the remedy and retryability, and one from a later release still works", () => {
  expect(new Errors.MalformedResponse({ reason: "empty" }).retryable).toBe(true)
  expect(new Errors.MalformedResponse({ reason: "json" }).retryable).toBe(false)
  expect(new Errors.ProviderUnavailable({ reason: "constructor" })).toMatchObject({
    retryable: true,
    remedy: "Resume the turn later."
  })
})

it("guards test a brand, not the tag's spelling", () => {
  class Refused extends Data.TaggedError("Refused") {}
  const ours = new Errors.Refused({ hook: "h", explanation: "e" })
  expect([ours, new Refused(), { _tag: "Refused" }, null].map(Errors.isHookError)).toEqual([true, false, false, false])
  expect([Errors.isSurefootError(ours), Errors.isProviderError(ours)]).toEqual([true, false])
  expect(Errors.decode(Errors.encode(new Refused()))).toMatchObject({ _tag: "Downstream", tag: "Refused" })
})

it.each([
  null,
  "text",
  { _tag: "FromTheFuture", message: "m", remedy: "r", retryable: false },
  { _tag: "NoSuchSession", message: "m", remedy: "r", retryable: false }
])("JSON that is none of ours (%j) decodes as Downstream", (json) =>
  expect(Errors.decode(json)._tag).toBe("Downstream")
)

it.each([
  "postgres://app:hunter2222@db/x",
  "Authorization: Bearer hunter2222",
  "GET /v1?key=hunter2222&x=1",
  '{"api_key": "hunter2222"}',
  "bad key sk-hunter2222"
])("a cause's credential stays out of the JSON: %s", (message) => {
  const error = new Errors.StoreUnavailable({ reason: "connect", cause: new Error(message) })
  expect(JSON.stringify([Errors.encode(error), Errors.encode(new Error(message))])).not.toContain("hunter2222")
})
