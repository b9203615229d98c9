import { basis } from "./basis.js"
import { cuca } from "./cuca.js"
import { klieo } from "./klieo.js"
import { nativeharness } from "./nativeharness.js"
import { nylorun } from "./nylorun.js"

export const runtimes = { basis, klieo, nativeharness, cuca, nylorun }
