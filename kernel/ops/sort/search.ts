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

/** A CPU thread takes this many searches a step at a time, so that their loads overlap. */
const TOGETHER = 32;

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
      shader.positions({ length, count: values.size });
      shader.scalar("each", "uint", (values.size * length) / sorted.size);
      const [{ index }, type] = [shader, DTYPES[sorted.dtype].computed];
      const together = shader.serial ? TOGETHER : 1;
      const each = (statements: string): string => `for (${index} k = 0; k < ${together}; k++) {
        ${statements}
      }`;
      const step = (at: string, by: string): string => `
        ${type} x = xs[k], e = ${type}(sorted[firsts[k] + ${at}]);
        firsts[k] += ${by} & (${index}(0) - ${index}(${GOES_BEFORE[side]}));`;
      // Every search takes the same steps, so there is no branch to mispredict.
      const body = `
        ${index} owns[${together}], rows[${together}], firsts[${together}];
        ${type} xs[${together}];
        ${each(`owns[k] = min(id * ${index}(${together}) + k, p.count - 1);
        firsts[k] = rows[k] = ${sorted.shape.length > 1 ? "uint(owns[k]) / p.each * p.length" : "0"};
        xs[k] = ${type}(values[owns[k]]);`)}
        for (${index} count = p.length; count > 1; count -= count >> 1) ${each(step("(count >> 1) - 1", "(count >> 1)"))}
        ${each(`${step("0", "1")}\nplaces[owns[k]] = firsts[k] - rows[k];`)}`;
      shader.runThreads(body, Math.ceil(values.size / together), together * Math.log2(length));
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
