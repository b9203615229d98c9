import { execFileSync } from "node:child_process"
import { existsSync, readFileSync } from "node:fs"
import { join } from "node:path"
import { expect, it, onTestFinished } from "vitest"
import type { Script } from "../support/ModelServer.js"
import { describeWith, program } from "../support/needs.js"
import { bash, main, user } from "./cli.js"

/** Runs the command line in a real pseudo-terminal, 80 columns wide, under a tmux server of its own. */
const terminal = async (args: Array<string>, script: Script, files?: Record<string, string>) => {
  const { home, workspace, server, model, env } = await user(script, files)
  const tmux = (...words: Array<string>) =>
    execFileSync("tmux", ["-u", "-f", "/dev/null", "-S", join(home, "tmux"), ...words], { env, encoding: "utf8" })
  const shell = ["sh", "-c", 'trap : INT; "$@"; echo "exit $?"; exec cat', "sh", process.execPath, main()]
  tmux("new-session", "-d", "-x", "80", "-y", "40", "-c", workspace, ...shell, "run", ...args, ...model)
  onTestFinished(() => void tmux("kill-server"))
  const screen = () => tmux("capture-pane", "-p", "-J", "-S", "-").replace(/ +$/gm, "").trimEnd()
  return {
    workspace,
    server,
    tmux,
    screen,
    press: (...keys: Array<string>) => tmux("send-keys", ...keys),
    shows: (pattern: RegExp) => expect.poll(screen, { timeout: 30_000, interval: 30 }).toMatch(pattern)
  }
}

describeWith("tmux", program("tmux"), "on a terminal", () => {
  it("run is a chat, in which Ctrl-C cancels a turn and returns to the prompt", async () => {
    const { press, shows, server } = await terminal([], ["Hello.", { text: "Well, ", fault: "stall" }, "Back."])
    await shows(/›$/)
    press("/help", "Enter")
    await shows(/\n\/exit +Leave.*\n\n›$/)
    press("Hi", "Enter")
    await shows(/› Hi\nHello.\n1 step · 10 tokens in, 5 out · .+s\n\n›$/)
    press("Ramble", "Enter")
    await shows(/\n› Ramble\nWell,$/)
    press("C-c")
    await shows(/Cancelled.\n\n›$/)
    press("one\rtwo\r")
    await shows(/Back.\n.*\n\n›$/)
    expect(server.requests[2]!.messages[0]!.text).toBe("Hi")
    expect(server.requests[2]!.messages.at(-1)!.text).toMatch(/one\ntwo$/)
    press("C-d")
    await shows(/ run --session .*\nexit 0$/)
  })

  it("a running call has a spinner and its last output, and one line is left of it", async () => {
    const command = `echo 広い${"広".repeat(90)}; echo building; until [ -e go ]; do sleep 0.05; done`
    const { shows, screen, workspace } = await terminal(["Go", "--approve", "always"], [bash(command), "Built."])
    await shows(/^[⠀-⣿] bash echo 広い.*… {2}building$/)
    execFileSync("touch", [join(workspace, "go")])
    await shows(/exit 0/)
    expect(screen()).toMatch(/^✓ bash echo 広い.*2 lines\nBuilt.\n2 steps/)
  })

  it("an edit shows its diff, and a command shows all of itself, before either is allowed", async () => {
    const edit = { calls: [{ name: "edit", input: { path: "a.txt", old_text: "two", new_text: "2" } }] }
    const sly = `echo ${"x".repeat(200)}\rsafe\x1b[2K\u200b\ntouch ran`
    const { press, shows, workspace, server } = await terminal(["Go"], [edit, bash(sly), "Done."], {
      "a.txt": "one\ntwo\n"
    })
    await shows(/\? edit needs approval\n│ --- a.txt\n│ \+\+\+ a.txt\n│ @@ .*\n│ {2}one\n│ -two\n│ \+2\n.*\nAllow\?$/)
    press("y", "Enter")
    await shows(/│ {3}echo x{200}␍safe␛\[2K<U\+200B>\n│ {3}touch ran\n.*\nAllow\?$/)
    press("n too sly", "Enter")
    await shows(/\nAllow\? n too sly\n✗ bash .*\nDone.\n.*\nexit 0$/)
    expect(readFileSync(join(workspace, "a.txt"), "utf8")).toBe("one\n2\n")
    expect(existsSync(join(workspace, "ran"))).toBe(false)
    expect(server.requests[2]!.messages.at(-1)!.text).toContain("too sly")
  })

  it("what is typed before a question does not answer it, and Ctrl-C there cancels the turn", async () => {
    let reply = () => {}
    const typed = new Promise<void>((resolve) => (reply = resolve))
    const { press, shows, server, workspace } = await terminal(["Go"], () => typed.then(() => bash("touch ran")))
    await server.request(0)
    press("y", "Enter")
    await shows(/Working\n[^]*Working|^y/m)
    reply()
    await shows(/Allow\?$/)
    press("C-c")
    await shows(/TurnCancelled[^]*exit 130$/)
    expect(existsSync(join(workspace, "ran"))).toBe(false)
  })

  it("'always' is asked once for a tool, and Ctrl-D leaves a question for later", async () => {
    const write = { calls: [{ name: "write", input: { path: "n.txt", content: "new\n" } }] }
    const { press, shows } = await terminal(["Go"], [bash("echo 1"), bash("echo 2"), write])
    await shows(/Allow\?$/)
    press("a", "Enter")
    await shows(/✓ bash echo 2 {2}2\n\? write needs approval\n│ --- \/dev\/null[^]*Allow\?$/)
    press("C-d")
    await shows(/To allow it:\n.* resume .*\nTo deny it:\n.*\nexit 4$/)
  })
})
