import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import { InvalidConfig, type SandboxUnavailable } from "../domain/Errors.js"
import { Sandbox, type SandboxService } from "../services/Sandbox.js"
import * as Screen from "./terminal/Screen.js"
import { plain } from "./terminal/text.js"

export const kinds = ["auto", "bubblewrap", "container", "host"] as const

type Kind = (typeof kinds)[number]
type Make = (directory: string) => Effect.Effect<SandboxService, InvalidConfig | SandboxUnavailable>

const host: Make = (directory) =>
  Effect.flatMap(
    Effect.promise(() => import("../sandboxes/Host.js")),
    (HostSandbox) => HostSandbox.make({ directory })
  )

const engineOptions = () => {
  let told = false
  const onPull = () =>
    Effect.sync(() => {
      if (!told) Screen.note(Screen.paint("dim", "Pulling the container's image, which happens once."))
      told = true
    })
  return { onPull }
}

const unconfined = ({ message, remedy }: SandboxUnavailable): void => {
  Screen.note(Screen.paint("yellow", "! Commands run unconfined, with all your rights: nothing here can isolate them."))
  Screen.note(Screen.paint("dim", plain(`${message} ${remedy} --sandbox host accepts this without the warning.`)))
}

const makers: Record<Kind, Make> = {
  host,
  bubblewrap: (directory) =>
    Effect.flatMap(
      Effect.promise(() => import("../sandboxes/Bubblewrap.js")),
      (Bubblewrap) => Effect.zipLeft(Bubblewrap.make({ directory }), Bubblewrap.check)
    ),
  container: (directory) =>
    Effect.flatMap(
      Effect.promise(() => import("../sandboxes/Container.js")),
      (Container) => Effect.zipRight(Container.check(), Container.make({ directory, ...engineOptions() }))
    ),
  auto: (directory) =>
    Effect.promise(() => import("../sandboxes/Auto.js")).pipe(
      Effect.flatMap((Auto) => Auto.choose({ directory, container: engineOptions() })),
      Effect.map(({ sandbox }) => sandbox),
      Effect.catchTag("SandboxUnavailable", (why) => Effect.tap(host(directory), () => unconfined(why)))
    )
}

/** The sandbox that `--sandbox` names. One that cannot work here is refused before anything is sent. */
export const layer = (kind: Kind, directory: string): Layer.Layer<Sandbox, InvalidConfig> =>
  Layer.effect(
    Sandbox,
    Effect.catchTag(makers[kind](directory), "SandboxUnavailable", (cause) => {
      const { message, remedy } = cause
      return new InvalidConfig({ reason: "not-installed", field: "--sandbox", message, remedy, cause })
    })
  )
