import { expect, it } from "vitest"
import { page } from "./page.js"
import { tryAll } from "./tryAll.js"

it("each limit lets its value through, and past it does what the page says", () => tryAll("quick"))

it("the page of limits is what the table gives", () => expect(page()).toMatchFileSnapshot("../../docs/limits.md"))
