#!/usr/bin/env node

// The bundle starts several times faster, but it has its own copy of Effect and of Surefoot. An agent's module and the
// PostgreSQL driver import the installed ones, so they get the plain build.
const needsInstalled = /^--agent(=|$)|^(--store=)?\s*postgres(ql)?:/i
const words = [...process.argv.slice(2), process.env.SUREFOOT_STORE ?? ""]
const entry = words.some((word) => needsInstalled.test(word)) ? "./main.js" : "./bundle/main.js"

// A Ctrl-C during loading is passed on, so that the command still ends as it promises to.
let interrupted = false
const remember = () => (interrupted = true)
process.on("SIGINT", remember)
await import(entry)
process.off("SIGINT", remember)
if (interrupted) process.emit("SIGINT")

export {}
