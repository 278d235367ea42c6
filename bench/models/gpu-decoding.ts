// `model.generate` on an NVIDIA GPU, with sampling, beside transformers compiled with a static cache. Both sides have the
// same random weights, in bfloat16. A time is that of the whole call, prompt included.
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { metal, models, tensor, type Tensor } from "metalbook";
import { LineProcess, median } from "../support/line-process.js";

type Model = ReturnType<typeof models.fromConfig>;

const SHAPES = {
  "Llama-3.2-1B": { width: 2048, inner: 8192, layers: 16, heads: 32, keyHeads: 8, vocabulary: 128256 },
  "SmolLM2-135M": { width: 576, inner: 1536, layers: 30, heads: 9, keyHeads: 3, vocabulary: 49152 },
};
const BATCHES = [1, 32];
const [PROMPT, TOKENS, LONG_PROMPT] = [32, 256, 2048];
const SAMPLING = { temperature: 0.8, topK: 50 };
const ROUNDS = 3;
/** Each side rounds to bfloat16 at other places, in every layer. */
const TOLERANCE = 0.05;
const COMPARED_COLUMNS = 1000;

interface Case {
  readonly name: string;
  readonly model: Model;
  readonly batch: number;
  readonly peer: LineProcess;
}

function build({ width, inner, layers, heads, keyHeads, vocabulary }: (typeof SHAPES)[keyof typeof SHAPES]): Model {
  const config = {
    model_type: "llama",
    hidden_size: width,
    intermediate_size: inner,
    num_hidden_layers: layers,
    num_attention_heads: heads,
    num_key_value_heads: keyHeads,
    vocab_size: vocabulary,
    max_position_embeddings: 8192,
    rms_norm_eps: 1e-5,
    tie_word_embeddings: true,
  };
  return models.fromConfig(config, { device: "cuda", dtype: "bfloat16", seed: 0 });
}

const promptsOf = (batch: number, length: number): number[][] =>
  Array.from({ length: batch }, (_, row) => Array.from({ length }, (_, at) => 3 + ((977 * row + 131 * at) % 40000)));

async function timeOurs({ model, batch }: Case, length: number, maxTokens: number): Promise<number> {
  const prompts = promptsOf(batch, length);
  const start = performance.now();
  const [first] = await model.generate({ prompts, maxTokens, endTokens: [], ...SAMPLING });
  if (first.tokenIds.length !== maxTokens) throw new Error(`The generation ended by ${first.stopReason}.`);
  return performance.now() - start;
}

const timePeer = ({ peer, batch }: Case, length: number, tokens: number): Promise<number> =>
  peer.answer<number>({ call: "generate", prompts: promptsOf(batch, length), tokens, ...SAMPLING });

/** The median milliseconds: ours, then the peer's. */
async function timeInTurns(each: Case, length: number, tokens: number): Promise<number[]> {
  const samples: number[][] = [[], []];
  for (let round = 0; round < ROUNDS; round++) {
    samples[0].push(await timeOurs(each, length, tokens));
    samples[1].push(await timePeer(each, length, tokens));
  }
  return samples.map(median);
}

/** How far the logits of our last step are from the peer's for the same text, as a share of their norm. */
async function compareLogits({ model, batch, peer }: Case): Promise<number> {
  const prompts = promptsOf(batch, PROMPT);
  const steps: number[][] = [];
  const logitsProcessor = (logits: Tensor): Tensor => {
    steps.push([...logits.slice([0, COMPARED_COLUMNS]).astype("float32").data<Float32Array>()]);
    return logits;
  };
  const generations = await model.generate({ prompts, maxTokens: 8, endTokens: [], logitsProcessor, ...SAMPLING });
  const rows = generations.map(({ tokenIds }, row) => [...prompts[row], ...tokenIds.slice(0, -1)]);
  const theirs = tensor(await peer.answer<number[][]>({ call: "logits", rows, columns: COMPARED_COLUMNS }));
  const error = tensor(steps.slice(-batch)).sub(theirs).norm().div(theirs.norm()).item();
  if (!(error < TOLERANCE)) throw new Error(`The logits differ from transformers' by ${error} of their norm.`);
  return error;
}

/** torch.compile takes a minute or more, so every case does this at once. Nothing else runs while one is timed. */
async function warmPeer(each: Case, saved: Promise<string>): Promise<void> {
  if (!(await each.peer.answer<string | null>())) throw new Error("This PyTorch cannot use the GPU.");
  await each.peer.answer({ call: "load", folder: await saved });
  await timePeer(each, PROMPT, TOKENS);
  if (each.batch === 1) await timePeer(each, LONG_PROMPT, 1);
}

function printRow(name: string, ...cells: string[]): void {
  console.log(name.padEnd(44) + cells.map((cell) => cell.padStart(16)).join(""));
}

async function report(cases: readonly Case[]): Promise<void> {
  const bandwidth = await cases[0].peer.answer<number>({ call: "bandwidth" });
  console.log(`A copy reads and writes ${(bandwidth / 1e12).toFixed(2)} TB/s.`);
  const columns = ["Metalbook", "transformers", "times as fast"];
  printRow(`Tokens/s, for ${TOKENS} after ${PROMPT}`, ...columns, "of bandwidth", "logits differ");
  for (const each of cases) {
    const { name, model, batch } = each;
    const times = await timeInTurns(each, PROMPT, TOKENS);
    const bytes = Object.values(model.parameters()).reduce((sum, { size }) => sum + 2 * size, 0);
    printRow(
      `${name}, ${batch} at once`,
      ...times.map((ms) => ((1000 * batch * TOKENS) / ms).toFixed(0)),
      (times[1] / times[0]).toFixed(1),
      `${((100 * bytes * TOKENS) / (times[0] / 1000) / bandwidth).toFixed(0)}%`,
      `${(100 * (await compareLogits(each))).toFixed(1)}%`,
    );
  }
  printRow(`Milliseconds to the first token after ${LONG_PROMPT}`, ...columns);
  for (const each of cases.filter(({ batch }) => batch === 1)) {
    const times = await timeInTurns(each, LONG_PROMPT, 1);
    printRow(each.name, ...times.map((ms) => ms.toFixed(1)), (times[1] / times[0]).toFixed(1));
  }
}

export async function run(): Promise<void> {
  const gpu = metal.devices().find(({ backend }) => backend === "cuda");
  console.log(gpu?.name ?? "This part needs an NVIDIA GPU.");
  if (!gpu) return;
  const folder = mkdtempSync(join(tmpdir(), "metalbook-bench-"));
  const start = (): LineProcess => LineProcess.python("models/gpu-decoding/peer.py", []);
  const peers = Object.keys(SHAPES).map(() => BATCHES.map(start));
  try {
    const [cases, warmed]: [Case[], Promise<void>[]] = [[], []];
    for (const [at, [name, shape]] of Object.entries(SHAPES).entries()) {
      const model = build(shape);
      const saved = model.save(join(folder, name)).then(() => join(folder, name));
      const own = BATCHES.map((batch, which) => ({ name, model, batch, peer: peers[at][which] }));
      cases.push(...own);
      warmed.push(...own.map((each) => warmPeer(each, saved)));
    }
    await Promise.all(warmed);
    for (const each of cases) {
      await timeOurs(each, PROMPT, TOKENS);
      if (each.batch === 1) await timeOurs(each, LONG_PROMPT, 1);
    }
    await report(cases);
  } finally {
    for (const peer of peers.flat()) peer.close();
    rmSync(folder, { recursive: true, force: true });
  }
}
