import { Effect, Layer, Schema } from "effect"
import { Hooks, Run } from "surefoot"
import * as DeclaredHook from "surefoot/hooks/Declared"
import * as Guards from "surefoot/hooks/Guards"
import * as Redaction from "surefoot/hooks/Redaction"
import * as Rules from "surefoot/hooks/Rules"
import { Scripted } from "surefoot/testing"
import * as DeclaredTool from "surefoot/tools/Declared"
import { agentWith, hooksOf, resultsIn, tool } from "../../support/agents.js"
import { fails, limit, gives, tells } from "../Row.js"
import { called, nested, scripted, text } from "../scene.js"

const idle = tool("idle", () => Effect.void)
const layerOf = (hook) => Layer.unwrapEffect(Effect.map(hook, (made) => Hooks.layer([made])))

/** A program that prints a decision, padded to this many bytes. */
const printing = (bytes) => ["sh", "-c", `printf '%${bytes}s' '{"decision":"allow"}'`]

// The rules judge a line for a tool that runs nothing.
const shell = tool("bash", () => Effect.void, { input: Schema.Struct({ command: Schema.String }) })
const judged = (command) => called(shell, { command }, layerOf(Rules.make({ deny: ["bash(git push)"] })))
const unreadable = tells(/only known when it runs/, "it matches every `deny` and `ask` rule")

export const hooks = {
  title: "Hooks and declared programs",
  about: "See [hooks](hooks.md) and [guardrails](guardrails.md).",
  rows: [
    limit(
      "A hook's time at one stage",
      "30 seconds",
      fails("HookFailed timeout"),
      () => called(idle, {}, hooksOf({ beforeTool: () => Effect.never })),
      { option: "timeout", wait: true }
    ),
    limit("Nesting of a hook's decision", "128 levels", fails("HookFailed invalid-decision"), (n) =>
      called(idle, {}, hooksOf({ afterTool: () => Effect.succeed({ output: nested(n - 1) }) }))
    ),
    limit(
      "The same call in a row, under `Guards.repeats`",
      "3",
      gives("Error result"),
      function* (n) {
        let last
        yield* Run.prompt(agentWith(idle), "Go").pipe(
          Effect.provide(layerOf(Guards.repeats())),
          scripted((request) => ((last = resultsIn(request).at(-1)), n-- > 0 ? Scripted.call("idle") : "Done."))
        )
        return last.isError
      },
      { option: "limit" }
    ),
    limit(
      "Matches of redaction in one text",
      "10,000",
      fails("HookFailed failed", /matches/),
      (n, options) =>
        called(
          tool("t", () => Effect.succeed("#1 ".repeat(n))),
          {},
          layerOf(Redaction.make({ secrets: false, personal: false, rules: { id: "#1" }, ...options }))
        ),
      { option: "maxMatches", lowered: 100 }
    ),
    limit("A shell line that rules read", "120,000 characters", unreadable, (n) => judged(`echo ${text(n - 5)}`)),
    limit("Scripts inside scripts, as with `sh -c` or `eval`", "4", unreadable, (n) =>
      judged(`${"eval ".repeat(n)}ls`)
    ),
    limit("What a declared hook prints", "4 MiB", fails("HookFailed failed", /printing more/), (n) =>
      called(idle, {}, layerOf(DeclaredHook.make({ name: "h", command: printing(n) })))
    ),
    limit(
      "A declared hook's time",
      "30 seconds",
      fails("HookFailed timeout"),
      () => called(idle, {}, layerOf(DeclaredHook.make({ name: "h", command: ["sleep", "60"] }))),
      { option: "timeout", wait: true }
    ),
    limit("What a declared tool prints", "4 MiB", tells(/printing more/), (n) =>
      called(DeclaredTool.make({ name: "t", description: "", input: { type: "object" }, command: printing(n) }))
    ),
    limit(
      "A declared tool's time",
      "2 minutes",
      tells(/time/),
      () =>
        called(DeclaredTool.make({ name: "t", description: "", input: { type: "object" }, command: ["sleep", "60"] })),
      { option: "timeout", wait: true }
    )
  ]
}
