// Rotary embeddings as MIL ops, in the form that Hugging Face's Llama has them.

import { positions as countAlong, type Value } from "../../graph/value.js";
import type { Rotation } from "../../ops/rope/rope.js";
import { astype } from "../../ops/elementwise/apply.js";
import { add, cos, mul, sin } from "../../ops/elementwise/elementwise.js";
import { concat, stack } from "../../ops/shapes/concat.js";
import { reshape } from "../../ops/shapes/views.js";
import type { Builder, Lowering, Var } from "./builder.js";
import { gathered, sliced } from "./shapes.js";

const WAVES = { cos, sin };

/** Joins what the first features of the pairs get, and what the second do. */
function paired(b: Builder, values: readonly Var[], interleave: boolean): Var {
  const [{ dtype, shape }] = values;
  return b.op("concat", { values, axis: -1, interleave }, dtype, shape.with(-1, 2 * shape.at(-1)!));
}

/** The cosine or the sine for each feature, from `places` of [batch, 1, rows]. float16 cannot hold the angles accurately. */
function waveOf(b: Builder, type: keyof typeof WAVES, places: Var, frequencies: Value, rotation: Rotation): Var {
  const { offset, scale, interleaved, isInverse } = rotation;
  const [factor, run] = [type === "sin" && isInverse ? -scale : scale, b.runs.get(places)];
  if (run && b.isConstant(frequencies)) {
    const shape = [run.capacity, 2 * frequencies.size];
    const table = (): Value => {
      const all = astype(countAlong(frequencies.device, [run.capacity, 1], [1, 0]), "float32");
      const half = mul(WAVES[type](mul(add(all, offset), frequencies)), factor);
      return interleaved ? reshape(stack([half, half], 2), shape) : concat([half, half], 1);
    };
    const role = `${type} ${factor} ${offset} ${interleaved}`;
    return gathered(b, b.derived(frequencies, role, b.precision, shape, table), places, 0);
  }
  const column = b.cast(b.reshape(places, [...places.shape, 1]), "float32");
  const angles = b.pair("mul", offset === 0 ? column : b.pair("add", column, offset), b.of(frequencies, "float32"));
  const plain = b.on(type, angles);
  const half = b.cast(factor === 1 ? plain : b.pair("mul", plain, factor), b.precision);
  return paired(b, [half, half], interleaved);
}

export const rope: Lowering = (b, [{ shape }], [value, frequencies, given]: Value[], rotation: Rotation) => {
  const [whole, pairs, rows] = [b.of(value, b.precision), frequencies.size, shape[2]];
  const counted = given ? b.of(given, b.isConstant(given) ? "float32" : undefined) : b.range(0, rows);
  const places = b.reshape(counted, [given?.shape[0] ?? 1, 1, rows]);
  const [cosines, sines] = (["cos", "sin"] as const).map((type) => waveOf(b, type, places, frequencies, rotation));
  const part = (of: Var, start: number, stop: number, step: number = 1): Var =>
    sliced(b, of, ["...", [start, stop, step]], shape.with(3, Math.ceil((stop - start) / step)));
  const x = 2 * pairs < shape[3] ? part(whole, 0, 2 * pairs) : whole;
  const [first, second] = [0, 1].map((at) =>
    rotation.interleaved ? part(x, at, 2 * pairs, 2) : part(x, at * pairs, (at + 1) * pairs),
  );
  const across = paired(b, [b.pair("mul", second, -1), first], rotation.interleaved);
  const turned = b.pair("add", b.pair("mul", x, cosines), b.pair("mul", across, sines));
  return x === whole ? turned : b.concat([turned, part(whole, 2 * pairs, shape[3])], 3);
};
