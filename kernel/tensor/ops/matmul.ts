import { DTYPES, isFloat, promote, type DType } from "../dtype.js";
import { checkSameDevice, compute } from "../graph/compute.js";
import { constant, type Value } from "../graph/value.js";
import { multiplyMatrices } from "../shaders/matmul.js";
import { broadcastShapes, checkShape, formatShape, sizeOf } from "../shape.js";
import { astype } from "./elementwise.js";
import { REDUCTIONS } from "./reduce.js";
import { expandDims, reshape } from "./views.js";

/** NumPy's matmul: leading axes broadcast, and a vector stands for a row on the left or a column on the right. */
export function matmul(first: Value, second: Value): Value {
  checkSameDevice("matmul", [first, second]);
  const refuse = (reason: string): RangeError =>
    new RangeError(`matmul: cannot multiply ${formatShape(first.shape)} by ${formatShape(second.shape)}: ${reason}.`);
  if (first.shape.length === 0 || second.shape.length === 0) throw refuse("use mul() for a scalar");
  const a = first.shape.length === 1 ? expandDims(first, 0) : first;
  const b = second.shape.length === 1 ? expandDims(second, 1) : second;
  const [rows, depth] = a.shape.slice(-2);
  const [otherDepth, columns] = b.shape.slice(-2);
  if (depth !== otherDepth) throw refuse(`the inner lengths, ${depth} and ${otherDepth}, differ`);
  const batch = broadcastShapes([a.shape.slice(0, -2), b.shape.slice(0, -2)]);
  if (!batch) throw refuse("the leading axes do not broadcast");

  const shape = checkShape("matmul", [...batch, ...(a === first ? [rows] : []), ...(b === second ? [columns] : [])]);
  const common = promote("matmul", a.dtype, b.dtype);
  const dtype = common === "bool" ? "int32" : common;
  if (depth === 0 || sizeOf(shape) === 0) return constant(a.device, dtype, shape, 0);
  const isVectorProduct = (rows === 1 || columns === 1) && sizeOf(shape) * depth < 2 ** 31;
  const product = isVectorProduct ? sumProducts(a, b, dtype) : multiplyMatrices(a, b, batch, dtype);
  return astype(reshape(product, shape), dtype);
}

/** With a vector on one side no element is used twice, so tiles gain nothing over a fused reduction. */
function sumProducts(a: Value, b: Value, dtype: DType): Value {
  const wide = isFloat(dtype) ? "float32" : dtype;
  const type = DTYPES[wide].computed;
  const operands = [expandDims(a, a.shape.length), expandDims(b, b.shape.length - 2)];
  const products = compute("matmul", wide, operands, ([x, y]) => `${type}(${x}) * ${type}(${y})`);
  return REDUCTIONS.sum(products, [products.shape.length - 2], false);
}
