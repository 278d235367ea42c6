import { checkSameDevice } from "../../graph/compute.js";
import { DTYPES } from "../../graph/dtype.js";
import { stored } from "../../graph/evaluate.js";
import { definePrimitive } from "../../graph/primitive.js";
import { Shader } from "../../graph/shaders/shader.js";
import { formatShape, sameShape } from "../../graph/shape.js";
import { constant, type Value } from "../../graph/value.js";

export type Side = "left" | "right";

/** Whether an element `e` goes before `x`. NaN is the greatest, as in a sort. */
const GOES_BEFORE: Readonly<Record<Side, string>> = {
  left: "(e < x) | ((x != x) & (e == e))",
  right: "(e <= x) | (x != x)",
};

const search = definePrimitive<Side>({
  name: "searchSorted",
  alsoTakes: ["float64"],
  shape: ([sorted, { shape }]) => [{ dtype: sorted.shape.at(-1)! < 2 ** 31 ? "int32" : "int64", shape }],
  gradient: "none",
  implementations: [
    ([sorted], _, [{ dtype, shape }]) => (sorted.size === 0 ? [constant(sorted.device, dtype, shape, 0)] : undefined),
    ([sorted, values], side, [{ dtype, shape }]) => {
      const length = sorted.shape.at(-1)!;
      const shader = new Shader(sorted.device, "search_sorted");
      shader.input("sorted", stored(sorted));
      shader.input("values", stored(values));
      const places = shader.result("places", dtype, shape);
      shader.position("length", length);
      shader.scalar("each", "uint", (values.size * length) / sorted.size);
      const [{ index }, type] = [shader, DTYPES[sorted.dtype].computed];
      // Every search takes the same steps, so there is no branch to mispredict.
      const body = `
        ${index} row = ${sorted.shape.length > 1 ? "id / p.each * p.length" : "0"}, first = row;
        ${type} x = ${type}(values[id]), e;
        for (${index} count = p.length; count > 1; count -= count >> 1) {
          e = ${type}(sorted[first + (count >> 1) - 1]);
          first += (count >> 1) * ${index}(${GOES_BEFORE[side]});
        }
        e = ${type}(sorted[first]);
        places[id] = first - row + ${index}(${GOES_BEFORE[side]});`;
      shader.runThreads(body, values.size, Math.log2(length));
      return [places];
    },
  ],
});

/** Where each of `values` would go in a sorted vector, or in its own row of a stack of them. Both have one dtype. */
export function searchSorted(sorted: Value, values: Value, side: Side): Value {
  checkSameDevice("searchSorted", [sorted, values]);
  const rank = sorted.shape.length;
  if (rank === 0 || (rank > 1 && !sameShape(sorted.shape.slice(0, -1), values.shape.slice(0, -1)))) {
    throw new RangeError(
      `searchSorted: the sorted tensor comes first, and is a vector, or has a row for each row of the values. ` +
        `Got ${formatShape(sorted.shape)} and ${formatShape(values.shape)}.`,
    );
  }
  return search([sorted, values], side)[0];
}
