// The ways to compute a product, in order of preference.

import { isFloat, wideFor } from "../../graph/dtype.js";
import { routineBackend } from "../../graph/routine.js";
import { sizeOf } from "../../graph/shape.js";
import { constant, type Value } from "../../graph/value.js";
import { astype } from "../elementwise/apply.js";
import { multiplyByMps, suitsMpsGraph } from "../libraries/mps-graph.js";
import { sum, sumOfProducts } from "../reduce/reduce.js";
import { add } from "../elementwise/elementwise.js";
import { slice } from "../shapes/slice.js";
import { expandDims, reshape, swapAxes } from "../shapes/views.js";
import { ON_CPU } from "./cpu.js";
import { BY_CUBLAS } from "./cublas.js";
import { ON_FEW_ROWS } from "./few-rows.js";
import { ON_ONE_ROW } from "./one-row.js";
import {
  completed,
  isVectorProduct,
  matricesOf,
  multiplicationsOf,
  stacksOf,
  type Method,
  type Product,
} from "./product.js";
import { BY_SHADER } from "./shader.js";
import { DOUBLES_ON_CPU } from "./doubles-cpu.js";

const OF_NOTHING: Method = {
  suits: (product) => multiplicationsOf(product) === 0,
  run: (product) => completed(product, constant(product.a.device, product.dtype, product.shape, 0)),
};

const BY_MPS: Method = {
  suits(product) {
    const { a, precision, batch, rows, depth, columns } = product;
    if (routineBackend(a.device) !== "metal" || !isFloat(precision) || isVectorProduct(product)) return false;
    return suitsMpsGraph(a.device, multiplicationsOf(product), [sizeOf(batch), rows, depth], [...batch, rows, columns]);
  },
  run(product) {
    const [left, right] = stacksOf(product);
    return completed(product, multiplyByMps(left, right, product.shape));
  },
};

const BY_REDUCTION: Method = {
  suits: isVectorProduct,
  run(product) {
    const [a, b] = matricesOf(product, () => true).map((matrices) => astype(matrices, product.precision));
    const [left, right] = [expandDims(a, a.shape.length), expandDims(b, b.shape.length - 2)];
    const dtype = product.bias ? wideFor(product.dtype) : product.dtype;
    return completed(product, sumOfProducts(left, right, { axes: [product.batch.length + 1] }, dtype));
  },
};

/** A result this small, of such long sums, would leave most cores idle. */
const DEEP = { results: 64 * 64, depth: { cpu: 2 ** 13, cuda: 2 ** 17, metal: Infinity }, part: 2 ** 11 };
/** These few results would fill no tile. */
const FEWEST_FOR_TILES = 20;

function isDeep(product: Product): boolean {
  const [{ batch, rows, depth, columns }, backend] = [product, routineBackend(product.a.device)];
  if (!backend || depth < DEEP.depth[backend] || batch.length > 0 || rows * columns > DEEP.results) return false;
  return isFloat(product.precision) && !isVectorProduct(product);
}

/** As the sum of the products of parts of the depth. */
const IN_PARTS: Method = {
  suits: isDeep,
  run(product) {
    const { rows, depth, columns } = product;
    if (rows * columns < FEWEST_FOR_TILES) return BY_REDUCTION.run(product);
    const [left, right] = matricesOf(product);
    const partsFrom = (first: number, count: number, length: number): Value => {
      const range = [first, first + count * length] as const;
      const a = swapAxes(reshape(slice(left, [null, range]), [rows, count, length]), 0, 1);
      const b = reshape(slice(right, [range]), [count, length, columns]);
      const plain = { bias: undefined, transposesLeft: false, hasSums: false, dtype: "float32" } as const;
      const stack = { ...product, ...plain, a, b, batch: [count], depth: length, shape: [count, rows, columns] };
      return sum(methodFor(stack).run(stack)[0], { axes: [0] });
    };
    const [whole, rest] = [partsFrom(0, Math.floor(depth / DEEP.part), DEEP.part), depth % DEEP.part];
    return completed(product, rest > 0 ? add(whole, partsFrom(depth - rest, 1, rest)) : whole);
  },
};

const METHODS = [OF_NOTHING, ON_FEW_ROWS, ON_ONE_ROW, IN_PARTS, ON_CPU, BY_MPS, BY_CUBLAS, BY_REDUCTION, BY_SHADER];

const OF_DOUBLES = [OF_NOTHING, BY_REDUCTION, DOUBLES_ON_CPU, BY_CUBLAS, BY_SHADER];

export const methodFor = (product: Product): Method =>
  (product.precision === "float64" ? OF_DOUBLES : METHODS).find((method) => method.suits(product))!;
