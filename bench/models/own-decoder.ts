// A decoder that a user writes, beside the same code in eager PyTorch. METALBOOK_ROWS is a pattern that picks rows.
import { setTimeout } from "node:timers/promises";
import { metal, sampling, tensor, type Device, type Tensor } from "metalbook";
import { LineProcess, median, threads } from "../support/line-process.js";
import { makeDecoder, noise, type Cache, type Decoder, type Recipe, type Size } from "./own-decoder/decoders.js";

/** GPT-2's and SmolLM2-135M's shapes, and those of models that train in minutes. */
const SIZES: Record<string, Record<string, Size>> = {
  gpt2: {
    "1M": { layers: 4, width: 128, heads: 4, keyHeads: 4, hidden: 512, vocabulary: 1024 },
    "5M": { layers: 6, width: 256, heads: 4, keyHeads: 4, hidden: 1024, vocabulary: 1024 },
    "124M": { layers: 12, width: 768, heads: 12, keyHeads: 12, hidden: 3072, vocabulary: 50257 },
  },
  llama: {
    "1M": { layers: 4, width: 128, heads: 4, keyHeads: 2, hidden: 352, vocabulary: 1024 },
    "5M": { layers: 6, width: 256, heads: 8, keyHeads: 4, hidden: 704, vocabulary: 1024 },
    "135M": { layers: 30, width: 576, heads: 9, keyHeads: 3, hidden: 1536, vocabulary: 49152 },
  },
};
const STYLES = ["gpt2 modules", "gpt2 by hand", "llama modules", "llama by hand"] as const;
/** The cache's mean length, and whether each token is read before the next step is queued. */
const ROWS = [
  { context: 100, reads: true },
  { context: 100, reads: false },
  { context: 1000, reads: true },
];
/** Both sides take these tokens, and their last logits are compared. */
const TOKENS = [5, 700, 31, 2];
const TOLERANCES = { float32: 1e-3, bfloat16: 0.1 };
const STEPS = 32;
const ROUNDS = 3;
/** V8 takes some hundreds of steps to optimise the calls, after which a row needs few. */
const WARM_UP_MS = { first: 2000, later: 200 };
/** Each side's threads spin for a while after their work, and must not take a core from the other's. */
const SETTLE_MS = 15;

let isWarm = false;

const idsOf = (token: number, device: Device): Tensor => tensor([[token]], { dtype: "int32", device });
const copyOf = (cache: Cache): Cache => cache.map(([keys, values]) => [keys, values]);

/** The milliseconds of a step. Nothing is compiled or disposed. */
function time(decode: Decoder, cache: Cache, reads: boolean): number {
  let ids = idsOf(1, cache[0][0].device);
  ids.item();
  const start = performance.now();
  for (let step = 0; step < STEPS; step++) {
    ids = sampling.sample(decode(ids, cache), { topK: 40, temperature: 0.8 }).reshape([1, 1]);
    if (reads) ids.item();
  }
  ids.item();
  return (performance.now() - start) / STEPS;
}

/** Checks the logits against the peer's, and gives the cache that both sides start from. */
async function compare(
  peer: LineProcess,
  decode: Decoder,
  recipe: Recipe,
  context: number,
  device: Device,
): Promise<Cache> {
  const { size, dtype } = recipe;
  const shape = [1, size.keyHeads, context, size.width / size.heads];
  const part = (seed: number): Tensor => noise(shape, seed, device).astype(dtype).evaluate();
  const first = Array.from({ length: size.layers }, (_, at): Cache[number] => [part(2 * at), part(2 * at + 1)]);
  const cache = copyOf(first);
  const ours = TOKENS.map((token) => decode(idsOf(token, device), cache))
    .at(-1)!
    .astype("float32");
  const theirs = tensor(await peer.answer<number[]>({ context, tokens: TOKENS }), { device });
  const error = ours.sub(theirs).norm().div(theirs.norm()).item();
  if (!(error < TOLERANCES[dtype])) throw new Error(`The logits differ from PyTorch's by ${error} of their norm.`);
  return first;
}

/** The median milliseconds of a step: ours, then PyTorch's. The cache goes on growing, so each timed length is new. */
async function measure(peer: LineProcess, decode: Decoder, first: Cache, reads: boolean): Promise<number[]> {
  const warmed = peer.answer<number>({ steps: STEPS, reads });
  const end = performance.now() + (isWarm ? WARM_UP_MS.later : WARM_UP_MS.first);
  isWarm = true;
  let cache: Cache;
  do time(decode, (cache = copyOf(first)), reads);
  while (performance.now() < end);
  await warmed;
  const samples: number[][] = [[], []];
  for (let round = 0; round < ROUNDS; round++) {
    await setTimeout(SETTLE_MS);
    samples[0].push(time(decode, cache, reads));
    await setTimeout(SETTLE_MS);
    samples[1].push(await peer.answer<number>({ steps: STEPS, reads }));
  }
  return samples.map(median);
}

/** Of the weights and the cache, which a step has to read. */
function bytesOf({ style, size, dtype }: Recipe, context: number): number {
  const { layers, width, heads, keyHeads, hidden, vocabulary } = size;
  const narrow = (width / heads) * keyHeads;
  const layer =
    2 * width * (width + narrow) + (style.startsWith("llama") ? 3 : 2) * width * hidden + 2 * context * narrow;
  return (layers * layer + vocabulary * width) * (dtype === "float32" ? 4 : 2);
}

const gigabytesPerSecond = (bytes: number, ms: number): string => (bytes / ms / 1e6).toFixed(0);

/** Of a sum of more than any cache holds. */
function readBandwidth(device: Device): string {
  using matrix = tensor.ones([65536, 2048], { device }).evaluate();
  const times = Array.from({ length: 5 }, () => {
    const start = performance.now();
    matrix.sum().item();
    return performance.now() - start;
  });
  return gigabytesPerSecond(matrix.size * 4, Math.min(...times));
}

function printRow(name: string, ...cells: string[]): void {
  console.log(name.padEnd(56) + cells.map((cell) => cell.padStart(15)).join(""));
}

async function runRecipe(peer: LineProcess, name: string, recipe: Recipe, device: Device): Promise<void> {
  const wanted = new RegExp(process.env.METALBOOK_ROWS ?? "");
  const titleOf = ({ context, reads }: (typeof ROWS)[number]): string =>
    `${name}, ${context} ${reads ? "read" : "queued"}`;
  const rows = ROWS.filter((row) => wanted.test(titleOf(row)));
  if (rows.length === 0) return;
  const made = peer.answer(recipe);
  const decode = makeDecoder(recipe, device);
  await made;
  for (const row of rows) {
    const first = await compare(peer, decode, recipe, row.context - STEPS * (1 + ROUNDS / 2), device);
    const [ours, theirs] = await measure(peer, decode, first, row.reads);
    printRow(
      titleOf(row),
      ours.toPrecision(3),
      theirs.toPrecision(3),
      (theirs / ours).toFixed(2),
      gigabytesPerSecond(bytesOf(recipe, row.context), ours),
    );
  }
}

export async function run(): Promise<void> {
  for (const device of process.env.METALBOOK_DEVICE ? [metal.device] : metal.devices()) {
    const peer = LineProcess.python("models/own-decoder/peer.py", [device.backend, threads]);
    try {
      const version = await peer.answer<string | null>();
      console.log(`\n${device.name}: ${version ? `beside PyTorch ${version}` : "this PyTorch cannot use it"}`);
      if (!version) continue;
      console.log(`Its memory reads at ${readBandwidth(device)} GB/s.`);
      printRow("Your own decoder, a step", "Metalbook, ms", "PyTorch, ms", "times as fast", "our GB/s");
      for (const style of STYLES) {
        isWarm = false;
        for (const [label, size] of Object.entries(SIZES[style.split(" ")[0]])) {
          for (const dtype of ["float32", "bfloat16"] as const)
            await runRecipe(peer, `${style}, ${label}, ${dtype}`, { style, size, dtype }, device);
        }
      }
    } finally {
      peer.close();
    }
  }
}
