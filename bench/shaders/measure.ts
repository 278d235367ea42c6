// Times a kernel of kernels.metal in turns with a peer in peer.py. METALBOOK_PYTHON names a Python that has the peers.
import { spawn } from "node:child_process";
import { readFileSync } from "node:fs";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";
import type { Device, Kernel } from "metalbook";

export type PeerName = "PoCL" | "CUDA C++" | "NumPy" | "PyTorch";

/** A kernel's parameters are `out`, then `inputs` buffers named `a` and `b`, then perhaps `n`. */
export interface Case {
  readonly name: string;
  readonly inputs: number;
  readonly inputLength: number;
  readonly outputLength: number;
  readonly n?: number;
  /** The input and the output are textures of the grid's size. */
  readonly format?: "rgba8Unorm" | "rgba32Float";
  readonly threads: readonly number[];
  readonly threadgroup: readonly number[];
}

export interface Comparison {
  readonly "Metalbook, ms": number;
  readonly "peer, ms": number;
  readonly ratio: number;
}

const ROUNDS = 9;
const BATCH_MS = 30;

const beside = (file: string): string => fileURLToPath(new URL(`../../../bench/shaders/${file}`, import.meta.url));
export const median = (samples: number[]): number => samples.toSorted((a, b) => a - b)[samples.length >> 1];
export const rounded = (value: number): number => Number(value.toPrecision(3));

function noise(length: number): Float32Array {
  const values = new Float32Array(length);
  for (let i = 0; i < length; i++) values[i] = ((Math.imul(Math.imul(i, i), 0x9e3779b1) + i) >>> 8) / 2 ** 24;
  return values;
}

interface Arguments {
  readonly args: Parameters<Kernel["dispatch"]>[0];
  read(): Iterable<number>;
}

function buffersFor(device: Device, task: Case): Arguments {
  const [data, out] = [noise(task.inputLength), device.buffer(4 * task.outputLength)];
  const inputs = ["a", "b"].slice(0, task.inputs).map((name) => [name, device.buffer(data)]);
  return {
    args: { out, ...Object.fromEntries(inputs), ...(task.n === undefined ? {} : { n: task.n }) },
    read: () => (task.name === "histogram" ? out.read(Uint32Array) : out.read(Float32Array)),
  };
}

function texturesFor(device: Device, { inputLength, format, threads: [width, height] }: Case): Arguments {
  const [out, a] = [0, 1].map(() => device.texture({ width, height, format }));
  a.write(format === "rgba8Unorm" ? Uint8Array.from(noise(inputLength), (value) => value * 256) : noise(inputLength));
  return { args: { out, a }, read: () => out.read() as Iterable<number> };
}

type Ask = (request: Case | number) => Promise<number>;

async function compareOne(device: Device, ask: Ask, task: Case): Promise<Comparison> {
  const kernel = device.compile(readFileSync(beside("kernels.metal"), "utf8")).kernel(task.name);
  const { args, read } = task.format ? texturesFor(device, task) : buffersFor(device, task);
  const grid = { threads: task.threads, threadgroup: task.threadgroup };
  const time = (count: number): number => {
    const start = performance.now();
    for (let i = 0; i < count; i++) kernel.dispatch(args, grid);
    device.synchronize();
    return (performance.now() - start) / count;
  };

  time(1);
  let ours = 0;
  for (const value of read()) ours += Math.abs(value);
  const theirs = await ask(task);
  if (!(Math.abs(ours / theirs - 1) < 1e-4)) throw new Error(`${task.name}: our sum is ${ours}, the peer's ${theirs}.`);

  let count = 1;
  while (time(count) * count < BATCH_MS) count *= 2;
  await ask(count);
  const samples: [number[], number[]] = [[], []];
  for (let round = 0; round < ROUNDS; round++) {
    samples[0].push(time(count));
    samples[1].push(await ask(count));
  }
  const [mine, peer] = samples.map(median);
  return { "Metalbook, ms": rounded(mine), "peer, ms": rounded(peer), ratio: rounded(mine / peer) };
}

export async function compare(device: Device, peer: PeerName, cases: readonly Case[]): Promise<Comparison[]> {
  const python = spawn(process.env.METALBOOK_PYTHON ?? "python3", [beside("peer.py"), peer], {
    stdio: ["pipe", "pipe", "inherit"],
  });
  const answers = createInterface(python.stdout)[Symbol.asyncIterator]();
  const ask: Ask = async (request) => {
    python.stdin.write(`${JSON.stringify(request)}\n`);
    const { value, done } = await answers.next();
    if (done) throw new Error(`${peer} could not be run. docs/benchmarks.md says what it needs.`);
    return Number(value);
  };
  try {
    const results: Comparison[] = [];
    for (const task of cases) results.push(await compareOne(device, ask, task));
    return results;
  } finally {
    python.stdin.end();
  }
}
