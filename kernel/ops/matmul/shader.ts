// The portable product. It rounds its operands as it reads them, and does any epilogue, so a small layer is one launch.

import { DTYPES, isFloat, wideFor } from "../../graph/dtype.js";
import { SOURCE, type Epilogue } from "../../graph/epilogue.js";
import { asStrided, stored } from "../../graph/evaluate.js";
import { Fused } from "../../graph/shaders/fuse.js";
import { Shader } from "../../graph/shaders/shader.js";
import { combineTerms, locate, planWalk } from "../../graph/shaders/walk.js";
import { broadcastStrides, sizeOf, type Shape } from "../../graph/shape.js";
import { Trace } from "../../graph/trace.js";
import type { Value } from "../../graph/value.js";
import { matricesOf, type Method, type Product } from "./product.js";
import { bodyOf, THREADS, type Tiling } from "./tiles.js";

/** The largest tile of which there are enough for a GPU. */
function tileOf({ precision, batch, rows, columns }: Product): Tiling["side"] {
  const tiles = (side: number): number => sizeOf(batch) * Math.ceil(rows / side) * Math.ceil(columns / side);
  if (!isFloat(precision) || precision === "float64") return 64;
  const narrowest = Math.min(rows, columns);
  return narrowest > 32 && tiles(64) >= 192 ? 64 : narrowest > 16 && tiles(32) >= 96 ? 32 : 16;
}

/** Passes a stack of matrices as `name`, and gives the strides of the stack over `batch`. `along` is the depth's axis. */
function passMatrices(shader: Shader, name: string, value: Value, batch: Shape, along: -1 | -2): number[] {
  const { base, strides, offset } = asStrided(value);
  shader.input(name, base);
  shader.position(`${name}_start`, offset);
  shader.position(`${name}_along`, strides.at(along)!);
  shader.position(`${name}_across`, strides.at(-3 - along)!);
  return broadcastStrides(value.shape.slice(0, -2), strides, batch);
}

/** Declares the result, and gives the MSL that stores `total`, the sum for `row` and `column`. */
function passResult(shader: Shader, { bias, dtype, shape }: Product, epilogue?: Epilogue): [Value, string] {
  if (bias) shader.input("bias", stored(bias));
  let element = `${DTYPES[dtype].stored}(total${bias ? ` + ${DTYPES[wideFor(dtype)].computed}(bias[column])` : ""})`;
  let steps = "";
  if (epilogue) {
    const fused = new Fused(shader, new Trace(epilogue.result), { isStored: true });
    const located = locate(shader, planWalk(shape, shape.keys(), fused.strides), "at");
    const { before, inside } = fused.aroundLoop(combineTerms(located), []);
    steps = `${DTYPES[dtype].computed} ${SOURCE} = ${element};\n${located.setup}${before}${inside}`;
    element = `${DTYPES[epilogue.result.dtype].stored}(${fused.result})`;
  }
  const store = `if (row < p.rows && column < p.columns) {
    ${shader.index} at = (matrix * p.rows + row) * p.columns + column;
    ${steps}out[at] = ${element};
  }`;
  return [shader.result("out", epilogue?.result.dtype ?? dtype, shape), store];
}

function run(product: Product, epilogue?: Epilogue): Value[] {
  const { precision, batch, rows, depth, columns, hasSums } = product;
  const [a, b] = matricesOf(product, ({ form }) => form.kind !== "computed");
  const side = tileOf(product);
  const shader = new Shader(a.device, "matmul");
  const stacks = [passMatrices(shader, "a", a, batch, -1), passMatrices(shader, "b", b, batch, -2)];
  const { setup, terms } = locate(shader, planWalk(batch, batch.keys(), stacks), "matrix");
  const [result, store] = passResult(shader, product, epilogue);
  const sums = hasSums ? [shader.result("row_sums", "float32", [rows])] : [];
  const [down, across] = [Math.ceil(rows / side), Math.ceil(columns / side)];
  shader.positions({ rows, depth, columns, down, across });
  const { index } = shader;
  const findMatrices = `${setup}${index} a_matrix = p.a_start${terms[0]}, b_matrix = p.b_start${terms[1]};`;
  const body = bodyOf({ side, precision, dtypes: [a.dtype, b.dtype], hasSums, index, findMatrices, store });
  shader.runGroups(body, sizeOf(batch) * down * across, THREADS);
  return [result, ...sums];
}

export const BY_SHADER: Method = { suits: () => true, run, runWith: (product, epilogue) => run(product, epilogue)[0] };
