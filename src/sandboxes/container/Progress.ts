// Apart from the engine's code, so that users' compilers never need dockerode's types.

/** One report from the engine while it pulls an image. `current` and `total` count a layer's bytes. */
export interface PullProgress {
  readonly image: string
  readonly status: string
  readonly layer?: string | undefined
  readonly current?: number | undefined
  readonly total?: number | undefined
}
