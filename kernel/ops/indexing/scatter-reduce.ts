// Scatters whose updates multiply, divide or bound what is there.

import { inheritChecks } from "../../graph/checks.js";
import { DTYPES, isFloat } from "../../graph/dtype.js";
import { copyOf, stored } from "../../graph/evaluate.js";
import { definePrimitive } from "../../graph/primitive.js";
import { Shader } from "../../graph/shaders/shader.js";
import { sizeOf } from "../../graph/shape.js";
import type { Value } from "../../graph/value.js";

export type Reducer = "mul" | "div" | "max" | "min";

/** Updates rows in the order of their indices, with one thread for each column. */
function byShader([value, indices, updates]: readonly Value[], reducer: Reducer): Value[] {
  const original = stored(value);
  const result = copyOf(value, inheritChecks([value, indices, updates]));
  const { stored: storedType, computed } = DTYPES[value.dtype];
  const div = isFloat(value.dtype) ? "a / b" : "b == 0 ? 0 : long(a) / long(b)";
  const combined = { mul: "a * b", div, max: "a > b ? a : b", min: "a < b ? a : b" }[reducer];
  const width = sizeOf(value.shape.slice(1));
  const shader = new Shader(value.device, "scatter_reduce");
  shader.input("original", original);
  shader.input("indices", stored(indices));
  shader.input("updates", stored(updates));
  shader.output("out", result);
  shader.positions({ count: indices.size, width });
  const body = `
    // A shader may be run again after an interrupt, so it starts from the original, never from what it wrote.
    for (${shader.index} which = 0; which < p.count; which++) {
      ${shader.index} to = indices[which] * p.width + id;
      out[to] = original[to];
    }
    for (${shader.index} which = 0; which < p.count; which++) {
      ${shader.index} to = indices[which] * p.width + id;
      ${computed} a = ${computed}(out[to]), b = ${computed}(updates[which * p.width + id]);
      out[to] = ${storedType}(${combined});
    }`;
  shader.runThreads(body, width, indices.size);
  return [result];
}

const reduceRows = definePrimitive<Reducer>({
  name: "scatterReduce",
  shape: ([value]) => [value],
  gradient(_, { params: reducer }) {
    throw new TypeError(`A gradient cannot pass through a scatter by ${reducer}.`);
  },
  implementations: [byShader],
});

/** Along the first axis. `indices` is a vector that is in range, and `updates` has a row for each, in the value's dtype. */
export function scatterReduce(value: Value, indices: Value, updates: Value, reducer: Reducer): Value {
  return reduceRows([value, indices, updates], reducer)[0];
}
