import * as Schema from "effect/Schema"
import { define } from "./define.js"

/** A layer was set up wrongly. */
export class InvalidConfig extends define("InvalidConfig", {
  family: "Set-up",
  about: "A layer was set up wrongly. It fails when it is built, never in the middle of a turn.",
  remedy: "Correct the setting that is named.",
  reasons: {
    missing: "Give the setting that is named.",
    invalid: "Correct the setting that is named.",
    "not-installed": "Install the package that the message names."
  },
  fields: { field: Schema.String }
}) {}

/** A file that sets up the workspace is unreadable, wrong or not trusted. */
export class InvalidWorkspace extends define("InvalidWorkspace", {
  family: "Set-up",
  about: "A file that sets up the workspace is unreadable, wrong or not trusted.",
  remedy: "Correct the file that is named.",
  reasons: {
    config: "Correct the configuration file.",
    context: "Make the instructions file readable, or remove it.",
    skill: "Correct the skill's SKILL.md.",
    template: "Correct the template, or its name.",
    hooks: "Correct hooks.json.",
    tools: "Correct tools.json.",
    mcp: "Correct the server's entry in .mcp.json.",
    memory: "Correct the memory file.",
    untrusted: "Read the file, and trust the workspace with --trust if you accept what it runs."
  },
  fields: { file: Schema.String, line: Schema.optional(Schema.Number) }
}) {}
