// What the scripted model says. A prompt names its play and size, and the last tool result in a request names the
// step, so the server keeps no conversation and every contender gets the same replies.

export const tool = { name: "record", description: "Record a note." }

export const instructions = "Record each note with the tool, then answer."

export const promptOf = (play, size, token) => `play:${play}:${size}:${token}`

const words = "the quick brown fox jumps over a lazy dog, and naps.\n".split(/(?= )/)

const prose = (count) => Array.from({ length: count }, (_, index) => words[index % words.length])

const cut = (text, size) =>
  Array.from({ length: Math.ceil(text.length / size) }, (_, index) => text.slice(index * size, (index + 1) * size))

const call = (step, note, pieceSize) => ({ step, note, pieces: cut(JSON.stringify({ step, note }), pieceSize) })

const shortNote = prose(10).join("")

const loop = (deltas) => (steps, step) => ({
  text: prose(deltas),
  call: step < steps ? call(step, shortNote, 16) : undefined
})

/** Each play gives the reply for a step, counted from 1: its text deltas, and a call unless it is the answer. */
export const plays = {
  loop: loop(5),
  deltas: (count) => ({ text: prose(count) }),
  arguments: (bytes, step) =>
    step === 1 ? { text: [], call: call(1, "".padEnd(bytes, shortNote), 50) } : { text: prose(5) },
  // The wait before each reply keeps all the runs in flight together.
  crowd: (steps, step) => ({ ...loop(10)(steps, step), waitMillis: 50 }),
  paced: (steps, step) => ({ ...loop(10)(steps, step), paceMillis: 100 })
}

/** What the tool gives back. The server finds the step in it. */
export const resultOf = (step) => `recorded#${step}#`

/** All the text that a run must stream, and the calls that it must make. */
export const expected = (play, size) => {
  const whole = { text: "", calls: 0, noteLength: 0 }
  for (let step = 1; ; step++) {
    const { text, call } = plays[play](size, step)
    whole.text += text.join("")
    if (call === undefined) return whole
    whole.calls++
    whole.noteLength += call.note.length
  }
}
