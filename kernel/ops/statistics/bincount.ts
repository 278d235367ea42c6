// Counts, or adds weights, by index. Atomics would not be safe to run twice, and would add floats in any order.

import { DTYPES, type DType } from "../../graph/dtype.js";
import { stored } from "../../graph/evaluate.js";
import { definePrimitive } from "../../graph/primitive.js";
import { COOPERATIVE_GROUP, Shader } from "../../graph/shaders/shader.js";
import { TEAM } from "../../graph/shaders/team.js";
import { styleOf } from "../../graph/shaders/style.js";
import { constant, type Value } from "../../graph/value.js";
import { astype } from "../elementwise/apply.js";
import { gather } from "../indexing/gather.js";
import { scatterCopy } from "../indexing/scatter-shader.js";
import { resultOfTotal, sum, totalDType } from "../reduce/reduce.js";
import { reshape } from "../shapes/views.js";

/** With more bins, blocks would leave a GPU too few threads. */
const MOST_BINS_ON_GPU = 4096;

/** Each thread has bins of its own for a block of the indices. Short blocks also keep a float32 sum accurate. */
function byBlocks(indices: Value, weights: Value | undefined, bins: number, dtype: DType): Value {
  const shader = new Shader(indices.device, "count_in_blocks");
  const block = shader.serial ? Math.max(4 * bins, 4096) : Math.max(bins, 256);
  shader.input("indices", stored(indices));
  if (weights) shader.input("weights", stored(weights));
  const totals = shader.result("totals", weights ? dtype : "uint32", [Math.ceil(indices.size / block), bins]);
  shader.positions({ bins, block, count: indices.size });
  const [{ index }, type] = [shader, DTYPES[totals.dtype].stored];
  const body = `
    device ${type}* own = totals + id * p.bins;
    ${index} first = id * p.block, end = first + min(p.block, p.count - first);
    for (${index} bin = 0; bin < p.bins; bin++) own[bin] = 0;
    for (${index} at = first; at < end; at++) own[indices[at]] += ${weights ? `${type}(weights[at])` : "1u"};`;
  shader.runThreads(body, totals.shape[0], block);
  return sum(totals, { axes: [0] });
}

/** Enough threadgroups to fill a GPU. */
const COUNTING_GROUPS = 512;

/** Each threadgroup counts in its own memory, where the order of whole numbers' additions does not matter. */
function byThreadgroups(indices: Value, bins: number): Value {
  const shader = new Shader(indices.device, "count_in_threadgroups");
  const groups = Math.min(Math.ceil(indices.size / Math.max(4 * bins, 16 * COOPERATIVE_GROUP)), COUNTING_GROUPS);
  shader.input("indices", stored(indices));
  const totals = shader.result("totals", "uint32", [groups, bins]);
  shader.positions({ bins, groups, count: indices.size });
  shader.include(TEAM.cooperative);
  const eachBin = `for (uint bin = lane; bin < p.bins; bin += ${COOPERATIVE_GROUP})`;
  const body = `
    threadgroup Cell counts[${MOST_BINS_ON_GPU}];
    ${eachBin} put(&counts[bin], 0);
    barrier();
    #pragma unroll 4
    for (uint at = group * ${COOPERATIVE_GROUP} + lane; at < p.count; at += p.groups * ${COOPERATIVE_GROUP}) bump(&counts[indices[at]], 1);
    barrier();
    ${eachBin} totals[group * p.bins + bin] = get(&counts[bin]);`;
  shader.runGroups(body, groups, COOPERATIVE_GROUP);
  return sum(totals, { axes: [0] });
}

const countByIndex = definePrimitive<number>({
  name: "bincount",
  alsoTakes: ["float64"],
  shape: (inputs, bins) => [{ dtype: inputs.length > 1 ? totalDType(inputs[1].dtype) : "int64", shape: [bins] }],
  gradient: ([gradient], { inputs: [indices] }) => [undefined, gather(gradient!, indices, 0)],
  implementations: [
    ([indices], _, [{ dtype, shape }]) =>
      indices.size === 0 ? [constant(indices.device, dtype, shape, 0)] : undefined,
    ([indices, weights], bins) =>
      !weights && styleOf(indices.device) === "cooperative" && bins <= MOST_BINS_ON_GPU
        ? [byThreadgroups(indices, bins)]
        : undefined,
    ([indices, weights], bins, [{ dtype }]) =>
      styleOf(indices.device) === "serial" || bins <= MOST_BINS_ON_GPU
        ? [byBlocks(indices, weights, bins, dtype)]
        : undefined,
    ([indices, weights], _, [{ dtype, shape }]) => {
      const updates = weights ? astype(weights, dtype) : constant(indices.device, dtype, indices.shape, 1);
      return [scatterCopy(constant(indices.device, dtype, shape, 0), { indices, updates, axis: 0, how: "add" })];
    },
  ],
});

/** The indices are below `bins`, and the weights have their shape. */
export function bincount(indices: Value, bins: number, weights: Value | undefined): Value {
  const flat = (weights ? [indices, weights] : [indices]).map((value) => reshape(value, [indices.size]));
  const [totals] = countByIndex(flat, bins);
  return weights ? astype(totals, resultOfTotal(weights.dtype)) : totals;
}
