import type { VNode } from "preact"
import type { EncodedError } from "../../../domain/Errors.js"

/** An error with its remedy. One from the journal is `past`, and is not announced. */
export const Problem = (props: { readonly error: EncodedError | undefined; readonly past?: boolean }): VNode | null => {
  const { error, past } = props
  return error === undefined ? null : (
    <div class="problem" role={past ? undefined : "alert"}>
      <strong>{error._tag}</strong> {typeof error.reason === "string" && <code>{error.reason}</code>}
      <p>{error.message}</p>
      <p class="remedy">{error.remedy}</p>
    </div>
  )
}
