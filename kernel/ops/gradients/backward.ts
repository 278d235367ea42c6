// Runs a tape backwards.

import { astype } from "../elementwise/apply.js";
import { add } from "../elementwise/elementwise.js";
import { sum } from "../reduce/reduce.js";
import { reshape } from "../shapes/views.js";
import { autocastDType } from "../../graph/precision.js";
import { sameShape } from "../../graph/shape.js";
import { releaseEntry, type Tape } from "../../graph/tape.js";
import { constant, releaseWithScope, scoped, type Value } from "../../graph/value.js";

/** Sums a gradient over the axes along which its input was broadcast, and gives it the input's dtype. */
function fitted(gradient: Value, input: Value): Value {
  if (sameShape(gradient.shape, input.shape)) return astype(gradient, input.dtype);
  const added = gradient.shape.length - input.shape.length;
  const axes = [...gradient.shape.keys()].filter((axis) => gradient.shape[axis] !== (input.shape[axis - added] ?? 1));
  const total = axes.length > 0 ? sum(astype(gradient, "float32"), { axes }) : gradient;
  return reshape(astype(total, input.dtype), input.shape);
}

/** The gradient of a single number with respect to each of `leaves`. Empties the tape, freeing memory as it goes. */
export function backpropagate(tape: Tape, result: Value, leaves: readonly Value[]): Value[] {
  const gradients = new Map<Value, Value>();
  const accumulate = (input: Value, gradient: Value): void => {
    const earlier = gradients.get(input);
    gradients.set(input, (earlier ? add(earlier, gradient) : gradient).retain());
    earlier?.release();
  };
  accumulate(result, constant(result.device, result.dtype, result.shape, 1));

  // Each rule works in the dtypes that its operation used.
  autocastDType.during(undefined, () => {
    for (let entry; (entry = tape.entries.pop());) {
      const { outputs, inputs, rule } = entry;
      const given = outputs.map((output) => gradients.get(output));
      if (given.some((gradient) => gradient !== undefined)) {
        const wanted = inputs.map((input) => tape.tracked.has(input));
        scoped(() =>
          rule(given, wanted).forEach(
            (each, at) => each && wanted[at] && accumulate(inputs[at], fitted(each, inputs[at])),
          ),
        );
        for (const output of outputs) gradients.delete(output);
        for (const gradient of given) gradient?.release();
      }
      releaseEntry(entry);
    }
  });
  for (const gradient of gradients.values()) releaseWithScope(gradient);
  return leaves.map((leaf) => gradients.get(leaf) ?? constant(leaf.device, leaf.dtype, leaf.shape, 0));
}
