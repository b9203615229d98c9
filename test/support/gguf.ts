import { writeFileSync } from "node:fs"

export interface TinyCall {
  name: string
  input: object
}

/** What the tiny model says, in all up to about 700 characters. */
export interface Lines {
  /** When it is offered no tools. JSON here is typed output. The default is "Hello from a tiny model." */
  text?: string
  /** When it is offered tools and has seen no result. The default is `text`. */
  call?: TinyCall
  /** When it has seen a result: text, or a call such as `final_answer`. The default is `text`. */
  answer?: string | TinyCall
}

/** ChatML with Hermes-style calls, from which llama.cpp works out its parser and grammar. */
const template = `{%- if tools %}{{ '<|im_start|>system\\n<tools>\\n' }}
{%- for tool in tools %}{{ tool | tojson }}{{ '\\n' }}{%- endfor %}{{ '</tools><|im_end|>\\n' }}{%- endif %}
{%- for message in messages %}
{%- if message.role == 'tool' %}{{ '<|im_start|>user\\n<tool_response>\\n' + message.content + '\\n</tool_response>' }}
{%- else %}{{ '<|im_start|>' + message.role + '\\n' + (message.content or '') }}
{%- for call in message.tool_calls or [] %}
{{- '<tool_call>\\n{"name": "' + call.function.name + '", "arguments": ' }}{{ call.function.arguments | tojson }}
{{- '}\\n</tool_call>' }}
{%- endfor %}{%- endif %}{{ '<|im_end|>\\n' }}
{%- endfor %}
{%- if add_generation_prompt %}{{ '<|im_start|>assistant\\n' }}{%- endif %}`

const spell = (line: string | TinyCall) =>
  typeof line === "string"
    ? line
    : `<tool_call>\n{"name": "${line.name}", "arguments": ${JSON.stringify(line.input)}}\n</tool_call>`

const width = 128
const [NORMAL, UNKNOWN, CONTROL, BYTE] = [1, 2, 3, 6]
/** The first dimensions. Each later one stands for one piece of a line. */
const [OTHER, NEWLINE, TOOLS, RESULT, SAW_TOOLS, SAW_RESULT] = [0, 1, 2, 3, 4, 5]

interface Token {
  text: string
  type: number
  dimension: number
  /** Its logit by default, and what it gains for each dimension that is set. */
  logit: number
  gains: Record<number, number>
}

/** Where a grammar forbids its lines, the model closes whatever is open, so that any schema ends. */
const closing = (character: string) =>
  ({ '"': 40, "}": 35, "]": 30, ",": 28, "1": 25 })[character] ?? (/[!-~]/.test(character) ? 10 : -20)

const vocabulary = ({ text = "Hello from a tiny model.", call, answer }: Lines) => {
  const tokens: Array<Token> = []
  const add = (text: string, type: number, dimension = OTHER, logit = -100) =>
    tokens[tokens.push({ text, type, dimension, logit, gains: {} }) - 1]!
  add("<unk>", UNKNOWN)
  add("<s>", CONTROL)
  const end = add("<|im_end|>", CONTROL, OTHER, 60)
  for (let byte = 0; byte < 256; byte++) {
    const name = `<0x${byte.toString(16).toUpperCase().padStart(2, "0")}>`
    add(name, BYTE, byte === 10 ? NEWLINE : OTHER, closing(String.fromCharCode(byte)))
  }
  add("<|im_start|>", CONTROL)
  add("<tools>", CONTROL, TOOLS)
  add("<tool_response>", CONTROL, RESULT)

  let dimensions = SAW_RESULT + 1
  const starts = new Map<string, Token>()
  /** Adds a line as a chain of tokens, each of which calls for the next, and gives the first. */
  const chain = (line: string) => {
    let previous: Token | undefined
    const rest = starts.has(line) ? [] : [...line.replaceAll(" ", "▁")]
    const taken = (piece: string) => tokens.some((token) => token.text === piece)
    while (rest.length > 0) {
      let piece = rest.splice(0, 6).join("")
      while (rest.length > 0 && (taken(piece) || rest.length < 3 || taken(rest.join("")))) piece += rest.shift()
      if (taken(piece) || dimensions === width) throw new Error(`The tiny model cannot learn ${line}`)
      const token = add(piece, NORMAL, dimensions++, previous ? -100 : -1e9)
      if (previous) token.gains[previous.dimension] = 200
      else starts.set(line, token)
      previous = token
    }
    if (previous) end.gains[previous.dimension] = 40
    return starts.get(line)!
  }
  // A line starts only after the prompt's last newline. What attention saw, thinned by the prompt's length, picks it.
  chain(text).gains[NEWLINE] = 1e9 + 256
  Object.assign(chain(spell(call ?? text)).gains, { [NEWLINE]: 1e9 + 256, [SAW_TOOLS]: 1e8 })
  Object.assign(chain(spell(answer ?? text)).gains, { [NEWLINE]: 1e9 + 256, [SAW_RESULT]: 4e8 })
  return tokens
}

const u32 = (value: number) => Buffer.from(Uint32Array.of(value).buffer)
const u64 = (value: number) => Buffer.from(BigUint64Array.of(BigInt(value)).buffer)
const f32 = (value: number) => Buffer.from(Float32Array.of(value).buffer)
const string = (value: string) => Buffer.concat([u64(Buffer.byteLength(value)), Buffer.from(value)])
const aligned = (bytes: Buffer) => Buffer.concat([bytes, Buffer.alloc(-bytes.length & 31)])

/** A metadata value, led by GGUF's code for its type. */
const value = {
  u32: (number: number) => [u32(4), u32(number)],
  f32: (number: number) => [u32(6), f32(number)],
  no: [u32(7), Buffer.of(0)],
  string: (text: string) => [u32(8), string(text)],
  array: (type: number, items: Array<Buffer>) => [u32(9), u32(type), u64(items.length), ...items]
}

const matrix = (rows: number, columns: number, at: (row: number, column: number) => number = () => 0) => ({
  shape: rows === 1 ? [columns] : [columns, rows],
  data: Buffer.from(
    Float32Array.from({ length: rows * columns }, (_, i) => at(Math.floor(i / columns), i % columns)).buffer
  )
})

/**
 * Writes a one-layer llama of about 600 KB whose weights are set by rule and not trained: it says its lines through a
 * real forward pass. That proves a wire, and nothing about a model's sense.
 */
export const writeTinyModel = (path: string, lines: Lines = {}) => {
  const tokens = vocabulary(lines)
  // Undoes the scale that RMS normalisation gives a one-hot vector.
  const norm = matrix(1, width, () => width ** -0.5)
  const tensors = {
    token_embd: matrix(tokens.length, width, (row, column) => Number(tokens[row]!.dimension === column)),
    "blk.0.attn_norm": norm,
    // With no queries or keys, attention is a plain mean over the prompt.
    "blk.0.attn_q": matrix(width, width),
    "blk.0.attn_k": matrix(width, width),
    "blk.0.attn_v": matrix(width, width, (row, column) => Number(row === column && [TOOLS, RESULT].includes(row))),
    "blk.0.attn_output": matrix(width, width, (row, column) => Number(row === column + SAW_TOOLS - TOOLS) * 1e-4),
    "blk.0.ffn_norm": norm,
    "blk.0.ffn_gate": matrix(32, width),
    "blk.0.ffn_up": matrix(32, width),
    "blk.0.ffn_down": matrix(width, 32),
    output_norm: norm,
    output: matrix(tokens.length, width, (row, column) => {
      const { logit, gains } = tokens[row]!
      return column === SAW_TOOLS || column === SAW_RESULT ? (gains[column] ?? 0) * 1e4 : logit + (gains[column] ?? 0)
    })
  }
  const metadata = {
    "general.architecture": value.string("llama"),
    "general.name": value.string("tiny"),
    "llama.context_length": value.u32(32_768),
    "llama.embedding_length": value.u32(width),
    "llama.block_count": value.u32(1),
    "llama.feed_forward_length": value.u32(32),
    "llama.attention.head_count": value.u32(2),
    "llama.attention.head_count_kv": value.u32(2),
    "llama.attention.layer_norm_rms_epsilon": value.f32(1e-9),
    "tokenizer.ggml.model": value.string("llama"),
    "tokenizer.ggml.tokens": value.array(
      8,
      tokens.map(({ text }) => string(text))
    ),
    "tokenizer.ggml.scores": value.array(
      6,
      tokens.map(() => f32(0))
    ),
    "tokenizer.ggml.token_type": value.array(
      5,
      tokens.map(({ type }) => u32(type))
    ),
    "tokenizer.ggml.unknown_token_id": value.u32(0),
    "tokenizer.ggml.bos_token_id": value.u32(1),
    "tokenizer.ggml.eos_token_id": value.u32(2),
    "tokenizer.ggml.add_space_prefix": value.no,
    "tokenizer.chat_template": value.string(template)
  }
  let offset = 0
  const header = Buffer.concat([
    Buffer.from("GGUF"),
    u32(3),
    u64(Object.keys(tensors).length),
    u64(Object.keys(metadata).length),
    ...Object.entries(metadata).flatMap(([key, bytes]) => [string(key), ...bytes]),
    ...Object.entries(tensors).flatMap(([name, { shape, data }]) => {
      offset += data.length
      return [string(`${name}.weight`), u32(shape.length), ...shape.map(u64), u32(0), u64(offset - data.length)]
    })
  ])
  writeFileSync(path, Buffer.concat([aligned(header), ...Object.values(tensors).map(({ data }) => data)]))
  return path
}
