// Times one row beside the peer, in turns.
import { tensor, type Device, type Tensor } from "metalbook";
import { median, type LineProcess } from "../support/line-process.js";
import type { Pools } from "./inputs.js";
import type { Result } from "./recipe.js";
import type { Row } from "./rows.js";

/** A sample queues this much work, and then waits for it. */
const SAMPLE_MICROSECONDS = 4000;
/** The first of a round warms the caches, and does not count. */
const SAMPLES = 3;
const ROUNDS = { least: 2, most: 4 };
/** A row this slow gets the further rounds, since the worst of a thousand would otherwise be noise. */
const DOUBTFUL = 0.8;
/** V8 goes on optimising a call for a while. A row is warmed until it gains under a tenth, up to so many samples. */
const MOST_WARMING = 12;
/** Memory for dropped results is fresh at first, so a row is also warmed for so many calls, or else so long. */
const LEAST_WARMING = { calls: 30, microseconds: 50_000 };

export interface Timing {
  /** Microseconds for a call. */
  readonly ours: number;
  readonly theirs: number;
  readonly agrees: boolean;
}

const listed = (result: Result): readonly Tensor[] => [result].flat();

/** The row's call on its inputs. A gradient is that of the result times random numbers, summed, by each float input. */
export function callFor(row: Row, pools: Pools): () => Result {
  const inputs = row.inputs.map((input, which) => pools.make(input, which));
  if (row.prepare) inputs[0] = row.prepare.ours(inputs[0]).evaluate();
  const { ours } = row;
  if (!row.isGradient) return () => ours(...inputs);
  const { shape, dtype } = ours(...inputs) as Tensor;
  const weights = pools.make({ shape, dtype }, inputs.length);
  const free = [...inputs.keys()].filter((at) => inputs[at].dtype.includes("float") && !row.inputs[at].isConstant);
  const given = free.map((at) => inputs[at]);
  const gradient = tensor.valueAndGrad((own: Tensor[]) =>
    (ours(...inputs.map((input, at) => own[free.indexOf(at)] ?? input)) as Tensor).mul(weights).sum(),
  );
  return () => gradient(given)[1];
}

function microsecondsOf(call: () => Result, device: Device, calls: number): number {
  const start = performance.now();
  for (let done = 0; done < calls; done++) {
    const result = call();
    if (Array.isArray(result)) for (const each of result) each.evaluate();
    else (result as Tensor).evaluate();
  }
  device.synchronize();
  return ((performance.now() - start) * 1000) / calls;
}

/** Calls until V8 has seen some of this row, and gives how many calls make a sample. */
export function warmUp(call: () => Result, device: Device): number {
  microsecondsOf(call, device, 1);
  let [calls, last, done, spent] = [1, Infinity, 0, 0];
  for (let turn = 0; turn < MOST_WARMING; turn++) {
    const time = microsecondsOf(call, device, calls);
    [done, spent] = [done + calls, spent + calls * time];
    calls = Math.ceil(SAMPLE_MICROSECONDS / time);
    const isSteady = done >= LEAST_WARMING.calls && Math.abs(time / last - 1) < 0.1;
    if (isSteady || spent > LEAST_WARMING.microseconds) break;
    last = time;
  }
  return calls;
}

function agree(ours: readonly number[][], theirs: readonly number[][], isHalf: boolean): boolean {
  const isNear = ([projection, length]: readonly number[], at: number): boolean =>
    Math.abs(projection - theirs[at][0]) <= (isHalf ? 0.2 : 0.01) * length + 1e-6;
  // Halves may overflow.
  return ours.every((digest, at) => isNear(digest, at) || !Number.isFinite(digest[1]) || theirs[at][1] === null);
}

/** Gives PyTorch's error, if it cannot run the row. */
export async function measure(row: Row, pools: Pools, device: Device, peer: LineProcess): Promise<Timing | string> {
  const { inputs, theirs: code, setup, isGradient } = row;
  const isCpu = device.backend === "cpu";
  const isHalf = inputs[0].dtype.endsWith("float16");
  const numpy = isCpu && !isGradient && !isHalf ? row.numpy : undefined;
  const request = { inputs, code, numpy, setup, prepare: row.prepare?.theirs, isGradient, sample: SAMPLE_MICROSECONDS };
  const digests = await peer.answer<number[][] | string>(request);
  if (typeof digests === "string") return digests;
  const call = callFor(row, pools);
  const agrees =
    row.differs ||
    agree(
      listed(call()).map((each) => pools.digest(each)),
      digests,
      isHalf,
    );
  const calls = warmUp(call, device);

  const [own, others]: [number[], number[][]] = [[], numpy ? [[], []] : [[]]];
  const timing = (): Timing => ({ ours: median(own), theirs: Math.min(...others.map(median)), agrees });
  for (let round = 0; round < ROUNDS.most; round++) {
    if (round >= ROUNDS.least && timing().theirs / timing().ours >= DOUBTFUL) break;
    own.push(...Array.from({ length: SAMPLES }, () => microsecondsOf(call, device, calls)).slice(1));
    for (const [which, samples] of others.entries()) {
      samples.push(...(await peer.answer<number[]>({ which, samples: SAMPLES })).slice(1));
    }
  }
  return timing();
}
