import type { Target, Wire } from "../wire/Wire.js"
import { reader } from "./Reply.js"
import { encoder } from "./Request.js"

export const responsesWire = (target: Target): Wire => ({ path: "/responses", encode: encoder(target), reader })
