// Runs COUNT workflows of STEPS steps on the store at PLACE, and prints their CPU and time. MODE is `dbos`, or the
// `sideEffect` of Surefoot's steps. Each step adds one to a number, and both have ten connections.
const [mode, place, count, steps] = process.argv.slice(2).map((word, at) => (at < 2 ? word : Number(word)))

const dbos = async () => {
  const { DBOS } = await import("@dbos-inc/dbos-sdk")
  const workflow = DBOS.registerWorkflow(
    async (n, length) => {
      for (let step = 0; step < length; step++) n = await DBOS.runStep(async () => n + 1, { name: "add" })
      return n
    },
    { name: "count" }
  )
  DBOS.setConfig({
    name: "bench",
    systemDatabaseUrl: place,
    systemDatabasePoolSize: 10,
    logLevel: "error",
    runAdminServer: false
  })
  await DBOS.launch()
  return { run: workflow, close: () => DBOS.shutdown() }
}

const surefoot = async () => {
  const { Effect, Layer, ManagedRuntime, Schema } = await import("effect")
  const { Hooks, Sandbox, Workflow } = await import("../../../dist/index.js")
  const Location = await import("../../../dist/stores/Location.js")
  const options = { success: Schema.Number, sideEffect: mode }
  const workflow = Workflow.make({
    name: "count",
    input: Schema.Tuple(Schema.Number, Schema.Number),
    output: Schema.Number,
    run: ([n, length], flow) =>
      Effect.gen(function* () {
        for (let step = 0; step < length; step++) n = yield* flow.step("add", options, Effect.succeed(n + 1))
        return n
      })
  })
  const runtime = ManagedRuntime.make(Layer.mergeAll(Location.layer(place), Sandbox.none, Hooks.none))
  return {
    run: async (...input) => (await runtime.runPromise(Workflow.run(workflow, input))).output,
    close: () => runtime.dispose()
  }
}

const { run, close } = await (mode === "dbos" ? dbos() : surefoot())

const runAll = (count, length) =>
  Promise.all(
    Array.from({ length: 50 }, async () => {
      while (count > 0) {
        const n = count--
        if ((await run(n, length)) !== n + length) throw new Error("A workflow gave a wrong result.")
      }
    })
  )

// It warms the compiler, or a short workflow would seem dearer than it is.
if (count > 0) await runAll(count > 1 ? 50 : 200, 10)
else await run(0, 1)
const [began, before] = [performance.now(), process.cpuUsage()]
await runAll(count, steps)
const { user, system } = process.cpuUsage(before)
const measured = { cpu: Math.round((user + system) / 1000), time: Math.round(performance.now() - began) }
await close()
console.log(JSON.stringify(measured))
