// Work along an axis: totals, running totals, orders and statistics.
import { tensor, type Tensor } from "metalbook";
import type { Input } from "../draw.js";
import { FLAT, recipe, SINGLE, type Recipe, type Recipes, type Result } from "../recipe.js";

/** A product of these neither overflows nor vanishes. */
const NEAR_ONE = [0.9999, 1.0001] as const;

/** `@` in the Python stands for the axis. */
function along(ours: (a: Tensor, axis: number) => Result, theirs: string, range?: Input["range"]): Recipe {
  return (draw) => {
    const [shape, axis] = draw.along();
    return { inputs: [draw.main(shape, range)], ours: (a) => ours(a, axis), theirs: theirs.replaceAll("@", `${axis}`) };
  };
}

const whole =
  (ours: (a: Tensor) => Result, theirs: string): Recipe =>
  (draw) => ({ inputs: [draw.main(draw.shape())], ours, theirs });

export const reductions: Recipes = {
  sum: along((a, axis) => a.sum(axis), "a.sum(@)"),
  "sum of all": whole((a) => a.sum(), "a.sum()"),
  mean: along((a, axis) => a.mean(axis), "a.mean(@)"),
  prod: along((a, axis) => a.prod(axis), "a.prod(@)", NEAR_ONE),
  max: along((a, axis) => a.max(axis), "a.amax(@)"),
  min: along((a, axis) => a.min(axis), "a.amin(@)"),
  "max of all": whole((a) => a.max(), "a.max()"),
  argmin: recipe(
    FLAT,
    along((a, axis) => a.argmin(axis), "a.argmin(@)"),
  ),
  argmax: recipe(
    FLAT,
    along((a, axis) => a.argmax(axis), "a.argmax(@)"),
  ),
  any: recipe(
    { ...FLAT, dtypes: ["bool"] },
    along((a, axis) => a.any(axis), "a.any(@)", [0, 1.001]),
  ),
  var: along((a, axis) => a.var(axis), "a.var(@, correction=0)"),
  std: along((a, axis) => a.std(axis), "a.std(@, correction=0)"),
  length: along((a, axis) => a.norm(axis), "torch.linalg.vector_norm(a, dim=@)"),
  logSumExp: along((a, axis) => a.logSumExp(axis), "a.logsumexp(@)"),
  softmax: along((a, axis) => a.softmax(axis), "a.softmax(@)"),
  log_softmax: along((a, axis) => a.logSoftmax(axis), "a.log_softmax(@)"),
  cumsum: along((a, axis) => a.cumsum(axis), "a.cumsum(@)"),
  cumprod: along((a, axis) => a.cumprod(axis), "a.cumprod(@)", NEAR_ONE),
  diff: along((a, axis) => a.diff(axis), "a.diff(dim=@)"),
};

export const orders: Recipes = {
  sort: along((a, axis) => a.sort(axis), "a.sort(dim=@, stable=True).values"),
  argsort: recipe(
    FLAT,
    along((a, axis) => a.argsort(axis), "a.argsort(dim=@, stable=True)"),
  ),
  topK: recipe({ differs: true }, (draw) => {
    const [shape, axis] = draw.along();
    const k = draw.between(1, Math.min(shape[axis], 100));
    return { inputs: [draw.main(shape)], ours: (a) => a.topK(k, axis).values, theirs: `a.topk(${k}, ${axis}).values` };
  }),
  // PyTorch's median is the lower of the middle two.
  ranks: recipe(
    { differs: true },
    along((a, axis) => a.quantile(0.5, axis, { method: "lower" }), "a.median(@).values"),
  ),
  quantile: recipe(SINGLE, (draw) => {
    const [shape, axis] = draw.along(Math.min(draw.size, 2 ** 22));
    // PyTorch works out the rank in float32, which holds three quarters of this length exactly.
    return { inputs: [draw.main(shape)], ours: (a) => a.quantile(0.75, axis), theirs: `a.quantile(0.75, ${axis})` };
  }),
  unique: recipe({ ...FLAT, dtypes: ["float32", "int32", "int64"] }, (draw) => ({
    inputs: [draw.main(draw.shape(), [0, draw.between(10, draw.size)])],
    ours: (a) => a.unique(),
    theirs: "a.unique()",
  })),
  searchSorted: recipe(FLAT, (draw) => ({
    inputs: [draw.dense([draw.length(8, draw.size)]), draw.dense(draw.shape())],
    prepare: { ours: (a) => a.sort(), theirs: "a.sort().values" },
    ours: (a, b) => tensor.searchSorted(a, b),
    theirs: "torch.searchsorted(a, b)",
  })),
  bincount: recipe({ ...FLAT, dtypes: ["int64"] }, (draw) => ({
    inputs: [draw.indices(draw.shape(1), draw.between(4, draw.size))],
    ours: (a) => tensor.bincount(a),
    theirs: "torch.bincount(a)",
  })),
  histogram: recipe({ ...FLAT, ...SINGLE }, (draw) => {
    const bins = draw.between(10, 1000);
    return {
      inputs: [draw.main(draw.shape())],
      ours: (a) => tensor.histogram(a, { bins, range: [-4, 4] }).counts,
      theirs: `torch.histc(a, ${bins}, -4, 4)`,
    };
  }),
};
