import type { PartialReport } from "../Report.js"
import type * as Classes from "./classes.js"
import { Brand, type Family } from "./define.js"

/** Any error that Surefoot defines. */
export type SurefootError = InstanceType<(typeof Classes)[keyof typeof Classes]>

/** What every `Run.prompt` can fail with. */
export type RunError =
  | Classes.ProviderError
  | Exclude<Classes.StoreError, Classes.NoSuchSession>
  | Classes.HookError
  | Exclude<Classes.TurnError, Classes.OutputMismatch>

const isBranded = (value: unknown): value is SurefootError =>
  typeof value === "object" && value !== null && Brand in value

/** Whether this is one of our errors. It tests a brand, not the tag's spelling, as every guard here does. */
export const isSurefootError = <E>(
  value: E
): value is unknown extends E ? E & SurefootError : Extract<E, SurefootError> => isBranded(value)

const guard =
  <Member>(family: Family) =>
  <E>(value: E): value is unknown extends E ? E & Member : Extract<E, Member> =>
    isBranded(value) && value[Brand] === family

/** Whether the model's provider failed. */
export const isProviderError = guard<Classes.ProviderError>("Provider")

/** Whether this is a `StoreError`. */
export const isStoreError = guard<Classes.StoreError>("Store")

/** Whether this is a `SandboxError`. */
export const isSandboxError = guard<Classes.SandboxError>("Sandbox")

/** Whether this is a `HookError`. */
export const isHookError = guard<Classes.HookError>("Hook")

/** Whether this is a `TurnError`. */
export const isTurnError = guard<Classes.TurnError>("Turn")

/** Whether a setting or a workspace's file is wrong. */
export const isSetupError = guard<Classes.InvalidConfig | Classes.InvalidWorkspace>("Set-up")

/** Whether this is a failure that goes back to the model. */
export const isToolFailure = guard<Classes.ToolFailure>("Tool")

/** What the turn had done when this error left it: which session to resume, and what it cost. */
export const reportOf = (error: unknown): PartialReport | undefined =>
  isSurefootError(error) ? error.report : undefined
