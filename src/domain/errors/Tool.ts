import { define } from "./define.js"

/** A tool failed in a way that the model can act on. */
export class ToolFailure extends define("ToolFailure", {
  family: "Tool",
  about:
    "A tool failed in a way that the model can act on. It goes to the model. Only a workflow, which has none, passes it to its caller.",
  remedy: "Nothing: the model reads the message and may try something else."
}) {}
