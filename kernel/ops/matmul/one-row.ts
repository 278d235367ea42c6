// One row times a matrix, or a stack of such products, as a decoder has for weights of [inputs, outputs] and for
// attention by hand. It is one launch that reads each matrix once, and its sizes are arguments.

import { DTYPES, isFloat } from "../../graph/dtype.js";
import { asStrided } from "../../graph/evaluate.js";
import { callRoutine, cpuRoutine, enoughTasks, evenPart, routineBackend } from "../../graph/routine.js";
import { PACK } from "../../graph/shaders/packs.js";
import { Shader } from "../../graph/shaders/shader.js";
import { styleOf } from "../../graph/shaders/style.js";
import { planWalk } from "../../graph/shaders/walk.js";
import { broadcastStrides, contiguousStrides, sizeOf, type Shape } from "../../graph/shape.js";
import type { Value, View } from "../../graph/value.js";
import type { Method, Product } from "./product.js";

/** A smaller matrix is left to a reduction, and so is a deeper one, which needs its depth split. */
const [LEAST_ELEMENTS, MOST_DEPTH] = [2 ** 12, 2 ** 14];
/** The widest vector of any CPU, in floats. */
const VECTOR = 16;
/** In columns. A CPU reads narrow strips slowly. */
const STRIP = { least: 256, most: 4096 };
/** Longer dot products do as well in a reduction. */
const MOST_DOT = 256;
/** Past this a launch counts for little, and a GPU's library is better tuned. */
const MOST_GPU_ELEMENTS = 2 ** 24;
const [THREADS, ENOUGH_GROUPS, MOST_ACROSS, IN_FLIGHT] = [512, 128, 8, 4];

/** How a value lies in memory, or will. */
function layoutOf({ form, shape }: Value): Pick<View, "strides" | "offset"> {
  return form.kind === "view" && form.base ? form : { strides: contiguousStrides(shape), offset: 0 };
}

/** The walk over the batch, through the rows and then through the matrices. */
function walkOf(batch: Shape, operands: readonly Value[]): ReturnType<typeof planWalk> {
  const steps = operands.map((each) => broadcastStrides(each.shape.slice(0, -2), layoutOf(each).strides, batch));
  return planWalk(batch, batch.keys(), steps);
}

/** How many elements a GPU's thread loads at once. */
const packOf = ({ dtype }: Value): number => 16 / DTYPES[dtype].bytes;

function suitsGpu({ b, columns }: Product): boolean {
  const { strides, offset } = layoutOf(b);
  const whole = b.form.kind === "view" ? b.form.base!.size : b.size;
  const steps = [offset, whole, columns, ...strides.filter((_, axis) => b.shape[axis] > 1).slice(0, -1)];
  return strides.at(-1) === 1 && b.size <= MOST_GPU_ELEMENTS && steps.every((step) => step % packOf(b) === 0);
}

function suits(product: Product): boolean {
  const { a, b, bias, precision, dtype, batch, transposesLeft, rows, depth, columns } = product;
  const isPlain = rows === 1 && !bias && !transposesLeft && isFloat(dtype) && dtype === precision && b.dtype === dtype;
  const isInMemory = b.form.kind === "stored" || (b.form.kind === "view" && b.form.base !== undefined);
  if (!isPlain || !isInMemory || columns === 1 || b.size < LEAST_ELEMENTS || depth > MOST_DEPTH) return false;
  const isRowDense = a.dtype === dtype && layoutOf(a).strides.at(-1) === 1;
  // Two levels of batch allow for heads that share their keys.
  if (!isRowDense || walkOf(batch, [a, b]).length > 2) return false;
  if (styleOf(a.device) === "cooperative") return suitsGpu(product);
  const [down, across] = layoutOf(b).strides.slice(-2);
  const isOfDots = down === 1 && depth % VECTOR === 0 && depth <= MOST_DOT;
  return routineBackend(a.device) === "cpu" && (across === 1 || isOfDots);
}

/** The fields of `Problem` in row-product.h, up to `step`. */
function describe({ a: x, b, batch, depth, columns }: Product): Record<string, number> {
  const [inner, outer = inner] = walkOf(batch, [x, b]).toReversed();
  const { strides, offset } = layoutOf(b);
  return {
    x_start: layoutOf(x).offset,
    x_outer: outer.strides[0],
    x_inner: inner.strides[0],
    b_start: offset,
    b_outer: outer.strides[1],
    b_inner: inner.strides[1],
    inner: inner.length,
    depth,
    columns,
    step: strides.at(strides.at(-1) === 1 ? -2 : -1)!,
  };
}

function onCpu({ b, dtype, shape, batch, columns }: Product, inputs: Value[], fields: Record<string, number>): Value {
  const [count, isAlongDepth] = [sizeOf(batch), layoutOf(b).strides.at(-1) !== 1];
  const share = Math.ceil((count * columns) / enoughTasks());
  const strip = evenPart(columns, Math.min(Math.max(share, STRIP.least), STRIP.most), VECTOR);
  const routine = cpuRoutine(b.device, "row-product", { ELEMENT: DTYPES[dtype].stored, MAX_STRIP: STRIP.most });
  const integers = [...Object.values(fields), strip, Number(isAlongDepth)];
  return callRoutine({ ...routine, inputs, integers, tasks: count * Math.ceil(columns / strip) }, dtype, shape);
}

/** A threadgroup takes a strip that is `across` packs wide. Its threads share out the depth, and then add up. */
const BODY = `
  threadgroup float parts[${THREADS / 32}][${MOST_ACROSS} * WIDTH];
  uint item = group / p.strips, left = group % p.strips * p.across * WIDTH, own = (lane & (p.across - 1)) * WIDTH;
  uint outer = item / p.inner, inner = item % p.inner, down = ${THREADS} / p.across;
  uint row = p.x_start + outer * p.x_outer + inner * p.x_inner;
  uint matrix = p.b_start + outer * p.b_outer + inner * p.b_inner + min(left + own, p.columns - WIDTH);
  float sums[WIDTH];
  for (uint e = 0; e < WIDTH; e++) sums[e] = 0;
  for (uint first = lane / p.across; first < p.depth; first += ${IN_FLIGHT} * down) {
    Pack<Element, WIDTH> packs[${IN_FLIGHT}];
    float factors[${IN_FLIGHT}];
    #pragma unroll
    for (uint k = 0; k < ${IN_FLIGHT}; k++) {
      uint at = min(first + k * down, p.depth - 1);
      packs[k] = *(device const Pack<Element, WIDTH>*)(b + (matrix + at * p.step));
      factors[k] = float(x[row + at]);
    }
    #pragma unroll
    for (uint k = 0; k < ${IN_FLIGHT}; k++) {
      #pragma unroll
      for (uint e = 0; e < WIDTH; e++) if (first + k * down < p.depth) sums[e] += factors[k] * float(packs[k].at[e]);
    }
  }
  #pragma unroll
  for (uint e = 0; e < WIDTH; e++) {
    float sum = sums[e];
    #pragma unroll
    for (ushort reach = 2; reach < 32; reach *= 2) if (reach >= p.across) sum += simd_shuffle_xor(sum, reach);
    if (lane % 32 < p.across) parts[lane / 32][own + e] = sum;
  }
  threadgroup_barrier(mem_flags::mem_threadgroup);
  if (lane < p.across * WIDTH && left + lane < p.columns) {
    float total = 0;
    for (uint other = 0; other < ${THREADS / 32}; other++) total += parts[other][lane];
    out[item * p.columns + left + lane] = Element(total);
  }`;

function onGpu({ dtype, shape, batch, columns }: Product, [x, b]: Value[], fields: Record<string, number>): Value {
  const [count, packs] = [sizeOf(batch), columns / packOf(b)];
  // Two packs make the least that memory delivers.
  const across = [MOST_ACROSS, 4].find((each) => count * packs >= each * ENOUGH_GROUPS) ?? 2;
  const strips = Math.ceil(packs / across);
  const shader = new Shader(x.device, "row_product");
  shader.input("x", x);
  shader.input("b", b);
  const result = shader.result("out", dtype, shape);
  shader.positions({ ...fields, across, strips });
  shader.include(PACK);
  shader.include(`typedef ${DTYPES[dtype].stored} Element;\n#define WIDTH ${packOf(b)}u`);
  shader.runGroups(BODY, count * strips, THREADS);
  return result;
}

export const ON_ONE_ROW: Method = {
  suits,
  run(product) {
    const { a, b } = product;
    const inputs = [a, b].map((operand) => asStrided(operand).base);
    return [(styleOf(a.device) === "serial" ? onCpu : onGpu)(product, inputs, describe(product))];
  },
};
