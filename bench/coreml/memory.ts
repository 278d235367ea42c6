// The peak memory of loading a language model on the CPU and generating with it, in a process of its own. Linux only.
import { readdirSync, readFileSync } from "node:fs";
import { coreml, tensor } from "metalbook";

const SAMPLE_MS = 10;

/** Of this process and its device host. Memory that they share counts once. */
function bytesInUse(): number {
  const tasks = readdirSync("/proc/self/task");
  const children = tasks.flatMap((task) =>
    readFileSync(`/proc/self/task/${task}/children`, "utf8").split(" ").filter(Boolean),
  );
  const sizes = ["self", ...children].map(
    (pid) => /^Pss: +(\d+)/m.exec(readFileSync(`/proc/${pid}/smaps_rollup`, "utf8"))![1],
  );
  return 1024 * sizes.reduce((sum, size) => sum + Number(size), 0);
}

tensor([1], { device: "cpu" }).add(1).item();
const idle = bytesInUse();
let peak = idle;
const sample = (): void => void (peak = Math.max(peak, bytesInUse()));
const sampler = setInterval(sample, SAMPLE_MS);
const model = await coreml.load(process.argv[2], { device: "cpu" });
const prompt =
  "The lighthouse keeper climbed the stairs at dusk, lit the lamp, and watched the boats come home. ".repeat(5);
await coreml.generate(model, { prompt, maxTokens: 128, topK: 50, endTokens: [] });
sample();
clearInterval(sampler);

const state = model.description.states.reduce(
  (sum, { shape }) => sum + shape!.reduce((size, length) => size * length, 2),
  0,
);
const [weights, rest] = [model.weightBytes, peak - idle - state];
const megabytes = (bytes: number): string => `${Math.round(bytes / 1e6)} MB`;
console.log(
  `  ${model.name}: a peak of ${megabytes(peak)}, less ${megabytes(idle)} idle and ${megabytes(state)} of state, ` +
    `is ${(rest / weights).toFixed(2)} times its ${megabytes(weights)} of weights`,
);
