import { Effect } from "effect"
import * as Mcp from "surefoot/tools/Mcp"

const holding = Effect.zipRight(
  Mcp.connect(JSON.parse(process.argv[2]!)),
  Effect.zipRight(
    Effect.sync(() => console.log("connected")),
    Effect.never
  )
)

Effect.runFork(Effect.scoped(holding))
