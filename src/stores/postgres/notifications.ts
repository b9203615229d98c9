import type * as PgClient from "@effect/sql-pg/PgClient"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import type * as Redacted from "effect/Redacted"
import * as Stream from "effect/Stream"
import { Socket } from "node:net"
import type { Hear } from "../sql/Driver.js"

/** The one PostgreSQL channel that all of ours travel on, as payloads. */
export const pgChannel = "surefoot"

/**
 * Passes on notifications until it is interrupted, and connects again whenever it must. `PgClient.listen` stays silent
 * when its connection drops, so it gets a client of its own, whose sockets can be watched.
 */
export const relay = (Pg: typeof PgClient, url: Redacted.Redacted, tell: Hear): Effect.Effect<never> =>
  Effect.gen(function* () {
    const dropped = yield* Effect.makeLatch()
    const sockets: Array<Socket> = []
    let listening = false
    const stream = () => {
      const socket = new Socket().setKeepAlive(true, 10_000).unref()
      if (listening) socket.once("close", () => dropped.unsafeOpen())
      sockets.push(socket)
      return socket
    }
    const context = yield* Layer.build(Pg.layer({ url, stream, idleTimeout: 1, applicationName: "surefoot listener" }))
    listening = true
    yield* Context.get(context, Pg.PgClient)
      .listen(pgChannel)
      .pipe(
        Stream.runForEach((channel) => Effect.sync(() => tell(channel))),
        Effect.ignore,
        Effect.ensuring(dropped.open),
        Effect.forkScoped
      )
    // Saying goodbye on a connection that has silently died would never end.
    yield* Effect.addFinalizer(() => Effect.sync(() => sockets.forEach((socket) => socket.destroy())))
    // Looks once for what was written before LISTEN took effect.
    yield* Effect.forkScoped(Effect.delay(Effect.sync(tell), 200))
    yield* dropped.await
  }).pipe(
    Effect.scoped,
    Effect.exit,
    Effect.zipRight(
      Effect.async<void>((resume) => {
        const timer = setTimeout(() => resume(Effect.void), 500).unref()
        return Effect.sync(() => clearTimeout(timer))
      })
    ),
    Effect.forever
  )
