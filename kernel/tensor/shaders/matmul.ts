import { DTYPES, isFloat, type DType } from "../dtype.js";
import { inheritChecks } from "../graph/checks.js";
import { asView, evaluate } from "../graph/evaluate.js";
import { allocate, type Value } from "../graph/value.js";
import { broadcastStrides, contiguousStrides, sizeOf, type Shape } from "../shape.js";
import { Shader } from "./shader.js";
import { locate, planWalk } from "./walk.js";

/** A CPU thread's tile: twelve 8-lane vectors of sums, which leaves four registers for the operands. */
const PANEL_ROWS = 6;
const PANEL_COLUMNS = 16;

/** A threadgroup's tile is TILE × TILE, of which each of its 256 threads holds 4 × 4. */
const TILE = 64;
const TILE_DEPTH = 16;

function sumDType(dtype: DType): DType {
  return isFloat(dtype) ? "float32" : dtype;
}

/** Passes a stack of matrices as `name`, with its strides, and gives the strides of the stack over `batch`. */
function passMatrices(shader: Shader, name: string, value: Value, batch: Shape): number[] {
  if (value.form.kind === "view" && !value.form.base) evaluate(value);
  const { base, strides, offset } = asView(value);
  shader.input(name, DTYPES[value.dtype].stored, evaluate(base!));
  shader.position(`${name}_start`, offset);
  shader.position(`${name}_row`, strides.at(-2)!);
  shader.position(`${name}_column`, strides.at(-1)!);
  return broadcastStrides(value.shape.slice(0, -2), strides, batch);
}

/** Copies each matrix into zero-padded panels of columns, so that the inner loop reads one vector after another. */
function packPanels(b: Value, dtype: DType): Value {
  const batch = b.shape.slice(0, -2);
  const [depth, columns] = b.shape.slice(-2);
  const panels = Math.ceil(columns / PANEL_COLUMNS);
  const type = DTYPES[dtype].computed;
  const shader = new Shader(b.device, "pack_panels");
  const stack = locate(shader, planWalk(batch, batch.keys(), [passMatrices(shader, "b", b, batch)]), "matrix");
  const [packed, buffer] = allocate(b.device, dtype, [...batch, panels * depth * PANEL_COLUMNS]);
  shader.output("out", type, buffer);
  shader.positions({ depth, columns, panels });
  const body = `
  long matrix = id / p.panels, left = id % p.panels * ${PANEL_COLUMNS};
  ${stack.setup}
  for (long k = 0; k < p.depth; k++) {
    long from = p.b_start${stack.terms[0]} + k * p.b_row, to = (id * p.depth + k) * ${PANEL_COLUMNS};
    for (long c = 0; c < ${PANEL_COLUMNS}; c++) {
      out[to + c] = left + c < p.columns ? ${type}(b[from + (left + c) * p.b_column]) : ${type}(0);
    }
  }`;
  shader.runThreads(body, sizeOf(batch) * panels, depth * PANEL_COLUMNS);
  return packed;
}

/** Multiplies stacks of matrices that are not empty, and whose stacks broadcast to `batch`. */
export function multiplyMatrices(a: Value, b: Value, batch: Shape, dtype: DType): Value {
  const [rows, depth] = a.shape.slice(-2);
  const columns = b.shape.at(-1)!;
  const { stored } = DTYPES[dtype];
  const type = DTYPES[sumDType(dtype)].computed;
  const shader = new Shader(a.device, "matmul");
  const stacks = [passMatrices(shader, "a", a, batch)];
  if (shader.serial) {
    const packed = packPanels(b, sumDType(dtype));
    shader.input("b", type, evaluate(packed));
    stacks.push(broadcastStrides(packed.shape.slice(0, -1), contiguousStrides(packed.shape), batch));
  } else {
    stacks.push(passMatrices(shader, "b", b, batch));
  }
  const { setup, terms } = locate(shader, planWalk(batch, batch.keys(), stacks), "matrix");
  const [product, buffer] = allocate(a.device, dtype, [...batch, rows, columns], inheritChecks([a, b]));
  shader.output("out", stored, buffer);
  const down = Math.ceil(rows / (shader.serial ? PANEL_ROWS : TILE));
  const across = Math.ceil(columns / (shader.serial ? PANEL_COLUMNS : TILE));
  shader.positions({ rows, depth, columns, down, across });
  const tiles = sizeOf(batch) * down * across;

  if (shader.serial) {
    const eachRow = (line: (row: number) => string): string =>
      Array.from({ length: PANEL_ROWS }, (_, row) => line(row)).join("\n    ");
    const body = `
  long top = id % p.down * ${PANEL_ROWS}, panel = id / p.down % p.across, matrix = id / p.down / p.across;
  ${setup}
  device const ${type}* right = b + (panel * p.depth * ${PANEL_COLUMNS}${terms[1]});
  ${eachRow((r) => `long row${r} = p.a_start${terms[0]} + (top + ${r} < p.rows ? top + ${r} : top) * p.a_row;`)}
  ${type} sums[${PANEL_ROWS}][${PANEL_COLUMNS}] = {};
  for (long k = 0; k < p.depth; k++) {
    ${eachRow((r) => `${type} left${r} = ${type}(a[row${r} + k * p.a_column]);`)}
    for (long c = 0; c < ${PANEL_COLUMNS}; c++) {
      ${eachRow((r) => `sums[${r}][c] += left${r} * right[k * ${PANEL_COLUMNS} + c];`)}
    }
  }
  long first = panel * ${PANEL_COLUMNS};
  for (long r = 0; r < ${PANEL_ROWS} && top + r < p.rows; r++) {
    for (long c = 0; c < ${PANEL_COLUMNS} && first + c < p.columns; c++) {
      out[(matrix * p.rows + top + r) * p.columns + first + c] = ${stored}(sums[r][c]);
    }
  }`;
    shader.runThreads(body, tiles, depth * PANEL_ROWS);
    return product;
  }

  const body = `
  // Padded, so that threads which fill one column do not all meet in one bank.
  threadgroup ${type} lefts[${TILE_DEPTH}][${TILE + 1}];
  threadgroup ${type} rights[${TILE_DEPTH}][${TILE + 1}];
  uint first = group % p.across * ${TILE}, top = group / p.across % p.down * ${TILE}, matrix = group / p.across / p.down;
  ${setup}
  uint a_matrix = p.a_start${terms[0]}, b_matrix = p.b_start${terms[1]}, x = lane % 16, y = lane / 16;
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
