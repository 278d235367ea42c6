// Writes the Problem of native/host/cuda/cublas.cc.

import { DTYPES, isFloat, wideFor, type DType } from "../../graph/dtype.js";
import { asStrided, copyOf, stored } from "../../graph/evaluate.js";
import { callForOutputs, routineBackend } from "../../graph/routine.js";
import { sizeOf } from "../../graph/shape.js";
import type { Value } from "../../graph/value.js";
import { completed, isVectorProduct, multiplicationsOf, outlinesOf, stacksOf, withBiasOf } from "./product.js";
import type { Method, Product } from "./product.js";
import { rounded } from "./rounding.js";

/** Fewer multiplications than this are not worth loading cuBLAS for. */
const LEAST = 2 ** 17;
/** Past this depth a product needs cuBLAS to split it, which neither our shader nor the epilogue for sums does well. */
const SHALLOW = 1024;
const SETTINGS = { workspaceBytes: 16 << 20 };
const DATA_TYPES: Partial<Record<DType, number>> = { float32: 0, float64: 1, float16: 2, bfloat16: 14 };
/** Of `cublasLtEpilogue_t`. Its ReLU is not used, since some of its kernels turn NaN into 0. */
const [PLAIN, BIAS, SUMS_OF_SECOND] = [1, 4, 512];

/** Whether our shader is sooner done, counting the launches that it saves. It has no tensor cores. */
function suitsShader(product: Product): boolean {
  const { precision, batch, rows, depth, columns } = product;
  if (multiplicationsOf(product) < LEAST) return true;
  // A stack is likely to be attention, for each new length of which cuBLAS would choose a kernel again.
  if (isVectorProduct(product)) return batch.length > 0 && multiplicationsOf(product) <= 2 ** 22;
  // It does the work of whole tiles.
  const work = sizeOf(batch) * sizeOf([rows, depth, columns].map((length) => Math.ceil(length / 16) * 16));
  return work <= (precision === "float32" ? 40e6 : 2 ** 24) && depth <= SHALLOW;
}

/** cuBLASLt has epilogues only for single matrices of ordinary sizes. */
function takesEpilogue({ precision, batch, rows, depth, columns }: Product): boolean {
  return (
    precision !== "float64" &&
    batch.length === 0 &&
    [rows, depth, columns].every((length) => length > 1 && length < 2 ** 20)
  );
}

/** An `Operand`. */
function operandOf(stack: Value): { base: Value; integers: number[] } {
  const { base, strides, offset } = asStrided(stack);
  for (const transposed of [0, 1]) {
    const [outer, inner] = [1 + transposed, 2 - transposed];
    const leading = stack.shape[outer] === 1 ? stack.shape[inner] : strides[outer];
    const isDense = strides[inner] === 1 || stack.shape[inner] === 1;
    if (isDense && leading >= stack.shape[inner] && leading < 2 ** 31 && strides[0] >= 0) {
      return { base, integers: [offset * DTYPES[stack.dtype].bytes, transposed, leading, strides[0]] };
    }
  }
  return operandOf(copyOf(stack));
}

function call(product: Product): Value[] {
  const { a, bias, precision, dtype, batch, rows, depth, columns, hasSums } = product;
  // cuBLAS's matrices are column-major, so it computes bᵀ aᵀ.
  const [second, first] = stacksOf(product).map(operandOf);
  const epilogue = bias ? BIAS : hasSums ? SUMS_OF_SECOND : PLAIN;
  const sizes = [columns, rows, depth, sizeOf(batch), DATA_TYPES[precision]!, DATA_TYPES[dtype]!, epilogue];
  const inputs = [first.base, second.base, ...(bias ? [stored(rounded(bias, dtype))] : [])];
  const integers = [...first.integers, ...second.integers, ...sizes];
  return callForOutputs(
    { routine: a.device.routine("cublas", SETTINGS)!, credit: "cuBLAS", inputs, integers },
    outlinesOf(product),
  );
}

export const BY_CUBLAS: Method = {
  suits: (product) =>
    routineBackend(product.a.device) === "cuda" &&
    isFloat(product.precision) &&
    !suitsShader(product) &&
    Math.max(sizeOf(product.batch), product.rows, product.depth, product.columns) < 2 ** 31 &&
    product.a.device.routine("cublas", SETTINGS) !== undefined,
  run(product) {
    if (takesEpilogue(product) && (!product.hasSums || product.depth <= SHALLOW)) return call(product);
    const dtype = product.bias ? wideFor(product.dtype) : product.dtype;
    return completed(product, call({ ...product, dtype, bias: undefined, hasSums: false })[0]);
  },
  runWith(product, epilogue) {
    const fused = takesEpilogue(product) ? withBiasOf(product, epilogue, epilogue.result) : undefined;
    return fused && call(fused)[0];
  },
};
