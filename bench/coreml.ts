// Core ML models beside PyTorch and ONNX Runtime. docs/coreml-speed.md says what it needs. METALBOOK_DEVICE picks
// one device, and METALBOOK_BENCH is a pattern that picks among the parts: answers, decoding, and on the CPU
// networks, pointwise, first and memory.
import { execFileSync, spawn } from "node:child_process";
import { existsSync, mkdirSync } from "node:fs";
import { basename, join } from "node:path";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";
import { coreml, metal, tensor, type Device, type Tensor } from "metalbook";
import { first, networks, pointwise } from "./coreml/families.js";
import { arraysOf, DECODERS, DECODING, INT4_DECODER, NETWORKS, packageOf, race, timerOf } from "./coreml/race.js";
import type { Peer } from "./coreml/race.js";
import { threads } from "./support/line-process.js";
import { inRoot, MODELS_FOLDER as FOLDER } from "./support/paths.js";

const PYTHON = process.env.METALBOOK_PYTHON ?? "python3";

function prepare(): void {
  if (existsSync(join(FOLDER, "prepared"))) return;
  mkdirSync(FOLDER, { recursive: true });
  const exportAs = (name: string, ...args: string[]): void => {
    const command = [inRoot("dist/cli/main.js"), "export", ...args, "-o", packageOf(name)];
    if (!existsSync(packageOf(name))) execFileSync(process.execPath, command, { stdio: "inherit" });
  };
  for (const name of DECODERS) exportAs(name, name);
  exportAs(INT4_DECODER, DECODERS[2], "--weights", "int4");
  execFileSync(PYTHON, [inRoot("bench/coreml/prepare.py"), FOLDER], { stdio: "inherit" });
}

async function answers(device: Device): Promise<void> {
  const report = (name: string, actual: Tensor, expected: Tensor): void => {
    const error = actual.astype("float32").sub(expected).abs().max().item() / expected.abs().max().item();
    console.log(`  ${name}: the largest error is ${(100 * error).toFixed(2)}% of PyTorch's largest float32 output`);
    if (!(error < 0.02)) throw new Error(`${name} does not match PyTorch.`);
  };
  for (const name of NETWORKS) {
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

async function decoding(device: Device, peer: Peer): Promise<void> {
  using model = await coreml.load(packageOf(DECODERS[0]), { device });
  const onGpu = device.backend === "cuda";
  const ours = await timerOf(() => coreml.generate(model, DECODING), onGpu ? 10 : 1);
  const seconds = await race(ours, peer(onGpu ? "graph cuda 10" : "generate cpu 1"));
  const [own, theirs] = seconds.map((each) => DECODING.maxTokens / each);
  console.log(`  GPT-2 decoding: ${own.toFixed(0)} tokens/s`);
  const name = onGpu ? "PyTorch as a CUDA graph" : "PyTorch's generate()";
  console.log(`    ${(own / theirs).toFixed(2)} times the ${theirs.toFixed(0)} of ${name}`);
}

function memory(): void {
  const script = fileURLToPath(new URL("coreml/memory.js", import.meta.url));
  for (const name of [DECODERS[0], DECODERS[2]])
    execFileSync(process.execPath, [script, packageOf(name)], { stdio: "inherit" });
}

export async function run(): Promise<void> {
  prepare();
  const python = spawn(PYTHON, [inRoot("bench/coreml/peer.py"), FOLDER, threads], {
    stdio: ["pipe", "pipe", "inherit"],
  });
  const lines = createInterface(python.stdout)[Symbol.asyncIterator]();
  const peer: Peer = (task) => async () => {
    python.stdin.write(`${task}\n`);
    const { done, value } = await lines.next();
    if (done) throw new Error("The peer stopped. See docs/coreml-speed.md for what METALBOOK_PYTHON needs.");
    return Number(value);
  };
  const wanted = new RegExp(process.env.METALBOOK_BENCH ?? "");
  try {
    for (const device of process.env.METALBOOK_DEVICE ? [metal.device] : metal.devices()) {
      console.log(`${device.backend}: ${device.name}`);
      const onCpu = device.backend === "cpu" ? [networks, pointwise, first, memory] : [];
      for (const part of [answers, decoding, ...onCpu]) if (wanted.test(part.name)) await part(device, peer);
    }
  } finally {
    python.stdin.end();
  }
}
