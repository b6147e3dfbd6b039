// Prints what msgpack5 makes of random values, drawn from $KEEPGAIN_SEED: the bytes, the
// decoded value, and what a stream has left after a whole, a split and a cut-off message.
const util = require('util')
const BufferList = require('bl')
const msgpack5 = require('../')

let state = Number(process.env.KEEPGAIN_SEED || 1) % 2147483646 + 1
const random = () => (state = state * 48271 % 2147483647) / 2147483647
const below = n => Math.floor(random() * n)
const pick = items => items[below(items.length)]
const some = (n, make) => Array.from({ length: n }, make)
const show = value => util.inspect(value, { depth: null, maxArrayLength: null, breakLength: Infinity })

function text () {
  const letters = pick(['abcxyz_09', 'abcxyz_09', 'aé\x7f\x80', 'a€\ud83d\ude00\0'])
  return some(pick([0, 1, 3, 5, 8, 15, 31, 32, 33, 255, 256]), () => pick(letters)).join('')
}

function draw (depth) {
  const size = depth === 0 ? pick([0, 1, 2, 15, 16]) : below(4)
  const inner = () => draw(depth + 1)
  const key = () => pick(['__proto__', '7', text(), text(), text(), text(), text(), text()])
  const leaves = [
    text,
    () => pick([null, true, false, NaN, -0, 0.5, Infinity, random()]),
    () => pick([1, -1]) * (2 ** below(55) + below(3) - 1),
    () => Buffer.from(text()),
    () => Uint8Array.from(Buffer.from(text())),
    () => new Date(below(2 ** 42))
  ]
  const containers = [
    () => some(size, inner),
    () => Object.fromEntries(some(size, () => [key(), random() < 0.1 ? undefined : inner()])),
    () => new Map(some(size + 1, (_, i) => [i, inner()]))
  ]
  return pick(depth < 3 && random() < 0.6 ? containers : leaves)()
}

function attempt (action) {
  try {
    return show(action())
  } catch (error) {
    return `${error.name}: ${error.message}`
  }
}

for (let i = 0; i < 300; i++) {
  const options = pick([undefined, { sortKeys: true }, { preferMap: true }, { compatibilityMode: true }, { protoAction: 'remove' }])
  const { encode, decode } = msgpack5(options)
  const bytes = encode(draw(0))
  const cut = below(bytes.length)
  console.log(i, Buffer.isBuffer(bytes), bytes.toString('hex'))
  console.log(attempt(() => decode(Buffer.from(bytes))))
  for (const parts of [[bytes, bytes], [bytes.slice(0, cut), bytes.slice(cut)], [bytes.slice(0, cut)]]) {
    const list = new BufferList(parts.map(part => Buffer.from(part)))
    console.log(attempt(() => decode(list)), list.length)
  }
}
