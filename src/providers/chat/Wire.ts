import type { Target, Wire } from "../wire/Wire.js"
import { reader } from "./Reply.js"
import { encoder } from "./Request.js"

export const chatWire = (target: Target): Wire => ({ path: "/chat/completions", encode: encoder(target), reader })
