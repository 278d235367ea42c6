// The peak memory of loading a model on the CPU, in a process of its own.
import { models } from "metalbook";
import { bytesOf, megabytes, peakDuring } from "../../support/memory.js";

const [name, options] = process.argv.slice(2);
const { idle, peak, result } = await peakDuring(() =>
  models.load(`hf:${name}`, { device: "cpu", ...JSON.parse(options) }),
);
const weights = bytesOf(result);
console.log(
  `  ${name} ${options}: a peak of ${megabytes(peak - idle)} over idle, ` +
    `${((peak - idle) / weights).toFixed(2)} times its ${megabytes(weights)} of weights`,
);
