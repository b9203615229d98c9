import { it as effectIt } from "@effect/vitest"
import { Effect } from "effect"
import { spawn } from "node:child_process"
import { once } from "node:events"
import { copyFileSync, existsSync, readFileSync, writeFileSync } from "node:fs"
import { get } from "node:http"
import { dirname, join } from "node:path"
import { chromium } from "playwright-core"
import * as Client from "surefoot/client"
import { afterAll, beforeAll, expect, it, onTestFinished, vi } from "vitest"
import { buildInspector } from "../../scripts/inspector.js"
import { agentWith, given } from "../support/agents.js"
import { bundle, root } from "../support/bundle.js"
import { testDirectory } from "../support/directory.js"
import { describeWith, program } from "../support/needs.js"
import { freePort } from "../support/port.js"
import { serve } from "./serving.js"

const token = "token+of/ann-0123456789"
const executablePath = program("chromium")
const eventually = (check) => vi.waitFor(check, { timeout: 60_000 })

effectIt.scopedLive("the page is refused under another host's name, and can be left out", () =>
  given([], function* () {
    const { url } = yield* serve([agentWith()])
    for (const path of ["/", "/inspector.js", "/inspector.css"]) {
      const [response] = yield* Effect.promise(() =>
        once(get(url + path, { headers: { host: "other.test" } }), "response")
      )
      expect(response.resume().statusCode).toBe(403)
    }
    const without = yield* serve([agentWith()], { inspector: false })
    expect((yield* without.call("GET", "/")).status).toBe(404)
  })
)

describeWith("Chromium", executablePath, "the inspector, in a browser", () => {
  let browser, fixture

  beforeAll(async () => {
    fixture = bundle(new URL("fixtures/inspected.ts", import.meta.url))
    // The bundle's directory stands for the installed package.
    copyFileSync(join(root, "package.json"), join(dirname(fixture), "package.json"))
    await buildInspector(dirname(fixture))
    browser = await chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] })
  })
  afterAll(() => browser?.close())

  /** A server process and a page on it. A script error or a breach of the content security policy fails the test. */
  const open = async (fragment = `#token=${token}`) => {
    const directory = testDirectory()
    const port = await freePort()
    const url = `http://127.0.0.1:${port}`
    let server, exited
    const start = async () => {
      server = spawn(process.execPath, [fixture, directory, String(port), token], {
        stdio: ["ignore", "pipe", "inherit"]
      })
      exited = once(server, "exit")
      await Promise.race([once(server.stdout, "data"), exited])
    }
    const kill = () => (server.kill("SIGKILL"), exited)
    await start()
    const page = await browser.newPage({ viewport: { width: 1200, height: 740 } })
    const [faults, requests] = [[], []]
    page.setDefaultTimeout(60_000)
    page.on("pageerror", (error) => faults.push(error.message))
    page.on("console", (message) => /Content Security|Trusted/i.test(message.text()) && faults.push(message.text()))
    page.on("request", (request) => requests.push(request.url()))
    onTestFinished(async () => {
      await page.close()
      await kill()
      expect(faults).toEqual([])
    })
    const response = await page.goto(`${url}/${fragment}`)
    const effects = join(directory, "effects")
    return {
      ...{ page, url, start, kill, requests, response },
      client: Client.promises({ url, token }),
      release: (name) => writeFileSync(join(directory, name), ""),
      effects: () => (existsSync(effects) ? readFileSync(effects, "utf8").trim().split("\n") : []),
      see: (text) => page.getByText(text).first().waitFor(),
      press: (name) => page.getByRole("button", { name, exact: true }).click(),
      replies: () => page.locator(".reply").allTextContents(),
      status: (text) => page.getByRole("status").getByText(text).waitFor(),
      say: async (text) => {
        await page.getByLabel("Message", { exact: true }).fill(text)
        await page.keyboard.press("Enter")
      },
      /** With SUREFOOT_SCREENSHOTS set to a directory, saves the page there: light, dark and narrow. */
      shoot: async (name) => {
        if (!process.env.SUREFOOT_SCREENSHOTS) return
        for (const [look, colorScheme, width] of [
          ["narrow", "light", 390],
          ["dark", "dark", 1200],
          ["light", "light", 1200]
        ]) {
          await page.emulateMedia({ colorScheme })
          await page.setViewportSize({ width, height: 740 })
          await page.screenshot({ path: join(process.env.SUREFOOT_SCREENSHOTS, `${name}-${look}.png`) })
        }
      }
    }
  }

  it("takes a turn through approvals, a reload and two kills, with no text or effect lost or doubled", async () => {
    const { page, client, start, kill, release, effects, see, press, replies, status, say, shoot } = await open()
    await client.prompt("coder", "Summarise last week's incidents").catch(() => {})
    await client.prompt("coder", "Check the retry policy of the mailer")
    await client.prompt("coder", "Publish the release notes").catch(() => {})
    await say("Fix the rounding of refunds, then deploy")
    await see("Approve edit?")
    expect(page.url()).not.toContain("token")
    expect(await page.locator(".card del").textContent()).toBe("-   sum(lines.map((line) => round(line.amount)))")
    expect(await page.locator(".card ins").textContent()).toBe("+   round(sum(lines.map((line) => line.amount)))")
    expect(await page.locator(".retry").textContent()).toContain("Step 2 is retried after 500 ms")
    expect((await replies()).join()).not.toContain("A false start")
    await page.getByRole("link", { name: "Inbox 2" }).waitFor()
    await page.getByRole("link", { name: /Fix the.*needs you/ }).waitFor()
    await shoot("approval")
    expect(effects()).toEqual([])

    await press("Approve")
    await see("The edit is in,")
    await page.reload()
    await see("The edit is in,")
    release("reloaded")
    await see("Approve bash?")
    expect((await replies()).slice(2)).toEqual(["The edit is in, so I will deploy."])
    expect(await page.locator(".card .command").textContent()).toBe("npm test &&\n./deploy")

    await press("Approve")
    await eventually(() => expect(effects()).toEqual(["edit", "bash"]))
    await kill()
    await see("The server cannot be reached")
    await start()
    await see("Did bash run?")
    await shoot("doubt")
    await page.getByLabel("Its result").fill("Deployed release 41.")
    await press("It ran")

    await see("Release 41 is live,")
    await kill()
    release("restarted")
    await start()
    await status("completed")
    await see("Turn 1 completed")
    const live = await replies()
    expect(live.slice(2)).toEqual(["The edit is in, so I will deploy.", "Release 41 is live, and refunds add up."])
    expect(effects()).toEqual(["edit", "bash"])
    await page.reload()
    await see("Turn 1 completed")
    expect(await replies()).toEqual(live)

    await press("Timeline")
    await see("Step 5")
    await see("Turn 1 was resumed after ResumeReplayBlocked")
    expect(await page.locator(".step").first().textContent()).toMatch(/Step 1.*1,200 in · 141 out\$0\.0057/)
    await page.locator(".subagent").getByText("1 step · 1,310 tokens").waitFor()
    await shoot("timeline")
    await page.getByRole("link", { name: "reviewer" }).click()
    await see("It rounds too early.")
  })

  it("settles what waits from the inbox, by keyboard", async () => {
    const { page, client, effects, see, press, shoot } = await open()
    await client.prompt("coder", "Publish the notes", { session: "a/b #1" }).catch(() => {})
    await page.getByRole("link", { name: "Inbox 1" }).waitFor()
    await page.locator("#message:focus").waitFor()
    await page.keyboard.press("Escape")
    await page.keyboard.press("i")
    await see("Approve write?")
    expect(await page.locator("ins").textContent()).toBe("+ # Notes\n+ safe⟨U+202E⟩txt")
    await page.getByLabel("Reason to deny").fill("not on a Friday")
    await page.keyboard.press("Enter")

    const [region, replicas] = ["from ask", "from count"].map((name) => page.getByRole("group", { name }))
    const answer = async (card, text) => {
      await card.getByLabel("Answer").fill(text)
      await page.keyboard.press("Tab")
      await page.keyboard.press("Enter")
    }
    await answer(replicas, "three")
    await see("That is not JSON")
    await shoot("inbox")
    await answer(replicas, "3")
    await replicas.waitFor({ state: "detached" })
    await region.locator("textarea:enabled").waitFor()
    await answer(region, "Dublin")
    await see("Nothing waits for you.")
    await page.keyboard.press("j")
    await see(/I heard: .*not on a Friday.* \| Dublin \| 3/)
    expect(effects()).toEqual([])

    await press("Fork after turn 1")
    await eventually(async () => expect(await page.locator(".sessions a").count()).toBe(2))
    expect(new URLSearchParams(new URL(page.url()).hash.slice(1)).get("session")).not.toBe("a/b #1")
    await see("I heard:")
  })

  /** Presses twice on one spot, the second time once `moved` says that another card has come there. */
  const pressTwice = async (page, name, moved, clickCount) => {
    const button = page.getByRole("button", { name, exact: true }).first()
    await button.click({ trial: true })
    const { x, y, width, height } = await button.boundingBox()
    await page.mouse.click(x + width / 2, y + height / 2)
    await moved()
    await page.mouse.down({ clickCount })
    await page.mouse.up({ clickCount })
  }
  /** Waits for the one card that is left to take answers, by when a second answer would have taken it away. */
  const oneCardLeft = (page) =>
    page.waitForFunction(() => [...document.querySelectorAll(".card")].map((card) => card.disabled).join() === "false")

  it("approves one call for a double click, though the next card has moved under the pointer", async () => {
    const { page, client, effects, press, see } = await open(`#token=${token}&inbox`)
    await client.prompt("coder", "Save both", { session: "s" }).catch(() => {})
    await page.locator(".card").nth(1).waitFor()
    const sent = []
    page.on("request", (request) => request.method() === "POST" && sent.push(request.url()))
    await pressTwice(page, "Approve", () => oneCardLeft(page), 2)
    await page.evaluate(() => fetch("/v1/health"))
    expect(sent).toHaveLength(1)
    expect((await client.session.get("s")).requests).toHaveLength(1)
    await press("Approve")
    await see("Nothing waits for you.")
    await eventually(() => expect(effects()).toEqual(["write", "write"]))
  })

  it("settles one doubt for two quick presses that the browser does not count as a double click", async () => {
    const { page, client, effects, kill, start } = await open(`#token=${token}&inbox`)
    for (const session of ["a", "b"]) client.prompt("coder", "Deploy it", { session }).catch(() => {})
    await eventually(() => expect(effects()).toEqual(["deploy", "deploy"]))
    await kill()
    await start()
    await eventually(async () => expect((await client.session.list({ needsPerson: true })).items).toHaveLength(2))
    await page.reload()
    await page.locator(".card:enabled").nth(1).waitFor()
    const sent = []
    page.on("request", (request) => request.url().endsWith("/reconcile") && sent.push(request.url()))
    // The page's timers stand still, so the second press is a quick one however slow the machine is.
    await page.clock.install()
    await page.clock.pauseAt(Date.now() + 60_000)
    const moved = () =>
      eventually(async () => {
        await page.clock.runFor(5)
        expect(await page.locator(".entry").count()).toBe(1)
      })
    await pressTwice(page, "It did not run: run it now", moved, 1)
    await page.clock.resume()
    await page.evaluate(() => fetch("/v1/health"))
    expect(sent).toHaveLength(1)
    await oneCardLeft(page)
    await eventually(() => expect(effects()).toHaveLength(3))
  })

  it("asks for a token, keeps markup as text, cancels, shows a remedy and filters", async () => {
    const { page, url, client, requests, response, see, press, status, say, shoot } = await open("#token=wrong")
    expect(response.headers()["content-security-policy"]).toMatch(/^default-src 'none'; script-src 'self';/)
    await see("ActorForbidden")
    await page.getByLabel("Token").fill(token)
    await press("Open")

    await say("Quote <b>this</b>")
    await see("Turn 1 completed")
    await page.locator("summary").click()
    await see("The text of <img src=/leak>")
    const main = page.getByRole("main")
    expect(await main.textContent()).toContain('<script>window.ran = true</script> <img src="/leak"')
    expect(await main.locator("script, img, b").count()).toBe(0)
    expect(await main.locator(".markdown strong").textContent()).toBe("Bold")
    expect(await main.locator("a").evaluateAll((links) => links.map(({ href }) => href))).toEqual([
      `${url}/leak`,
      `${url}/docs`
    ])
    expect(await page.evaluate("window.ran")).toBeUndefined()
    expect(requests.filter((one) => one.includes("leak"))).toEqual([])

    await status("completed")
    await say("Wait a while")
    await see("Thinking it over")
    await press("Cancel turn")
    await see("Turn 2 cancelled")

    const error = await client.prompt("coder", "Summarise it").catch((error) => error)
    const titles = () => page.locator(".sessions .title").allTextContents()
    await page.getByLabel("Status").selectOption("failed")
    await eventually(async () => expect(await titles()).toEqual(["Summarise it"]))
    await page.getByRole("link", { name: "Summarise it" }).click()
    await see(error.remedy)
    await shoot("error")
    await page.getByLabel("Status").selectOption("")
    await page.getByLabel("Filter by title or id").fill("QUOTE")
    await eventually(async () => expect(await titles()).toEqual(["Quote <b>this</b>"]))

    await page.setViewportSize({ width: 360, height: 640 })
    await press("Sessions")
    await page.getByRole("link", { name: "Quote" }).click()
    await see("Turn 2 cancelled")
    expect(await page.evaluate("document.documentElement.scrollWidth")).toBe(360)
  })

  it("renders only the rows near the viewport, wherever it is in 2,000 steps", async () => {
    const { page, url, client, see, press } = await open()
    const { session, steps } = await client.prompt("coder", "Survey every file")
    expect(steps).toBe(2000)
    await page.goto(`${url}/#session=${session}`)
    const scroller = page.locator(".scroller")
    /** The numbers of the steps that are on the screen. */
    const visible = () =>
      page
        .locator(".reply, .step")
        .evaluateAll((rows) =>
          rows
            .filter((row) => row.getBoundingClientRect().bottom > 0 && row.getBoundingClientRect().top < innerHeight)
            .map((row) => Number(/\d+/.exec(row.textContent)))
        )
    for (const view of ["Transcript", "Timeline"]) {
      await press(view)
      await see("Turn 1 completed")
      await eventually(async () => expect(await visible()).toContain(2000))
      for (const [share, from, to] of [
        [0.5, 900, 1100],
        [0, 1, 1],
        [1, 1980, 2000]
      ]) {
        await scroller.evaluate((box, share) => (box.scrollTop = box.scrollHeight * share), share)
        await eventually(async () => {
          const seen = await visible()
          expect(seen[0]).toBeGreaterThanOrEqual(from)
          expect(seen[0]).toBeLessThanOrEqual(to)
          expect(seen).toEqual(Array.from({ length: Math.max(5, seen.length) }, (_, at) => seen[0] + at))
          expect(await page.locator(".row").count()).toBeLessThanOrEqual(200)
        })
      }
    }
  })
})
