// Summarises every element of a tensor into a small grid, on the device, for display.

import { verify } from "../graph/checks.js";
import { download, stored } from "../graph/evaluate.js";
import type { Value } from "../graph/value.js";
import { decode } from "../graph/host/elements.js";
import { Shader } from "../graph/shaders/shader.js";
import { sizeOf, type Shape } from "../graph/shape.js";
import { DTYPES, wideFor } from "../graph/dtype.js";

/** Of the finite elements, apart from the two counts of the others. With none, the mean is 0 and min exceeds max. */
export interface Statistics {
  readonly finite: number;
  readonly nan: number;
  readonly infinite: number;
  readonly min: number;
  readonly max: number;
  readonly mean: number;
  readonly deviation: number;
}

/** A tensor seen as a stack of matrices. */
export type Extent = readonly [matrices: number, rows: number, columns: number];

export interface Pooled {
  /** How many elements each cell covers. */
  readonly block: Extent;
  readonly grid: Extent;
  /** Row-major over the grid. */
  readonly cells: readonly Statistics[];
}

export function extentOf(shape: Shape): Extent {
  return [sizeOf(shape.slice(0, -2)), shape.at(-2) ?? 1, shape.at(-1) ?? 1];
}

export function merge(parts: readonly Statistics[]): Statistics {
  let [finite, nan, infinite, min, max, sum, squares] = [0, 0, 0, Infinity, -Infinity, 0, 0];
  for (const part of parts) {
    finite += part.finite;
    nan += part.nan;
    infinite += part.infinite;
    min = Math.min(min, part.min);
    max = Math.max(max, part.max);
    sum += part.mean * part.finite;
  }
  const mean = sum / (finite || 1);
  // The square of a float64 may overflow, or vanish.
  const unit = max > min ? 2 ** Math.floor(Math.log2(max / 2 - min / 2)) || 1 : 1;
  for (const part of parts) {
    if (part.finite > 0) squares += part.finite * ((part.deviation / unit) ** 2 + ((part.mean - mean) / unit) ** 2);
  }
  return { finite, nan, infinite, min, max, mean, deviation: Math.sqrt(squares / (finite || 1)) * unit };
}

function ofElement(x: number): Statistics {
  if (Number.isFinite(x)) return { finite: 1, nan: 0, infinite: 0, min: x, max: x, mean: x, deviation: 0 };
  const nan = Number(Number.isNaN(x));
  return { finite: 0, nan, infinite: 1 - nan, min: Infinity, max: -Infinity, mean: 0, deviation: 0 };
}

/** Divides a value that is not empty into equal blocks, at most `most` of them along each axis. */
export function pool(value: Value, most: Extent): Pooled {
  const extent = extentOf(value.shape);
  const each = (length: (axis: number) => number): Extent => [length(0), length(1), length(2)];
  const block = each((axis) => Math.ceil(extent[axis] / most[axis]));
  const grid = each((axis) => Math.ceil(extent[axis] / block[axis]));
  if (sizeOf(block) > 1) return { block, grid, cells: poolOnDevice(value, extent, block, grid) };
  const elements: ArrayLike<number | bigint> = decode(download(value), value.dtype);
  return { block, grid, cells: Array.from(elements, (x) => ofElement(Number(x))) };
}

const FIELDS = 7;

function poolOnDevice(value: Value, extent: Extent, block: Extent, grid: Extent): Statistics[] {
  const count = sizeOf(grid);
  const { computed: type, bytes, array } = DTYPES[wideFor(value.dtype)];
  const [word, tiny] = bytes === 8 ? ["ulong", "1.0e-307L"] : ["uint", "1e-37f"];
  const results = value.device.scratch(count * FIELDS * bytes);
  const shader = new Shader(value.device, "pool_statistics");
  shader.input("elements", stored(value));
  shader.buffer("out", word, results);
  shader.positions({ matrices: extent[0], rows: extent[1], columns: extent[2] });
  shader.positions({ deep: block[0], tall: block[1], wide: block[2], down: grid[1], across: grid[2] });
  const { index } = shader;
  const overFinite = (statement: string): string => `
  for (${index} m = front; m < back; m++) for (${index} r = top; r < bottom; r++) for (${index} c = left; c < right; c++) {
    ${type} x = ${type}(elements[(m * p.rows + r) * p.columns + c]);
    ${statement}
  }`;
  // The second pass is scaled into [-1, 1] about the middle, so that it neither cancels nor overflows.
  const body = `
  ${index} left = id % p.across * p.wide, top = id / p.across % p.down * p.tall, front = id / p.across / p.down * p.deep;
  ${index} right = min(left + p.wide, p.columns), bottom = min(top + p.tall, p.rows), back = min(front + p.deep, p.matrices);
  uint finite = 0, nans = 0;
  ${type} least = INFINITY, greatest = -INFINITY;
  ${overFinite("if (fabs(x) < INFINITY) { finite++; least = x < least ? x : least; greatest = x > greatest ? x : greatest; } else if (x != x) nans++;")}
  ${type} middle = finite == 0 ? 0.0f : least / 2 + greatest / 2, reach = fmax(greatest / 2 - least / 2, ${tiny});
  ${type} scale = 1 / reach, sum = 0, squares = 0;
  ${overFinite(`${type} d = fabs(x) < INFINITY ? (x - middle) * scale : 0.0f; sum += d; squares += d * d;`)}
  ${type} n = ${type}(max(finite, 1u)), mean = sum / n;
  device ${word}* cell = out + id * ${FIELDS};
  cell[0] = finite;
  cell[1] = nans;
  cell[2] = uint((right - left) * (bottom - top) * (back - front)) - finite - nans;
  cell[3] = as_type<${word}>(least);
  cell[4] = as_type<${word}>(greatest);
  cell[5] = as_type<${word}>(middle + mean * reach);
  cell[6] = as_type<${word}>(sqrt(fmax(squares / n - mean * mean, 0.0f)) * reach);`;
  shader.runThreads(body, count, sizeOf(block));

  const counts = results.read(Uint32Array);
  results.dispose();
  verify(value.checks);
  const floats = new (array as Float32ArrayConstructor)(
    counts.buffer as ArrayBuffer,
    counts.byteOffset,
    count * FIELDS,
  );
  return Array.from({ length: count }, (_, cell) => {
    const at = cell * FIELDS;
    const [finite, nan, infinite] = [0, 1, 2].map((field) => counts[((at + field) * bytes) / 4]);
    return {
      finite,
      nan,
      infinite,
      min: floats[at + 3],
      max: floats[at + 4],
      mean: floats[at + 5],
      deviation: floats[at + 6],
    };
  });
}
