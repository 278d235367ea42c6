// The ways to compute a product, in order of preference.

import { isFloat, wideFor } from "../../graph/dtype.js";
import { routineBackend } from "../../graph/routine.js";
import { sizeOf } from "../../graph/shape.js";
import { constant } from "../../graph/value.js";
import { astype } from "../elementwise/apply.js";
import { multiplyByMps, suitsMpsGraph } from "../libraries/mps-graph.js";
import { sumOfProducts } from "../reduce/reduce.js";
import { expandDims } from "../shapes/views.js";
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

const METHODS = [OF_NOTHING, ON_FEW_ROWS, ON_ONE_ROW, ON_CPU, BY_MPS, BY_CUBLAS, BY_REDUCTION, BY_SHADER];

const OF_DOUBLES = [OF_NOTHING, BY_REDUCTION, DOUBLES_ON_CPU, BY_SHADER];

export const methodFor = (product: Product): Method =>
  (product.precision === "float64" ? OF_DOUBLES : METHODS).find((method) => method.suits(product))!;
