// One number from all the elements of many tensors.

import { inheritChecks } from "../../graph/checks.js";
import { checkSameDevice } from "../../graph/compute.js";
import { definePrimitive } from "../../graph/primitive.js";
import { acrossLanes, foldHalves } from "../../graph/shaders/lanes.js";
import { COOPERATIVE_GROUP } from "../../graph/shaders/shader.js";
import { styleOf } from "../../graph/shaders/style.js";
import { allocate, type Value } from "../../graph/value.js";
import { widen } from "../elementwise/apply.js";
import { eq, isFinite, mul, not, square } from "../elementwise/elementwise.js";
import { sum } from "../reduce/reduce.js";
import { blockSize, inOrder, runTogether, type Pattern } from "./launch.js";
import { eachOfThread } from "./map.js";

const PER_THREAD = 8;
/** Enough running totals to fill several of a CPU's vectors. */
const WAYS = 64;

/** Each block writes its own sum, so the total depends neither on the launches nor on the order of threads. */
const SUM: Pattern = {
  name: "sum_each",
  perThread: PER_THREAD,
  serial({ fused, position, strides, results: [result] }) {
    const { before, inside } = fused.aroundLoop(position, strides);
    const addAll = (count: string): string => `
      for (long k = 0; k < ${count}; k++) {
        long i = first + k;
        ${inside}totals[k] += ${result};
      }`;
    return `${before}
      float totals[${WAYS}] = {};
      for (; first + ${WAYS} <= end; first += ${WAYS}) {
        ${addAll(`${WAYS}`)}
      }
      ${addAll("end - first")}
      ${foldHalves("totals", WAYS, "add_floats")}
      out0[start0 + block] = totals[0];`;
  },
  cooperative(element, shader) {
    shader.position("lanes", COOPERATIVE_GROUP);
    return `
      threadgroup float scratch[32];
      float total = 0.0f;
      ${eachOfThread(element, PER_THREAD, `total += ${element.results[0]};`)}
      ${acrossLanes("total", "float", "add_floats", "scratch")}
      if (lane == 0) out0[start0 + block] = total;`;
  },
  helper: "inline float add_floats(float a, float b) { return a + b; }",
};

/** `term` gives float32. */
function sumOverAll(values: readonly Value[], term: (value: Value) => Value): Value {
  const [{ device }] = values;
  const step = blockSize({ serial: styleOf(device) === "serial" }, SUM);
  const starts = [0];
  for (const { size } of values) starts.push(starts.at(-1)! + Math.ceil(size / step));
  const sums = allocate(device, "float32", [starts.at(-1)!], inheritChecks(values));
  runTogether(
    SUM,
    values.map((value, at) => ({ results: [term(inOrder(value))], targets: [{ value: sums, offset: starts[at] }] })),
  );
  return sum(sums, { axes: [0] });
}

const squares = definePrimitive({
  name: "sumOfSquares",
  shape: () => [{ dtype: "float32", shape: [] }],
  gradient: ([gradient], { inputs, wanted }) =>
    inputs.map((input, at) => (wanted[at] ? mul(mul(widen(input), 2), gradient!) : undefined)),
  implementations: [(values) => [sumOverAll(values, (value) => square(widen(value)))]],
});

const finiteness = definePrimitive({
  name: "allFinite",
  shape: () => [{ dtype: "bool", shape: [] }],
  gradient: "none",
  implementations: [
    (values) => [
      eq(
        sumOverAll(values, (value) => widen(not(isFinite(value)))),
        0,
      ),
    ],
  ],
});

/** The sum of the squares of all the values' elements, in float32. */
export function sumOfSquares(operation: string, values: readonly Value[]): Value {
  checkSameDevice(operation, values);
  return squares(values, undefined)[0];
}

/** A single bool. */
export function allFinite(operation: string, values: readonly Value[]): Value {
  checkSameDevice(operation, values);
  return finiteness(values, undefined)[0];
}
