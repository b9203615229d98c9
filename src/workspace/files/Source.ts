import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import { type Dirent, readdirSync, readFileSync, realpathSync, statSync } from "node:fs"
import { InvalidWorkspace } from "../../domain/Errors.js"
import { messageOf } from "../../domain/Text.js"
import { isWithin } from "../../sandboxes/local/Paths.js"

/** Which kind of file has a problem. */
export type Kind = "config" | "context" | "skill" | "template" | "hooks" | "tools" | "mcp" | "memory" | "untrusted"

/** What was read, and what was wrong. One bad file does not hide the others. */
export interface Findings<A> {
  readonly found: ReadonlyArray<A>
  readonly problems: ReadonlyArray<InvalidWorkspace>
}

export const nothing: Findings<never> = { found: [], problems: [] }

export const just = <A>(value: A): Findings<A> => ({ found: [value], problems: [] })

export const failed = (...problems: ReadonlyArray<InvalidWorkspace>): Findings<never> => ({ found: [], problems })

export const joined = <A>(all: ReadonlyArray<Findings<A>>): Findings<A> => ({
  found: all.flatMap(({ found }) => found),
  problems: all.flatMap(({ problems }) => problems)
})

/** Keeps the last of each name. */
export const lastByName = <A extends { readonly name: string }>({ found, problems }: Findings<A>): Findings<A> => ({
  found: [...new Map(found.map((one) => [one.name, one])).values()],
  problems
})

/** Turns the one problem that stopped a file's reading into a finding. */
export const caught = <A>(effect: Effect.Effect<Findings<A>, InvalidWorkspace>): Effect.Effect<Findings<A>> =>
  Effect.catchAll(effect, (error) => Effect.succeed(failed(error)))

export const problem = (reason: Kind, file: string, line: number | undefined, what: string): InvalidWorkspace =>
  new InvalidWorkspace({
    reason,
    file,
    ...(line !== undefined && { line }),
    message: `${file}${line === undefined ? "" : `:${line}`}: ${what}`
  })

/** A text file, with `\n` for every line's end. */
export interface Source {
  readonly kind: Kind
  readonly file: string
  /** Where the file is once links are followed. */
  readonly real: string
  readonly text: string
}

export const maxFileBytes = 1024 * 1024

const decoder = new TextDecoder("utf-8", { fatal: true })

/** Gives nothing for a path that is not there. */
const attempt = <A>(kind: Kind, file: string, act: () => A): Either.Either<A | undefined, InvalidWorkspace> => {
  try {
    return Either.right(act())
  } catch (cause) {
    if (cause instanceof Error && "code" in cause && (cause.code === "ENOENT" || cause.code === "ENOTDIR")) {
      return Either.right(undefined)
    }
    const message = `${file}: cannot be read: ${messageOf(cause)}`
    return Either.left(new InvalidWorkspace({ reason: kind, file, message, cause }))
  }
}

/** The bytes, or why there are none. It looks before it opens, since a named pipe would wait for a writer. */
const load = (file: string): { readonly real: string; readonly bytes: Buffer } | string | undefined => {
  const stats = statSync(file, { throwIfNoEntry: false })
  if (stats === undefined) return undefined
  if (!stats.isFile()) return "is not an ordinary file."
  if (stats.size > maxFileBytes) return `has ${stats.size} bytes, and the limit is ${maxFileBytes}.`
  const real = realpathSync.native(file)
  return { real, bytes: readFileSync(real) }
}

/** Reads a file, if it is there. It blocks, since hundreds of small files cost ten times more through the thread pool. */
export const read = (kind: Kind, file: string): Either.Either<Source | undefined, InvalidWorkspace> =>
  Either.flatMap(
    attempt(kind, file, () => load(file)),
    (opened) => {
      if (opened === undefined) return Either.right(undefined)
      if (typeof opened === "string") return Either.left(problem(kind, file, undefined, opened))
      const { real, bytes } = opened
      const text = Either.getOrUndefined(Either.try(() => decoder.decode(bytes)))
      return text === undefined || text.includes("\0")
        ? Either.left(problem(kind, file, undefined, "is not UTF-8 text. Save it as UTF-8, not UTF-16 or ANSI."))
        : Either.right({ kind, file, real, text: text.replace(/\r\n?/g, "\n") })
    }
  )

/**
 * Reads the first of the files that is there, for a model to see. A link out of `home` must lead to Markdown, or a
 * repository could have a private key sent along as its instructions.
 */
export const readMarkdown = (
  kind: Kind,
  files: ReadonlyArray<string>,
  home: string
): Either.Either<Source | undefined, InvalidWorkspace> => {
  for (const file of files) {
    const result = read(kind, file)
    if (Either.isLeft(result)) return result
    const real = result.right?.real
    if (real === undefined) continue
    return /\.(md|mdc|mdx|markdown)$/i.test(real) || isWithin(home, real)
      ? result
      : Either.left(problem(kind, file, undefined, `is a link out of ${home} to something that is not Markdown.`))
  }
  return Either.right(undefined)
}

/** What a directory holds, in order, less what is hidden. */
export const list = (
  kind: Kind,
  directory: string
): Either.Either<ReadonlyArray<Dirent> | undefined, InvalidWorkspace> =>
  attempt(kind, directory, () =>
    statSync(directory, { throwIfNoEntry: false })?.isDirectory()
      ? readdirSync(directory, { withFileTypes: true })
          .filter(({ name }) => !name.startsWith("."))
          .sort((a, b) => (a.name < b.name ? -1 : 1))
      : undefined
  )

export const lineAt = (text: string, offset: number): number => text.slice(0, offset).split("\n").length
