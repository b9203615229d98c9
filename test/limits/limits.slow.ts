import { it } from "vitest"
import { tryAll } from "./tryAll.js"

it("each limit holds at its default, however large that is", () => tryAll("thorough"))
