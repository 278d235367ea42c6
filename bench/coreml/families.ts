// Architectures of several families on the CPU.
import { execFileSync } from "node:child_process";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { coreml, tensor, type Device } from "metalbook";
import { arraysOf, DECODING, INT4_DECODER, NETWORKS, packageOf, race, timerOf, type Peer } from "./race.js";

const CALLS = 20;
const ms = (seconds: number): string => `${(1000 * seconds).toPrecision(3)} ms`;

export async function networks(device: Device, peer: Peer): Promise<void> {
  const ratios: number[] = [];
  const report = (name: string, ours: number, theirs: number): void => {
    ratios.push(ours / theirs);
    console.log(`  ${name}: ${ms(ours)}, ${(ours / theirs).toFixed(2)} times ONNX Runtime's ${ms(theirs)}`);
  };
  for (const name of NETWORKS) {
    using model = await coreml.load(packageOf(name), { device });
    const { expected: _, ...inputs } = await arraysOf(name, device);
    const ours = await timerOf(() => model.predict(inputs).y.data(), CALLS);
    const [own, theirs] = await race(ours, peer(`onnx ${name} ${CALLS}`));
    report(name, own, theirs);
  }
  using decoder = await coreml.load(packageOf(INT4_DECODER), { device });
  const { prompt, maxTokens, endTokens } = DECODING;
  const greedy = await timerOf(() => coreml.generate(decoder, { prompt, maxTokens, endTokens, temperature: 0 }), 1);
  const [own, floats, bytes] = await race(greedy, peer("int4 floats 1"), peer("int4 bytes 1"));
  report(`${INT4_DECODER}, a token`, own / maxTokens, floats / maxTokens);
  console.log(`    With the inputs of its products rounded to bytes, ONNX Runtime takes ${ms(bytes / maxTokens)}`);
  const mean = Math.exp(ratios.reduce((sum, ratio) => sum + Math.log(ratio), 0) / ratios.length);
  console.log(`  The geometric mean is ${mean.toFixed(2)} times ONNX Runtime's time`);
}

export async function pointwise(device: Device): Promise<void> {
  for (const weights of ["float16", "palettised", "int4"]) {
    using linear = await coreml.load(packageOf(`linear-${weights}`), { device });
    using conv = await coreml.load(packageOf(`conv-${weights}`), { device });
    const width = linear.description.inputs[0].shape!.at(-1)!;
    for (const tokens of [1, 20, 200]) {
      const [rows, image] = [
        tensor.randn([1, tokens, width], { device }),
        tensor.randn([1, width, 1, tokens], { device }),
      ];
      const [ofConv, ofLinear] = await race(
        await timerOf(() => conv.predict({ x: image }).y.data(), CALLS),
        await timerOf(() => linear.predict({ x: rows }).y.data(), CALLS),
      );
      const ratio = (ofConv / ofLinear).toFixed(2);
      console.log(`  1 × 1 convolutions, ${weights}, ${tokens} tokens: ${ratio} times linear layers' ${ms(ofLinear)}`);
    }
  }
}

export function first(): void {
  const script = fileURLToPath(new URL("first.js", import.meta.url));
  for (const name of [...NETWORKS, INT4_DECODER]) {
    const cache = mkdtempSync(join(tmpdir(), "metalbook-bench-"));
    execFileSync(process.execPath, [script, name], {
      stdio: "inherit",
      env: { ...process.env, XDG_CACHE_HOME: cache },
    });
    rmSync(cache, { recursive: true });
  }
}
