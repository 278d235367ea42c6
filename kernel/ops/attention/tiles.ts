// Pieces of MSL that the forward and backward shaders share. A threadgroup of 128 threads works on a tile of 64 × 64
// scores. Each thread holds 8 × 4 of them: rows y + 8r and columns x + 16c. While it multiplies one slab in threadgroup
// memory, it is already reading the next, into `next`.
//
// The products are only partly unrolled. With five of them in full, the backward shader ran at half the speed on an H100.

import { asStrided, copyOf } from "../../graph/evaluate.js";
import { Shader } from "../../graph/shaders/shader.js";
import type { Value } from "../../graph/value.js";
import { padWith } from "../shapes/pad.js";
import { statsShape, type Attention } from "./problem.js";

export const TILE = 64;
export const THREADS = 128;

/** 64 rows of a matrix, in MSL. The variable `name_at` holds where the matrix starts. */
export interface Rows {
  readonly name: string;
  readonly first: string;
  /** Of the whole matrix. */
  readonly count: string;
  readonly length: "depth" | "width";
}

export const DECLARE = `
  // Rows of four vectors take five places, so that neighbouring rows fall in different banks.
  threadgroup float4 staged[128 * 5];
  threadgroup float4 probs[64][17];
  // Pairs of neighbouring threads then read the same vectors, which threadgroup memory serves twice as fast.
  uint x = lane % 32 / 2, y = lane / 32 * 2 + lane % 2;
  float4 next[4], scores[8];`;

export const BARRIER = "threadgroup_barrier(mem_flags::mem_threadgroup);";

export const repeat = (index: string, count: number | string, body: string): string => `
  #pragma unroll
  for (uint ${index} = 0; ${index} < ${count}; ${index}++) {
    ${body}
  }`;

/** Declares where a head of each of these matrices starts. */
export const locate = (head: string, ...names: string[]): string =>
  names
    .map((name) => `uint ${name}_at = p.${name}_start + batch * p.${name}_batch + ${head} * p.${name}_head;`)
    .join("\n");

/** The statement has `r` and `c`, and the places in the whole matrix of scores that they stand for. */
export const eachScore = (row: string, column: string, statement: string): string =>
  repeat("i", 32, `uint r = i / 4, c = i % 4, ${row} = top + y + 8 * r, ${column} = first + x + 16 * c;\n${statement}`);

/** Scales the products in `scores`, applies the mask, and hides what is past an edge or the diagonal. */
export function finishScores(rowsAre: "query" | "key"): string {
  const isByQuery = rowsAre === "query";
  const [query, key] = isByQuery ? ["top", "first"] : ["first", "top"];
  const each = (statement: string): string => eachScore(rowsAre, isByQuery ? "key" : "query", statement);
  const [isEdge, isPast] = isByQuery ? ["", ""] : [" || first + 64 > p.queries", " || query >= p.queries"];
  return `${each("scores[r][c] = MASKED(scores[r][c] * p.scale, min(query, p.queries - 1), min(key, p.keys - 1));")}
    if (${key} + 64 > p.keys${isEdge} || long(${key}) + 63 > long(${query}) + p.diagonal) {
      ${each(`if (key >= p.keys${isPast} || long(key) > long(query) + p.diagonal) scores[r][c] = -INFINITY;`)}
    }`;
}

/** Starts reading 16 columns of each, for `multiplyRows`. */
export function fetchColumns(left: Rows, right: Rows, done: string = "0u"): string {
  const length = left.length.toUpperCase();
  const read = ({ name, first, count }: Rows): string =>
    `inside ? four(${name}, ${name}_at + min(${first} + row, ${count} - 1) * p.${name}_row + column) : float4(0)`;
  return repeat(
    "i",
    2,
    `uint row = lane / 4 + 32 * i, column = ${done} + lane % 4 * 4;
    bool inside = ${length} % 16 == 0 || column < ${length};
    next[i] = ${read(left)};
    next[2 + i] = ${read(right)};`,
  );
}

/** Sets `scores` to the dot product of each row on the left with each on the right. `fetch` is for the next step. */
export const multiplyRows = (left: Rows, right: Rows, fetch: string): string => `
  ${repeat("r", 8, "scores[r] = float4(0);")}
  for (uint done = 0; done < p.${left.length}; done += 16) {
    ${BARRIER}
    ${repeat("i", 4, "staged[(lane / 4 + 32 * i) * 5 + lane % 4] = next[i];")}
    ${BARRIER}
    if (done + 16 < p.${left.length}) {
      ${fetchColumns(left, right, "done + 16")}
    } else {
      ${fetch}
    }
    #pragma unroll 2
    for (uint i = 0; i < 4; i++) {
      // All twelve are read before any is used up, so that their delays overlap.
      float4 lefts[8], rights[4];
      ${repeat("r", 8, "lefts[r] = staged[(y + 8 * r) * 5 + i];")}
      ${repeat("c", 4, "rights[c] = staged[(64 + x + 16 * c) * 5 + i];")}
      ${repeat("j", 128, "scores[j / 4 % 8][j % 4] += lefts[j / 4 % 8][j / 32] * rights[j % 4][j / 32];")}
    }
  }`;

/** Starts reading 64 columns of half the rows, for `mixRows`, in the order in which the threads keep their scores. */
export const fetchRows = ({ name, first, count, length }: Rows, part: string = "0u"): string =>
  repeat(
    "i",
    4,
    `uint place = lane / 16 + 8 * i, row = ${first} + ${part} % 2 * 8 + place / 4 + place % 4 * 16;
    uint column = LEFT + ${part} / 2 * 64 + lane % 16 * 4;
    next[i] = row < ${count} && column < ${length.toUpperCase()} ? four(${name}, ${name}_at + row * p.${name}_row + column) : float4(0);`,
  );

const tilesOf = ({ length }: Rows): string => `${length.toUpperCase()}_TILES`;

/** The statement has `r`, and `t` for each 64 columns of these rows. */
export const eachSum = (rows: Rows, statement: string): string => repeat("r", 8, repeat("t", tilesOf(rows), statement));

/** Declares a thread's part of 64 rows that are as long as these, from the column LEFT on. */
export const declareSums = (sums: string, rows: Rows): string => `
  float4 ${sums}[8][${tilesOf(rows)}];
  ${eachSum(rows, `${sums}[r][t] = float4(0);`)}`;

/** Adds to `sums` the product of `probs` with the rows. `fetch` is for the next step. */
export const mixRows = (sums: string, rows: Rows, fetch: string): string => `
  #pragma unroll
  for (uint t = 0; t < ${tilesOf(rows)}; t++) {
    #pragma unroll 1
    for (uint done = 0; done < 2; done++) {
      ${BARRIER}
      ${repeat("i", 4, "staged[lane + 128 * i] = next[i];")}
      ${BARRIER}
      if (2 * t + done + 1 < 2 * ${tilesOf(rows)}) {
        ${fetchRows(rows, "(2 * t + done + 1)")}
      } else {
        ${fetch}
      }
      #pragma unroll 2
      for (uint i = 0; i < 8; i++) {
        float4 a = staged[64 * i + x], b = staged[64 * i + 16 + x], c = staged[64 * i + 32 + x], d = staged[64 * i + 48 + x];
        #pragma unroll
        for (uint r = 0; r < 8; r++) {
          float4 by = probs[y + 8 * r][8 * done + i];
          ${sums}[r][t] = fma(float4(by.w), d, fma(float4(by.z), c, fma(float4(by.y), b, fma(float4(by.x), a, ${sums}[r][t]))));
        }
      }
    }
  }`;

/** The statement has `r` and `t`, and the `column` and the index `at` of those four elements of the rows. */
export const eachPlace = (rows: Rows, statement: string): string =>
  eachSum(
    rows,
    `uint row = ${rows.first} + y + 8 * r, column = LEFT + 64 * t + 4 * x, at = ${rows.name}_at + row * p.${rows.name}_row + column;
    if (row < ${rows.count} && column < ${rows.length.toUpperCase()}) ${statement}`,
  );

export const writeRows = (rows: Rows, vector: string): string =>
  eachPlace(rows, `put(${rows.name} + at, ${vector}, column, ${rows.length.toUpperCase()});`);

const HELPERS = `
template <typename T>
inline float4 four(device const T* elements, uint at) { return float4(*(device const vec<T, 4>*)(elements + at)); }

template <typename T>
inline void put(device T* place, float4 vector, uint column, uint length) {
  if (length % 4 == 0) *(device vec<T, 4>*)place = vec<T, 4>(vector);
  else for (uint i = 0; i < 4; i++) if (column + i < length) place[i] = T(vector[i]);
}`;

function maskMacro(mask: Value | undefined): string {
  const element =
    "mask[p.mask_start + batch * p.mask_batch + head * p.mask_head + (query) * p.mask_row + (key) * p.mask_column]";
  if (!mask) return "(score)";
  return mask.dtype === "bool" ? `(${element} != 0 ? (score) : -INFINITY)` : `((score) + float(${element}))`;
}

/** Copies the value, with zeros after each row if need be, unless its rows are whole, aligned vectors of four. */
export function inVectors(value: Value): Value {
  const extra = -value.shape[3] & 3;
  if (extra > 0)
    return padWith(
      value,
      value.shape.map((_, axis) => [0, axis === 3 ? extra : 0]),
      0,
    );
  const { strides, offset } = asStrided(value);
  const isAligned = strides.every((step, axis) =>
    axis === 3 ? step === 1 : step % 4 === 0 || value.shape[axis] === 1,
  );
  return isAligned && offset % 4 === 0 ? value : copyOf(value);
}

type Named = Readonly<Record<string, Value | undefined>>;

/** Passes the matrices, the mask and the sizes. The lengths of a head are compiled in. */
export function tiledShader(name: string, attention: Attention, inputs: Named, outputs: Named): Shader {
  const { queries, keys, values, mask, scale, diagonal } = attention;
  const [, heads, queryCount, depth] = queries.shape;
  const [, keyHeads, keyCount, width] = values.shape;
  const shader = new Shader(queries.device, name);
  for (const [key, value] of Object.entries({ ...inputs, mask, ...outputs })) {
    if (!value) continue;
    const { base, strides, offset } = asStrided(value);
    if (key in outputs) shader.output(key, base);
    else shader.input(key, base);
    shader.scalar(`${key}_start`, "uint", offset);
    const axes = ["batch", "head", "row", ...(key === "mask" ? ["column"] : [])];
    axes.forEach((axis, index) => shader.scalar(`${key}_${axis}`, "uint", strides[index]));
  }
  const counts = { heads, heads_per_key: heads / keyHeads, queries: queryCount, keys: keys.shape[2], depth, width };
  for (const [key, count] of Object.entries(counts)) shader.scalar(key, "uint", count);
  shader.scalar("scale", "float", scale);
  shader.scalar("diagonal", "long", diagonal ?? keyCount);
  shader.include(`#define DEPTH ${depth}u
    #define WIDTH ${width}u
    #define STATS ${statsShape(attention)[3]}
    #define MASKED(score, query, key) ${maskMacro(mask)}`);
  shader.include(HELPERS);
  return shader;
}
