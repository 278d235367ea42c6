// The peak memory of loading a language model on the CPU and generating with it, in a process of its own. Linux only.
import { coreml } from "metalbook";
import { megabytes, peakDuring } from "../support/memory.js";

const prompt =
  "The lighthouse keeper climbed the stairs at dusk, lit the lamp, and watched the boats come home. ".repeat(5);
const {
  idle,
  peak,
  result: model,
} = await peakDuring(async () => {
  const loaded = await coreml.load(process.argv[2], { device: "cpu" });
  await coreml.generate(loaded, { prompt, maxTokens: 128, topK: 50, endTokens: [] });
  return loaded;
});

const state = model.description.states.reduce(
  (sum, { shape }) => sum + shape!.reduce((size, length) => size * length, 2),
  0,
);
const [weights, rest] = [model.weightBytes, peak - idle - state];
console.log(
  `  ${model.name}: a peak of ${megabytes(peak)}, less ${megabytes(idle)} idle and ${megabytes(state)} of state, ` +
    `is ${(rest / weights).toFixed(2)} times its ${megabytes(weights)} of weights`,
);
