// Decoding and prompts on the CPU at 16, 8 and 4 bits, beside llama.cpp, whose programs must be on PATH.
// METALBOOK_CASES is a pattern that picks among the cases; by default, only the first runs.
import { execFileSync, spawnSync } from "node:child_process";
import { existsSync, mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { setTimeout } from "node:timers/promises";
import { models, nn, tensor } from "metalbook";
import { median, threads } from "../support/line-process.js";
import { bytesOf, megabytes } from "../support/memory.js";
import { inRoot, MODELS_FOLDER } from "../support/paths.js";

type Model = Awaited<ReturnType<typeof models.load>>;

interface Case {
  readonly name: string;
  /** Without one, the model is `WIDE`, with random weights. */
  readonly repository?: string;
  /** The tokens of the prompt, and those already in the cache when decoding starts. */
  readonly prompt: number;
  readonly context: number;
  readonly rounds: number;
}

const SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct";
const CASES: readonly Case[] = [
  { name: "SmolLM2-135M", repository: SMOL, prompt: 512, context: 0, rounds: 5 },
  { name: "GPT-2", repository: "openai-community/gpt2", prompt: 512, context: 0, rounds: 3 },
  { name: "wide Llama", prompt: 512, context: 0, rounds: 3 },
  { name: "long context", repository: SMOL, prompt: 4096, context: 4096, rounds: 1 },
];
/** Four layers of Llama-3.2-1B's width. llama.cpp runs the last one's MLP for a prompt's last token only, which counts here. */
const WIDE = {
  model_type: "llama",
  hidden_size: 2048,
  intermediate_size: 8192,
  num_hidden_layers: 4,
  vocab_size: 32000,
  num_attention_heads: 32,
  num_key_value_heads: 8,
  tie_word_embeddings: true,
  max_position_embeddings: 2048,
  rms_norm_eps: 1e-5,
  rope_theta: 10000,
};
/** With the formats of llama.cpp that each is set beside. */
const PRECISIONS = [
  { bits: 16, weights: undefined, types: ["F16", "BF16"] },
  { bits: 8, weights: "int8", types: ["Q8_0"] },
  { bits: 4, weights: "int4", types: ["Q4_0"] },
] as const;
const SAMPLING = { topK: 50, topP: 0.9, endTokens: [] };
const NEW_TOKENS = 128;
/** As llama-perplexity has it, only the second half of each window is scored. */
const [WINDOW, WINDOWS] = [512, 16];
const PAGES = [
  "architecture-graph",
  "architecture-shaders",
  "architecture-operations",
  "architecture-models",
  "kernel",
  "metal",
  "msl",
  "coreml",
  "tensors",
  "nn",
  "devices",
];
/** Our threads spin for a while after their work. */
const SETTLE_MS = 100;

/** Gives all that it prints. */
function llama(program: string, ...args: (string | number)[]): { stdout: string; stderr: string } {
  const result = spawnSync(`llama-${program}`, args.map(String), { encoding: "utf8" });
  if (result.status !== 0) throw new Error(`llama-${program} failed: ${result.error?.message ?? result.stderr}`);
  return result;
}

async function folderOf({ repository }: Case): Promise<string> {
  if (repository) {
    await tensor.download(`hf:${repository}/tokenizer.json`);
    await tensor.download(`hf:${repository}/config.json`);
    return dirname(await tensor.download(`hf:${repository}/model.safetensors`));
  }
  const folder = join(MODELS_FOLDER, "wide-llama");
  if (!existsSync(folder)) await models.fromConfig(WIDE, { dtype: "bfloat16", device: "cpu", seed: 0 }).save(folder);
  return folder;
}

/** Gives the path of the model in each of llama.cpp's formats. */
function convert({ repository = "wide-llama" }: Case, folder: string): (type: string) => string {
  const fileOf = (type: string): string => join(MODELS_FOLDER, `${repository.split("/").at(-1)}.${type}.gguf`);
  const types = PRECISIONS.flatMap((precision) => precision.types);
  if (existsSync(fileOf("F32")) || !types.every((type) => existsSync(fileOf(type)))) {
    const script = inRoot("bench/models/cpu-decoding/write_gguf.py");
    execFileSync(process.env.METALBOOK_PYTHON ?? "python3", [script, folder, fileOf("F32")], { stdio: "inherit" });
    for (const type of types) llama("quantize", fileOf("F32"), fileOf(type), type);
    rmSync(fileOf("F32"));
  }
  return fileOf;
}

/** Tokens a second: for the prompt, and then for decoding. Without a context, the whole call is timed. */
async function timeOurs(model: Model, { prompt, context }: Case): Promise<number[]> {
  const time = async (length: number, maxTokens: number): Promise<{ seconds: number; rate: number }> => {
    const ids = Array.from({ length }, () => Math.floor(Math.random() * 30000));
    const start = performance.now();
    const { tokensPerSecond } = await model.generate({ prompt: ids, maxTokens, ...SAMPLING });
    return { seconds: (performance.now() - start) / 1000, rate: tokensPerSecond };
  };
  const [fed, decoded] = [await time(prompt, 1), await time(context || 1, NEW_TOKENS)];
  return [prompt / fed.seconds, context ? decoded.rate : NEW_TOKENS / decoded.seconds];
}

interface Result {
  readonly model_filename: string;
  readonly model_size: number;
  readonly flash_attn: number | boolean;
  readonly avg_ts: number;
}

/** For the prompt and then for decoding, a result for each file with flash attention and without. */
function timeTheirs(files: readonly string[], { prompt, context }: Case): Result[][] {
  const common = ["-m", files.join(), "-t", threads, "-fa", "0,1", "-r", 1, "-o", "json"];
  const tests = [`-p ${prompt} -n 0`, `-p 0 -n ${NEW_TOKENS} -d ${context}`];
  return tests.map((test) => JSON.parse(llama("bench", ...common, ...test.split(" ")).stdout) as Result[]);
}

/** The manual's paragraphs, which no model was trained on. */
function proseOfManual(): string {
  const lines = PAGES.flatMap((page) =>
    readFileSync(inRoot(`docs/${page}.md`), "utf8")
      .split(/```.*?```/s)
      .join("")
      .split("\n"),
  );
  return lines.filter((line) => /^[A-Za-z`]/.test(line)).join(" ");
}

function ourPerplexity(model: Model, text: string): number {
  const ids = Array.from(model.tokenizer!.encode(text));
  let total = 0;
  for (let start = 0; start < WINDOW * WINDOWS; start += WINDOW) {
    using logits = model.forward(ids.slice(start, start + WINDOW - 1) as never) as ReturnType<typeof tensor>;
    using scored = logits.slice(0, [WINDOW / 2, WINDOW - 1]).astype("float32");
    total += nn.crossEntropy(scored, ids.slice(start + WINDOW / 2 + 1, start + WINDOW)).item();
  }
  return Math.exp(total / WINDOWS);
}

function theirPerplexity(file: string, text: string): number {
  const path = join(MODELS_FOLDER, "prose.txt");
  writeFileSync(path, text);
  const options = ["-c", WINDOW, "-b", WINDOW, "--chunks", WINDOWS, "-t", threads, "--no-escape"];
  const { stdout, stderr } = llama("perplexity", "-m", file, "-f", path, ...options);
  return Number(/Final estimate: PPL = ([\d.]+)/.exec(stdout + stderr)![1]);
}

/** Gives our speed over theirs, for the prompt and for decoding. */
async function compare(model: Model, files: readonly string[], each: Case): Promise<number[]> {
  await timeOurs(model, { ...each, context: 0 });
  const [ours, theirs]: [number[][], Result[][][]] = [[], []];
  for (let round = 0; round < each.rounds; round++) {
    ours.push(await timeOurs(model, each));
    await setTimeout(SETTLE_MS);
    theirs.push(timeTheirs(files, each));
  }
  console.log(`    weights: ${megabytes(bytesOf(model))}, to llama.cpp's ${megabytes(theirs[0][0][0].model_size)}`);
  return [`a prompt of ${each.prompt}`, "decoding"].map((name, test) => {
    const own = median(ours.map((round) => round[test]));
    const rates = theirs[0][test].map((_, setting) => median(theirs.map((round) => round[test][setting].avg_ts)));
    const best = Math.max(...rates);
    const { model_filename: file, flash_attn: flash } = theirs[0][test][rates.indexOf(best)];
    const setting = `${file.split(".").at(-2)}, flash attention ${flash ? "on" : "off"}`;
    console.log(
      `    ${name}: ${own.toFixed(0)} tokens/s, ${(own / best).toFixed(2)} times its ${best.toFixed(0)} (${setting})`,
    );
    return own / best;
  });
}

async function runCase(each: Case): Promise<void> {
  const folder = await folderOf(each);
  const fileOf = convert(each, folder);
  const ratios: number[] = [];
  for (const { bits, weights, types } of PRECISIONS) {
    console.log(`  ${each.name} at ${bits} bits`);
    const model = await models.load(folder, { device: "cpu", dtype: "bfloat16", weights });
    ratios.push(...(await compare(model, types.map(fileOf), each)));
    if (!each.repository || each.context > 0) continue;
    const text = proseOfManual();
    const [own, theirs] = [ourPerplexity(model, text), theirPerplexity(fileOf(types.at(-1)!), text)];
    console.log(`    perplexity: ${own.toFixed(2)}, to its ${theirs.toFixed(2)}`);
  }
  const mean = ratios.reduce((product, ratio) => product * ratio) ** (1 / ratios.length);
  console.log(
    `  ${each.name}: ${mean.toFixed(2)} times llama.cpp by geometric mean, and at least ${Math.min(...ratios).toFixed(2)}`,
  );
}

export async function run(): Promise<void> {
  if (spawnSync("llama-bench", ["--help"]).error)
    return console.log("  llama-bench is not on PATH. See docs/models-speed.md.");
  mkdirSync(MODELS_FOLDER, { recursive: true });
  const wanted = new RegExp(process.env.METALBOOK_CASES ?? CASES[0].name);
  for (const each of CASES.filter(({ name }) => wanted.test(name))) await runCase(each);
}
