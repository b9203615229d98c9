import type * as Effect from "effect/Effect"
import type { SandboxFailed, SandboxUnavailable } from "../domain/Errors.js"
import type { StageContext } from "../domain/HookStages.js"
import type { JsonObject } from "../domain/Json.js"
import type { Content, Message } from "../domain/Message.js"
import type { Report } from "../domain/Report.js"
import type { Answer } from "../domain/Request.js"
import type { ApproverService } from "../services/Approver.js"
import type { BudgetService } from "../services/Budget.js"
import type { CompactorService } from "../services/Compactor.js"
import type { HooksService } from "../services/Hooks.js"
import type { ProviderService } from "../services/Provider.js"
import type { Box, SandboxService } from "../services/Sandbox.js"
import type { StoreService } from "../services/Store.js"
import type * as Agent from "../agent/Agent.js"
import type { CompiledAgent } from "../agent/compile.js"
import type { Ledger, Tell } from "../journal/Ledger.js"
import { type State, turnOf } from "../journal/State.js"
import type { Inbox } from "./Inbox.js"
import type { Relay } from "./relay.js"

/** What a run was asked to do, after its arguments have been checked. */
export interface Start {
  readonly session: string
  /** Without it, the run is a resume. */
  readonly prompt?:
    | {
        readonly input: ReadonlyArray<Content>
        readonly key?: string | undefined
        readonly history?: ReadonlyArray<Message> | undefined
        readonly create?: boolean | undefined
        readonly owner?: string | undefined
      }
    | undefined
  readonly answers?: Readonly<Record<string, Answer>> | undefined
  readonly maxSteps?: number | undefined
  readonly deadlineMs?: number | undefined
  readonly providerOptions?: Readonly<Record<string, JsonObject>> | undefined
  readonly parent?: { readonly session: string; readonly depth: number } | undefined
  /** Go on only if the session is still crashed or due, since another worker may have come first. */
  readonly onlyIfDue?: boolean | undefined
  readonly relay?: Relay | undefined
}

/** The services of a run, looked up once. */
export interface Services {
  readonly provider: ProviderService
  readonly store: StoreService
  readonly sandbox: SandboxService
  readonly hooks: HooksService
  readonly approver: ApproverService | undefined
  readonly budget: BudgetService | undefined
  readonly compactor: CompactorService | undefined
  /** Whether anything reads spans. */
  readonly traced: boolean
}

/** The turn's sandbox, acquired on first use. */
export interface LazyBox {
  readonly acquire: Effect.Effect<Box, SandboxUnavailable>
  readonly settle: (status: Parameters<Box["settle"]>[0]) => Effect.Effect<void, SandboxFailed>
}

/** One run of a turn. All that must outlive it is in `state`; the rest may be lost in a crash. */
export interface Turn extends Services {
  /** The agent that the caller gave, which may be a team. */
  readonly given: CompiledAgent
  /** The one that has the turn now. */
  agent: CompiledAgent
  readonly ledger: Ledger
  readonly state: State
  readonly inbox: Inbox
  readonly box: LazyBox
  readonly relay: Relay | undefined
  /** Runs a child session's turn. */
  readonly launch: (agent: Agent.Any, start: Start, tell?: Tell) => Effect.Effect<Report<unknown>, unknown>
  /** Inputs that were decoded already, by the JSON that they came from. */
  readonly decoded: WeakMap<object, unknown>
  /** The requests that the approver has left unanswered in this run. */
  readonly declined: Set<string>
  readonly asking: Effect.Semaphore
  /** The context window as an overflow reported it, which may be smaller than the model's info says. */
  window?: number | undefined
}

export const stageContext = ({ agent, state }: Pick<Turn, "agent" | "state">): StageContext => ({
  session: state.session,
  owner: state.owner,
  agent: agent.manifest.name,
  turn: turnOf(state).number,
  state: state.hookState
})
