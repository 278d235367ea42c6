// Decoders as people write them: plain code, with `concat` for the cache. peer.py has the same code in PyTorch.
import { nn, tensor, type Device, type Tensor } from "metalbook";

export interface Size {
  readonly layers: number;
  readonly width: number;
  readonly heads: number;
  readonly keyHeads: number;
  readonly hidden: number;
  readonly vocabulary: number;
}

export type Style = "gpt2 modules" | "gpt2 by hand" | "llama modules" | "llama by hand";

export interface Recipe {
  readonly style: Style;
  readonly size: Size;
  readonly dtype: "float32" | "bfloat16";
}

/** For each layer, keys and values of [1, heads, positions, features]. */
export type Cache = [Tensor, Tensor][];

/** From ids of [1, positions] to the logits of the last. It replaces the cache's entries. */
export type Decoder = (ids: Tensor, cache: Cache) => Tensor;

const POSITIONS = 2048;
const PRIME = 1_000_003;

/** Numbers within ±0.5 that look random, and that the peer computes too. */
export function noise(shape: readonly number[], seed: number, device: Device): Tensor {
  const [size, columns] = [shape.reduce((product, length) => product * length), shape.at(-1)!];
  const upTo = (stop: number, step: number): Tensor => tensor.arange(0, stop, step, { dtype: "int64", device });
  const spread = upTo(size, columns)
    .expandDims(1)
    .add(upTo(columns, 1))
    .add(seed * 1009)
    .mul(48271);
  return spread.mod(PRIME).pow(2).mod(PRIME).astype("float32").div(PRIME).sub(0.5).reshape(shape);
}

function weightsOf(
  shapes: Record<string, readonly number[]>,
  { dtype, size }: Recipe,
  device: Device,
): Record<string, Tensor> {
  const entries = Object.keys(shapes)
    .sort()
    .map((name, seed): [string, Tensor] => {
      using plain = noise(shapes[name], seed, device);
      const scaled = plain.mul(3 / Math.sqrt(size.width));
      return [name, (/norm.*weight/.test(name) ? scaled.add(1) : scaled).astype(dtype).evaluate()];
    });
  return Object.fromEntries(entries);
}

const splitHeads = (x: Tensor, heads: number): Tensor => x.reshape([1, x.shape[1], heads, -1]).swapAxes(1, 2);
const joinHeads = (x: Tensor): Tensor => x.swapAxes(1, 2).reshape([1, x.shape[2], -1]);

function extend(entry: Cache[number], keys: Tensor, values: Tensor): Cache[number] {
  entry[0] = tensor.concat([entry[0], keys], 2);
  entry[1] = tensor.concat([entry[1], values], 2);
  return entry;
}

/** For one new position, which sees them all. */
function attendByHand(q: Tensor, k: Tensor, v: Tensor): Tensor {
  return q.matmul(k.swapAxes(2, 3)).div(Math.sqrt(q.shape[3])).softmax(-1).matmul(v);
}

class Gpt2Block extends nn.Module {
  norm1;
  qkv;
  out;
  norm2;
  up;
  down;

  constructor(readonly size: Size) {
    super();
    const { width, hidden } = size;
    this.norm1 = new nn.LayerNorm(width);
    this.qkv = new nn.Linear(width, 3 * width);
    this.out = new nn.Linear(width, width);
    this.norm2 = new nn.LayerNorm(width);
    this.up = new nn.Linear(width, hidden);
    this.down = new nn.Linear(hidden, width);
  }

  forward(x: Tensor, entry: Cache[number]): Tensor {
    const parts = this.qkv.forward(this.norm1.forward(x)).split(3, -1);
    const [q, k, v] = parts.map((part) => splitHeads(part, this.size.heads));
    x = x.add(this.out.forward(joinHeads(nn.attention(q, ...extend(entry, k, v), { causal: "end" }))));
    return x.add(this.down.forward(nn.gelu(this.up.forward(this.norm2.forward(x)))));
  }
}

class Gpt2 extends nn.Module {
  tokens;
  positions;
  blocks;
  norm;

  constructor(size: Size) {
    super();
    this.tokens = new nn.Embedding(size.vocabulary, size.width);
    this.positions = new nn.Embedding(POSITIONS, size.width);
    this.blocks = Array.from({ length: size.layers }, () => new Gpt2Block(size));
    this.norm = new nn.LayerNorm(size.width);
  }

  forward(ids: Tensor, cache: Cache): Tensor {
    const start = cache[0][0].shape[2];
    const places = tensor.arange(start, start + ids.shape[1], 1, { dtype: "int32", device: ids.device });
    let x = this.tokens.forward(ids).add(this.positions.forward(places));
    this.blocks.forEach((block, at) => (x = block.forward(x, cache[at])));
    return nn.linear(this.norm.forward(x.slice(null, -1)), this.tokens.weight);
  }
}

/** As in lesson 10: functions over a record of [inputs, outputs] weights. */
function gpt2ByHand(recipe: Recipe, device: Device): Decoder {
  const { layers, width, heads, hidden, vocabulary } = recipe.size;
  const shapes: Record<string, number[]> = { tokens: [vocabulary, width], positions: [POSITIONS, width] };
  const declare = (name: string, ...shape: number[]): unknown =>
    Object.assign(shapes, { [`${name}.weight`]: shape, [`${name}.bias`]: shape.slice(-1) });
  declare("norm", width);
  for (let at = 0; at < layers; at++) {
    const own = { norm1: [width], norm2: [width], qkv: [width, 3 * width], out: [width, width] };
    for (const [name, shape] of Object.entries({ ...own, up: [width, hidden], down: [hidden, width] }))
      declare(`${at}.${name}`, ...shape);
  }
  const w = weightsOf(shapes, recipe, device);
  const linear = (x: Tensor, name: string): Tensor => x.matmul(w[`${name}.weight`]).add(w[`${name}.bias`]);
  const norm = (x: Tensor, name: string): Tensor =>
    nn.layerNorm(x, { weight: w[`${name}.weight`], bias: w[`${name}.bias`] });
  return (ids, cache) => {
    const start = cache[0][0].shape[2];
    let x = w.tokens.gather(ids).add(w.positions.slice([start, start + ids.shape[1]]));
    for (let at = 0; at < layers; at++) {
      const parts = linear(norm(x, `${at}.norm1`), `${at}.qkv`).split(3, -1);
      const [q, k, v] = parts.map((part) => splitHeads(part, heads));
      x = x.add(linear(joinHeads(attendByHand(q, ...extend(cache[at], k, v))), `${at}.out`));
      x = x.add(linear(nn.gelu(linear(norm(x, `${at}.norm2`), `${at}.up`)), `${at}.down`));
    }
    return norm(x.slice(null, -1), "norm").matmul(w.tokens.transpose());
  };
}

/** What differs between the two Llamas. */
interface Attending {
  rotate(x: Tensor): Tensor;
  attend(q: Tensor, k: Tensor, v: Tensor): Tensor;
}

class LlamaBlock extends nn.Module {
  norm1;
  q;
  k;
  v;
  out;
  norm2;
  gate;
  up;
  down;

  constructor(readonly size: Size) {
    super();
    const { width, hidden, heads, keyHeads } = size;
    const linear = (inputs: number, outputs: number): InstanceType<typeof nn.Linear> =>
      new nn.Linear(inputs, outputs, { bias: false });
    const narrow = (width / heads) * keyHeads;
    this.norm1 = new nn.RMSNorm(width);
    this.q = linear(width, width);
    this.k = linear(width, narrow);
    this.v = linear(width, narrow);
    this.out = linear(width, width);
    this.norm2 = new nn.RMSNorm(width);
    this.gate = linear(width, hidden);
    this.up = linear(width, hidden);
    this.down = linear(hidden, width);
  }

  forward(x: Tensor, entry: Cache[number], { rotate, attend }: Attending): Tensor {
    const { heads, keyHeads } = this.size;
    let h = this.norm1.forward(x);
    const q = rotate(splitHeads(this.q.forward(h), heads));
    const k = rotate(splitHeads(this.k.forward(h), keyHeads));
    const v = splitHeads(this.v.forward(h), keyHeads);
    x = x.add(this.out.forward(joinHeads(attend(q, ...extend(entry, k, v)))));
    h = this.norm2.forward(x);
    return x.add(this.down.forward(nn.silu(this.gate.forward(h)).mul(this.up.forward(h))));
  }
}

class Llama extends nn.Module {
  tokens;
  blocks;
  norm;

  constructor(
    size: Size,
    readonly attendingAt: (start: number, count: number) => Attending,
  ) {
    super();
    this.tokens = new nn.Embedding(size.vocabulary, size.width);
    this.blocks = Array.from({ length: size.layers }, () => new LlamaBlock(size));
    this.norm = new nn.RMSNorm(size.width);
  }

  forward(ids: Tensor, cache: Cache): Tensor {
    const attending = this.attendingAt(cache[0][0].shape[2], ids.shape[1]);
    let x = this.tokens.forward(ids);
    this.blocks.forEach((block, at) => (x = block.forward(x, cache[at], attending)));
    return nn.linear(this.norm.forward(x.slice(null, -1)), this.tokens.weight);
  }
}

const attendingByNn = (offset: number): Attending => ({
  rotate: (x) => nn.rope(x, { offset }),
  attend: (q, k, v) => nn.attention(q, k, v, { causal: "end" }),
});

/** Tables of angles, slices and `concat` for RoPE, and `repeat` for the heads that share keys. */
function attendingByHand({ size, dtype }: Recipe, device: Device): (start: number, count: number) => Attending {
  const [half, repeats] = [size.width / size.heads / 2, size.heads / size.keyHeads];
  const frequencies = Array.from({ length: 2 * half }, (_, at) => 10000 ** (-(at % half) / half));
  const angles = tensor.arange(0, POSITIONS, 1, { dtype: "float32", device }).expandDims(1).mul(frequencies);
  const tables = [angles.cos(), angles.sin()].map((table) => table.astype(dtype).evaluate());
  return (start, count) => {
    const [cos, sin] = tables.map((table) => table.slice([start, start + count]));
    return {
      rotate(x) {
        const turned = tensor.concat([x.slice("...", [half]).neg(), x.slice("...", [0, half])], -1);
        return x.mul(cos).add(turned.mul(sin));
      },
      attend: (q, k, v) => attendByHand(q, k.repeat(repeats, 1), v.repeat(repeats, 1)),
    };
  };
}

export function makeDecoder(recipe: Recipe, device: Device): Decoder {
  const { style, size, dtype } = recipe;
  if (style === "gpt2 by hand") return gpt2ByHand(recipe, device);
  const model =
    style === "gpt2 modules"
      ? new Gpt2(size)
      : new Llama(size, style === "llama modules" ? attendingByNn : attendingByHand(recipe, device));
  const shapes = Object.fromEntries(Object.entries(model.state()).map(([name, { shape }]) => [name, shape]));
  model
    .to(device)
    .astype(dtype)
    .load(weightsOf(shapes, recipe, device))
    .eval();
  return (ids, cache) => model.forward(ids, cache);
}
