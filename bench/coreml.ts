// Core ML models beside PyTorch and ONNX Runtime. docs/coreml.md says what it needs. METALBOOK_DEVICE picks
// one device, and METALBOOK_BENCH is a pattern that picks among the parts: answers, decoding, encoders, memory.
import { execFileSync, spawn } from "node:child_process";
import { existsSync, mkdirSync } from "node:fs";
import { availableParallelism } from "node:os";
import { basename, join } from "node:path";
import { createInterface } from "node:readline";
import { setTimeout } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { coreml, metal, tensor, type Device, type Tensor } from "metalbook";
import { inRoot, MODELS_FOLDER as FOLDER } from "./support/paths.js";

const PYTHON = process.env.METALBOOK_PYTHON ?? "python3";
const THREADS = process.env.METALBOOK_THREADS ?? String(availableParallelism());
const DECODERS = ["openai-community/gpt2", "distilbert/distilgpt2", "HuggingFaceTB/SmolLM2-135M-Instruct"];
const ENCODERS = ["resnet18", "minilm"];
/** As in peer.py. */
const DECODING = { prompt: [0, 1, 2, 3, 4, 5, 6, 7], maxTokens: 128, topK: 50, topP: 0.9, endTokens: [] };
const ROUNDS = 3;
const CALLS = 20;
/** Each side's threads spin for a while after their work, and must not take a core from the other's. */
const SETTLE_MS = 200;

const packageOf = (name: string): string => join(FOLDER, `${basename(name)}.mlpackage`);
const arraysOf = (name: string, device: Device): Promise<Record<string, Tensor>> =>
  tensor.load(join(FOLDER, `${basename(name)}.npz`), { device }) as Promise<Record<string, Tensor>>;
const median = (samples: number[]): number => samples.toSorted((a, b) => a - b)[samples.length >> 1];

function prepare(): void {
  if (existsSync(join(FOLDER, "prepared"))) return;
  mkdirSync(FOLDER, { recursive: true });
  for (const name of DECODERS.filter((each) => !existsSync(packageOf(each)))) {
    execFileSync(process.execPath, [inRoot("dist/cli/main.js"), "export", name, "-o", packageOf(name)], {
      stdio: "inherit",
    });
  }
  execFileSync(PYTHON, [inRoot("bench/coreml/prepare.py"), FOLDER], { stdio: "inherit" });
}

type Timer = () => Promise<number>;

/** The median seconds of each side, which take turns. */
async function race(...sides: Timer[]): Promise<number[]> {
  const samples = sides.map((): number[] => []);
  for (let round = 0; round < ROUNDS; round++) {
    for (const [index, side] of sides.entries()) {
      await setTimeout(SETTLE_MS);
      samples[index].push(await side());
    }
  }
  return samples.map(median);
}

async function timerOf(work: () => unknown, calls: number): Promise<Timer> {
  const time: Timer = async () => {
    const start = performance.now();
    for (let call = 0; call < calls; call++) await work();
    return (performance.now() - start) / 1000 / calls;
  };
  await time();
  return time;
}

async function answers(device: Device): Promise<void> {
  const report = (name: string, actual: Tensor, expected: Tensor): void => {
    const error = actual.astype("float32").sub(expected).abs().max().item() / expected.abs().max().item();
    console.log(`  ${name}: the largest error is ${(100 * error).toFixed(2)}% of PyTorch's largest float32 output`);
    if (!(error < 0.02)) throw new Error(`${name} does not match PyTorch.`);
  };
  for (const name of ENCODERS) {
    using model = await coreml.load(packageOf(name), { device });
    const { expected, ...inputs } = await arraysOf(name, device);
    report(name, model.predict(inputs).y, expected);
  }
  for (const name of DECODERS) {
    using model = await coreml.load(packageOf(name), { device });
    using state = model.makeState();
    const { expected, ids } = await arraysOf(name, device);
    const feed = (start: number, end: number): Tensor => {
      const causalMask = tensor.full([1, 1, end - start, end], -Infinity, { device }).triu(start + 1);
      return model.predict({ inputIds: ids.slice([start, end]).expandDims(0), causalMask }, state).logits.slice(0);
    };
    report(`${basename(name)}, all at once`, feed(0, ids.size), expected);
    state.reset();
    report(
      `${basename(name)}, a token at a time`,
      tensor.concat(Array.from({ length: ids.size }, (_, at) => feed(at, at + 1))),
      expected,
    );
  }
}

async function decoding(device: Device, peer: (task: string) => Timer): Promise<void> {
  using model = await coreml.load(packageOf(DECODERS[0]), { device });
  const onGpu = device.backend === "cuda";
  const ours = await timerOf(() => coreml.generate(model, DECODING), onGpu ? 10 : 1);
  const seconds = await race(ours, peer(onGpu ? "graph cuda 10" : "generate cpu 1"));
  const [own, theirs] = seconds.map((each) => DECODING.maxTokens / each);
  console.log(`  GPT-2 decoding: ${own.toFixed(0)} tokens/s`);
  const name = onGpu ? "PyTorch as a CUDA graph" : "PyTorch's generate()";
  console.log(`    ${(own / theirs).toFixed(2)} times the ${theirs.toFixed(0)} of ${name}`);
}

async function encoders(device: Device, peer: (task: string) => Timer): Promise<void> {
  for (const name of device.backend === "cpu" ? ENCODERS : []) {
    using model = await coreml.load(packageOf(name), { device });
    const { expected: _, ...inputs } = await arraysOf(name, device);
    const [ours, theirs] = await race(
      await timerOf(() => model.predict(inputs).y.data(), CALLS),
      peer(`onnx ${name} ${CALLS}`),
    );
    console.log(
      `  ${name}: ${(1000 * ours).toFixed(1)} ms, ${(ours / theirs).toFixed(2)} times ONNX Runtime's ${(1000 * theirs).toFixed(1)} ms`,
    );
  }
}

async function memory({ backend }: Device): Promise<void> {
  const script = fileURLToPath(new URL("coreml/memory.js", import.meta.url));
  for (const name of backend === "cpu" ? [DECODERS[0], DECODERS[2]] : [])
    execFileSync(process.execPath, [script, packageOf(name)], { stdio: "inherit" });
}

export async function run(): Promise<void> {
  prepare();
  const python = spawn(PYTHON, [inRoot("bench/coreml/peer.py"), FOLDER, THREADS], {
    stdio: ["pipe", "pipe", "inherit"],
  });
  const lines = createInterface(python.stdout)[Symbol.asyncIterator]();
  const peer =
    (task: string): Timer =>
    async () => {
      python.stdin.write(`${task}\n`);
      const { done, value } = await lines.next();
      if (done) throw new Error("The peer stopped. See docs/coreml.md for what METALBOOK_PYTHON needs.");
      return Number(value);
    };
  const wanted = new RegExp(process.env.METALBOOK_BENCH ?? "");
  try {
    for (const device of process.env.METALBOOK_DEVICE ? [metal.device] : metal.devices()) {
      console.log(`${device.backend}: ${device.name}`);
      for (const part of [answers, decoding, encoders, memory]) if (wanted.test(part.name)) await part(device, peer);
    }
  } finally {
    python.stdin.end();
  }
}
