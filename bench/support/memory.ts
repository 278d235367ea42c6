// Linux only.
import { readdirSync, readFileSync } from "node:fs";
import { tensor, type Tensor } from "metalbook";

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

/** Of a model's weights. A tied one counts once. */
export const bytesOf = (model: { state(): Record<string, Tensor> }): number =>
  [...new Set(Object.values(model.state()))].reduce(
    (sum, each) => sum + (each.size * Number(/\d+/.exec(each.dtype))) / 8,
    0,
  );

export const megabytes = (bytes: number): string => `${Math.round(bytes / 1e6)} MB`;

/** The bytes in use with the CPU's host started and idle, and at most while `work` runs. */
export async function peakDuring<Result>(
  work: () => Promise<Result>,
): Promise<{ idle: number; peak: number; result: Result }> {
  tensor([1], { device: "cpu" }).add(1).item();
  const idle = bytesInUse();
  let peak = idle;
  const sample = (): void => void (peak = Math.max(peak, bytesInUse()));
  const sampler = setInterval(sample, SAMPLE_MS);
  const result = await work();
  sample();
  clearInterval(sampler);
  return { idle, peak, result };
}
