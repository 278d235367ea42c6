import { promote } from "../../graph/dtype.js";
import { checkSameDevice } from "../../graph/compute.js";
import { definePrimitive } from "../../graph/primitive.js";
import { constant, type Value } from "../../graph/value.js";
import { productDType } from "../../graph/precision.js";
import { multiplyByRoutine } from "./routines.js";
import { multiplyMatrices } from "./shader.js";
import { broadcastShapes, checkShape, formatShape, sizeOf, type Shape } from "../../graph/shape.js";
import { astype } from "../elementwise/apply.js";
import { sumOfProducts } from "../reduce/reduce.js";
import { expandDims, reshape, swapAxes } from "../shapes/views.js";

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
  const dtype = common === "bool" ? "int32" : productDType(common);
  // Against one matrix, a stack is just more rows. That also makes the matrix's gradient a single product.
  const flat = batch.length > 0 && b.shape.length === 2;
  const left = flat ? reshape(a, [sizeOf(batch) * rows, depth]) : a;
  return reshape(multiply([astype(left, dtype), astype(b, dtype)], flat ? [] : batch)[0], shape);
}

/** With a vector on one side no element is used twice, so tiles gain nothing over a fused reduction. */
function isVectorProduct({ shape: left }: Value, shape: Shape): boolean {
  return (shape.at(-2) === 1 || shape.at(-1) === 1) && sizeOf(shape) * left.at(-1)! < 2 ** 31;
}

/** Of two stacks of one dtype, which broadcast to the batch. */
const multiply = definePrimitive<Shape>({
  name: "matmul",
  shape: ([a, b], batch) => [{ dtype: a.dtype, shape: [...batch, a.shape.at(-2)!, b.shape.at(-1)!] }],
  gradient: ([gradient], { inputs: [a, b], wanted }) => [
    wanted[0] ? matmul(gradient!, swapAxes(b, -1, -2)) : undefined,
    wanted[1] ? matmul(swapAxes(a, -1, -2), gradient!) : undefined,
  ],
  implementations: [
    ([a], _, [{ dtype, shape }]) =>
      a.shape.at(-1) === 0 || sizeOf(shape) === 0 ? [constant(a.device, dtype, shape, 0)] : undefined,
    ([a, b], batch, [{ shape }]) => {
      const product = multiplyByRoutine(a, b, batch, isVectorProduct(a, shape));
      return product && [product];
    },
    ([a, b], _, [{ dtype, shape }]) => {
      if (!isVectorProduct(a, shape)) return undefined;
      const [left, right] = [expandDims(a, a.shape.length), expandDims(b, b.shape.length - 2)];
      return [sumOfProducts(left, right, { axes: [shape.length - 1] }, dtype)];
    },
    ([a, b], batch, [{ dtype }]) => [multiplyMatrices(a, b, batch, dtype)],
  ],
});
