import type { InvalidWorkspace } from "../../domain/Errors.js"

/** One line of the doctor's report. A `warning` does not stop a run, and does not change the exit status. */
export interface Finding {
  readonly status: "ok" | "warning" | "problem"
  readonly area: string
  readonly message: string
  readonly file?: string | undefined
  readonly line?: number | undefined
  readonly fix?: string | undefined
}

export const ok = (area: string, message: string, { file, line }: Pick<Finding, "file" | "line"> = {}): Finding => ({
  status: "ok",
  area,
  message,
  file,
  line
})

export const trouble = (
  area: string,
  { message, remedy }: Pick<InvalidWorkspace, "message" | "remedy">,
  status: Finding["status"] = "problem"
): Finding => ({ status, area, message, fix: remedy })
