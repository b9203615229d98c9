import { existsSync, readFileSync } from "node:fs"
import { join } from "node:path"
import { expect, it } from "vitest"
import { root } from "../support/bundle.js"
import { cited } from "./cited.js"

const wires = "providers/wires.test.ts"
const run = "run/Run.test.ts"
const coding = "tools/Coding.test.ts"
const pauses = "durable/pauses.test.ts"
const control = "durable/control.test.ts"
const compaction = "run/compaction.test.ts"
const files = "workspace/files.test.ts"
const mcp = "tools/Mcp.test.ts"

/** Inputs of the kinds that have broken other runtimes, each with the test that keeps it from breaking this one. */
const cases = [
  ["a clean close in mid-reply", wires, "fails a reply that is cut each time as truncated, once its retries are spent"],
  ["a close in mid-arguments", wires, "a call cut in mid-arguments by %s never runs"],
  ["headers and then silence", wires, "closes the socket when only headers come before the stall timeout"],
  ["a retry after a reset", wires, "keeps only the retry's text after a reset, in the report and the journal"],
  ["calls with one index", wires, "index 0 for every call"],
  ["calls with one id", run, "calls with the same id, or none, each run once and get their own result and key"],
  ["no arguments", run, "empty arguments are {}, unless the reply was cut at its length"],
  ["a wrong call", run, "bad call %# goes back to the model, and runs nothing"],
  ["an empty reply", run, "with an empty reply leaves no empty message in the next request"],
  ["a spent quota", "providers/failures.test.ts", "429 with insufficient_quota"],
  ["a result that is not JSON", run, "a result of %s is valid, or says why not"],
  ["a cut emoji", coding, "caps output between characters, wherever the cut falls in an emoji (%i)"],
  ["a background job", coding, "returns when the shell does, and ends a pipeline on time with no descendant left"],
  ["a slow pipeline", coding, "returns when the shell does, and ends a pipeline on time with no descendant left"],
  ["a command that reads", coding, "never waits on a terminal: not cat, nor git commit with no message"],
  ["line endings and encodings", coding, "changes only the asked bytes: %s"],
  ["an ambiguous edit", coding, "refuses what is ambiguous, absent or cannot be encoded, and changes nothing"],
  ["edits at once", coding, "applies two calls on one file in one step"],
  ["odd files", coding, "gives a bounded answer for a 2 GB file, a one-line 50 MB file, a binary file and a FIFO"],
  [
    "a reader that stops",
    wires,
    "closes the socket and frees the session when a stream's reader stops after three events"
  ],
  ["a closed pipe", "cli/run.test.ts", "ends quietly when its reader has had enough"],
  [
    "a cancel in a call",
    control,
    "after a cancel while one of three calls runs, all have results and the next request is valid"
  ],
  [
    "answers out of order",
    "cli/sessions.test.ts",
    "gives each of three answers to its own call, though they come last first from three processes"
  ],
  [
    "a paused call's sibling",
    pauses,
    "a call that needs approval suspends the turn, frees the lease, and its sibling does not run again"
  ],
  [
    "a double approval",
    pauses,
    "approving twice runs the call once, and an answer that differs or does not fit changes nothing"
  ],
  [
    "two questions",
    pauses,
    "a second question does not get the first one's answer, and an effect before them happens once"
  ],
  [
    "a renamed tool",
    pauses,
    "a tool that was renamed while its call waits is named, and denying or cancelling still works"
  ],
  ["a cancel between tries", control, "a cancel during a retry's back-off ends the turn at once"],
  ["signed reasoning after a restart", wires, "goes on from %s to %s in mid-turn"],
  ["a change of vendor", wires, "goes on from %s to %s in mid-turn"],
  [
    "a summary's edge",
    compaction,
    "drops old tool output before it summarises, and never parts a call from its result"
  ],
  ["a huge result", compaction, "cuts one result that is larger than the window (%j)"],
  ["a rich schema", "providers/schemas.test.ts", "an output with %s decodes, or is refused by its path"],
  ["pasted settings", "providers/credentials.test.ts", "addresses %s, with a key that was pasted with its newline"],
  [
    "an expired token",
    "providers/OAuth.test.ts",
    "ten runs that find the token expired cause one refresh, each time that it expires"
  ],
  ["a colon in front matter", files, "load with the description %j"],
  [
    "linked skills",
    files,
    "load through a link, and a link to a parent ends the search without entering the repository"
  ],
  ["long instructions", files, "of 40 KB reach the model whole and once, though CLAUDE.md links to them"],
  [
    "relaxed JSON",
    files,
    "loads with a variable, a default, a comment and trailing commas, and an unset variable is named"
  ],
  ["paged tools", mcp, "has all its pages read, and one that repeats a cursor is stopped with a clear error"],
  ["a noisy server", mcp, "works though it logs to stdout and floods stderr"],
  ["a forgotten session", mcp, "gets a new session after a 404, and is not sent a call again that may have run"],
  ["clashing names", mcp, "gets valid, distinct and stable names for its tools"]
]

it.each(cases)("%s has its test", (_, file, title) => void cited(file, title))

const reports = join(root, "../shared/field-cases.md")

it.runIf(existsSync(reports))("there is a case for each report", () => {
  expect(cases).toHaveLength(readFileSync(reports, "utf8").match(/^\| [a-z]/gm)!.length)
})
