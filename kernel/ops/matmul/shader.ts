import { DTYPES, isFloat, type DType } from "../../graph/dtype.js";
import { asStrided } from "../../graph/evaluate.js";
import type { Value } from "../../graph/value.js";
import { broadcastStrides, sizeOf, type Shape } from "../../graph/shape.js";
import { Shader } from "../../graph/shaders/shader.js";
import { locate, planWalk } from "../../graph/shaders/walk.js";

/** A threadgroup's tile is TILE × TILE, of which each of its 256 threads holds 4 × 4. */
const TILE = 64;
const TILE_DEPTH = 16;

/** Passes a stack of matrices as `name`, with its strides, and gives the strides of the stack over `batch`. */
function passMatrices(shader: Shader, name: string, value: Value, batch: Shape): number[] {
  const { base, strides, offset } = asStrided(value);
  shader.input(name, base);
  shader.position(`${name}_start`, offset);
  shader.position(`${name}_row`, strides.at(-2)!);
  shader.position(`${name}_column`, strides.at(-1)!);
  return broadcastStrides(value.shape.slice(0, -2), strides, batch);
}

/** Multiplies stacks of matrices that are not empty, and whose stacks broadcast to `batch`. */
export function multiplyMatrices(a: Value, b: Value, batch: Shape, dtype: DType): Value {
  const [rows, depth] = a.shape.slice(-2);
  const columns = b.shape.at(-1)!;
  const { stored } = DTYPES[dtype];
  // Unsigned sums wrap, and have the same low bits as signed ones.
  const type = isFloat(dtype) ? "float" : DTYPES[dtype].bytes === 8 ? "ulong" : "uint";
  const shader = new Shader(a.device, "matmul");
  const stacks = [passMatrices(shader, "a", a, batch), passMatrices(shader, "b", b, batch)];
  const { setup, terms } = locate(shader, planWalk(batch, batch.keys(), stacks), "matrix");
  const product = shader.result("out", dtype, [...batch, rows, columns]);
  const down = Math.ceil(rows / TILE);
  const across = Math.ceil(columns / TILE);
  shader.positions({ rows, depth, columns, down, across });
  const tiles = sizeOf(batch) * down * across;

  const body = `
  // Padded, so that threads which fill one column do not all meet in one bank.
  threadgroup ${type} lefts[${TILE_DEPTH}][${TILE + 1}];
  threadgroup ${type} rights[${TILE_DEPTH}][${TILE + 1}];
  uint first = group % p.across * ${TILE}, top = group / p.across % p.down * ${TILE}, matrix = group / p.across / p.down;
  ${setup}
  ${shader.index} a_matrix = p.a_start${terms[0]}, b_matrix = p.b_start${terms[1]}, x = lane % 16, y = lane / 16;
  ${type} sums[4][4] = {};
  for (uint done = 0; done < p.depth; done += ${TILE_DEPTH}) {
    for (uint item = lane; item < ${TILE * TILE_DEPTH}; item += 256) {
      // Neighbouring threads follow whichever axis is contiguous.
      uint k = p.a_column == 1 ? item % ${TILE_DEPTH} : item / ${TILE}, r = p.a_column == 1 ? item / ${TILE_DEPTH} : item % ${TILE};
      bool inside = top + r < p.rows && done + k < p.depth;
      lefts[k][r] = inside ? ${type}(a[a_matrix + (top + r) * p.a_row + (done + k) * p.a_column]) : ${type}(0);
      k = p.b_row == 1 ? item % ${TILE_DEPTH} : item / ${TILE};
      uint c = p.b_row == 1 ? item / ${TILE_DEPTH} : item % ${TILE};
      inside = first + c < p.columns && done + k < p.depth;
      rights[k][c] = inside ? ${type}(b[b_matrix + (done + k) * p.b_row + (first + c) * p.b_column]) : ${type}(0);
    }
    threadgroup_barrier(mem_flags::mem_threadgroup);
    for (uint k = 0; k < ${TILE_DEPTH}; k++) {
      for (uint r = 0; r < 4; r++) {
        for (uint c = 0; c < 4; c++) sums[r][c] += lefts[k][y + 16 * r] * rights[k][x + 16 * c];
      }
    }
    threadgroup_barrier(mem_flags::mem_threadgroup);
  }
  for (uint r = 0; r < 4; r++) {
    for (uint c = 0; c < 4; c++) {
      uint row = top + y + 16 * r, column = first + x + 16 * c;
      if (row < p.rows && column < p.columns) out[(matrix * p.rows + row) * p.columns + column] = ${stored}(sums[r][c]);
    }
  }`;
  shader.runGroups(body, tiles, 256);
  return product;
}
