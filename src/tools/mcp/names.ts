import { createHash } from "node:crypto"

const cleaned = (name: string): string => name.replace(/[^\w-]+/g, "_")

/**
 * `mcp__server__tool`, valid for every vendor. A name that had to be changed or cut ends in a hash of the original, so
 * it is distinct, and stays the same whatever other tools come and go.
 */
export const toolName = (server: string, tool: string): string => {
  const plain = `mcp__${server}__${tool}`
  if (/^[\w-]{1,64}$/.test(plain) && !/__|_$/.test(server)) return plain
  const hash = createHash("sha256")
    .update(JSON.stringify([server, tool]))
    .digest("hex")
  const prefix = cleaned(server).replace(/_+/g, "_").replace(/_$/, "").slice(0, 40)
  return `${`mcp__${prefix}__${cleaned(tool)}`.slice(0, 55)}_${hash.slice(0, 8)}`
}
