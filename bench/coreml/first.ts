// A model's first prediction on the CPU, and what other lengths then compile. Give it a process and an empty cache of its own.
import { readdirSync, statSync } from "node:fs";
import { join } from "node:path";
import { coreml, metal, tensor } from "metalbook";
import { arraysOf, INT4_DECODER, packageOf } from "./race.js";

const LENGTHS = [127, 300, 512, 64, 33, 9, 5, 2, 1];

const [name] = process.argv.slice(2);
const device = metal.devices().find(({ backend }) => backend === "cpu")!;
const cache = join(process.env.XDG_CACHE_HOME!, "metalbook", "shaders");
/** The other files hold outlines. */
const countBuilds = (): number => readdirSync(cache).filter((file) => statSync(join(cache, file)).mode & 0o100).length;

const model = await coreml.load(packageOf(name), { device });
const { expected: _, ...example } = name === INT4_DECODER ? { expected: undefined } : await arraysOf(name, device);

async function predict(length?: number): Promise<void> {
  const ones = Array<number>(length ?? 128).fill(1);
  if (name === INT4_DECODER) return void (await coreml.generate(model, { prompt: ones, maxTokens: 3, temperature: 0 }));
  const resized = Object.keys(example).map((key) => [key, tensor([ones], { dtype: "int32", device })]);
  model.predict(length ? Object.fromEntries(resized) : example).y.data();
}

const start = performance.now();
await predict();
const [seconds, builds] = [(performance.now() - start) / 1000, countBuilds()];
let report = `  ${name}: the first prediction takes ${seconds.toFixed(2)} s, and compiles ${builds}`;
if (!("image" in example)) {
  const counts: number[] = [];
  for (const length of LENGTHS) {
    const before = countBuilds();
    await predict(length);
    counts.push(countBuilds() - before);
  }
  report += `; lengths of ${LENGTHS.join(", ")} then compile ${counts.join(", ")}`;
}
console.log(report);
