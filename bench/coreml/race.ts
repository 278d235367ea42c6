// Times Metalbook and the peers of peer.py in turns.
import { basename, join } from "node:path";
import { setTimeout } from "node:timers/promises";
import { tensor, type Device, type Tensor } from "metalbook";
import { median } from "../support/line-process.js";
import { MODELS_FOLDER } from "../support/paths.js";

export const DECODERS: readonly string[] = [
  "openai-community/gpt2",
  "distilbert/distilgpt2",
  "HuggingFaceTB/SmolLM2-135M-Instruct",
];
export const INT4_DECODER = "SmolLM2-int4";
/** As in networks.py. */
export const NETWORKS: readonly string[] =
  "resnet18 mobilenet-v2 mobilenet-v3 efficientnet-b0 yolo-v8n swin-t minilm t5-small lstm".split(" ");
/** As in peer.py. */
export const DECODING = { prompt: [0, 1, 2, 3, 4, 5, 6, 7], maxTokens: 128, topK: 50, topP: 0.9, endTokens: [] };

const ROUNDS = 5;
/** Each side's threads spin for a while after their work, and must not take a core from the other's. */
const SETTLE_MS = 200;

/** Gives the seconds of one call. */
export type Timer = () => Promise<number>;
export type Peer = (task: string) => Timer;

export const packageOf = (name: string): string => join(MODELS_FOLDER, `${basename(name)}.mlpackage`);

export const arraysOf = (name: string, device: Device): Promise<Record<string, Tensor>> =>
  tensor.load(join(MODELS_FOLDER, `${basename(name)}.npz`), { device }) as Promise<Record<string, Tensor>>;

/** The median seconds of each side. */
export async function race(...sides: Timer[]): Promise<number[]> {
  const samples = sides.map((): number[] => []);
  for (let round = 0; round < ROUNDS; round++) {
    for (const [index, side] of sides.entries()) {
      await setTimeout(SETTLE_MS);
      // After the pause, threads and caches need a round to come up to speed.
      await side();
      samples[index].push(await side());
    }
  }
  return samples.map(median);
}

export async function timerOf(work: () => unknown, calls: number): Promise<Timer> {
  const time: Timer = async () => {
    const start = performance.now();
    for (let call = 0; call < calls; call++) await work();
    return (performance.now() - start) / 1000 / calls;
  };
  await time();
  return time;
}
