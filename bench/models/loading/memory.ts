// The peak memory of loading a model on the CPU, in a process of its own.
import { models } from "metalbook";
import { megabytes, peakDuring } from "../../support/memory.js";

const [name, options] = process.argv.slice(2);
const { idle, peak, result } = await peakDuring(() => models.load(`hf:${name}`, { device: "cpu", ...JSON.parse(options) }));
const weights = [...new Set(Object.values(result.state()))].reduce((sum, each) => sum + (each.size * Number(/\d+/.exec(each.dtype))) / 8, 0);
console.log(
  `  ${name} ${options}: a peak of ${megabytes(peak - idle)} over idle, ` +
    `${((peak - idle) / weights).toFixed(2)} times its ${megabytes(weights)} of weights`,
);
