import { coding, sandboxes } from "./rows/files.js"
import { hooks } from "./rows/hooks.js"
import { commandLine, server } from "./rows/hosts.js"
import { providers } from "./rows/providers.js"
import { agents, calls, turns } from "./rows/running.js"
import { bus, memory, storedWorkspaces, stores } from "./rows/stored.js"
import { mcp, web, webAssembly } from "./rows/tools.js"
import { workflows } from "./rows/workflows.js"
import { workspaces } from "./rows/workspaces.js"

/** The page's sections, in order. */
export const areas = [
  agents,
  turns,
  calls,
  workflows,
  providers,
  stores,
  hooks,
  sandboxes,
  coding,
  web,
  webAssembly,
  mcp,
  workspaces,
  storedWorkspaces,
  memory,
  bus,
  server,
  commandLine
]
