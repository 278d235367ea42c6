// The MSL of the portable product. A threadgroup computes a square tile, of which each thread holds 4 × 4 sums. A small
// tile takes few threads, so several teams of them share the depth. That keeps a GPU busy on a product with few elements.

import { DTYPES, isFloat, type DType } from "../../graph/dtype.js";

export const THREADS = 256;

export interface Tiling {
  readonly side: 16 | 32 | 64;
  readonly precision: DType;
  /** Of `a` and `b` in memory. */
  readonly dtypes: readonly DType[];
  readonly hasSums: boolean;
  /** The MSL type of positions. */
  readonly index: string;
  /** Declares `a_matrix` and `b_matrix`, where the operands of product number `matrix` start. */
  readonly findMatrices: string;
  /** Stores `total`, the sum for `row` and `column`. */
  readonly store: string;
}

const BARRIER = "threadgroup_barrier(mem_flags::mem_threadgroup);";
const unrolled = (index: string, count: number): string =>
  `#pragma unroll\nfor (uint ${index} = 0; ${index} < ${count}; ${index}++)`;

function write({ side, precision, dtypes, hasSums, index, findMatrices, store }: Tiling): string {
  // Unsigned sums wrap, and have the same low bits as signed ones.
  const type = isFloat(precision) ? DTYPES[precision].computed : DTYPES[precision].bytes === 8 ? "ulong" : "uint";
  // So many threads read each row of `a` and each column of `b`, and each reads so many elements of a slab.
  const [readers, reads] = [THREADS / side, side === 64 ? 4 : 8];
  const [quads, slab, pitch] = [side / 4, readers * reads, side + 4];
  const teams = THREADS / quads ** 2;

  const [a, b] = [
    ["a", "top", "p.rows"],
    ["b", "first", "p.columns"],
  ].map(([m, corner, length], at) => {
    const element = dtypes[at] === precision ? `${m}_next[j]` : `${DTYPES[precision].stored}(float(${m}_next[j]))`;
    const k = `${m}_k + j * ${readers}`;
    return {
      place: `uint ${m}_k = p.${m}_along == 1 ? lane % ${readers} : lane / ${side};
        uint ${m}_own = p.${m}_along == 1 ? lane / ${readers} : lane % ${side};
        ${index} ${m}_line = ${m}_matrix + min(${corner} + ${m}_own, uint(${length} - 1)) * p.${m}_across;
        ${DTYPES[dtypes[at]].stored} ${m}_next[${reads}];`,
      read: (from: string): string =>
        `${m}_next[j] = ${m}[${m}_line + min(${from}${k}, uint(p.depth - 1)) * p.${m}_along];`,
      stage: `${type} ${m}_term = done + ${k} < p.depth ? ${type}(${element}) : ${type}(0);
        words[(${at * slab} + ${k}) * ${pitch} + ${m}_own] = ${m}_term;`,
    };
  });
  const readSlab = (from: string): string => `${unrolled("j", reads)} {\n${a.read(from)}\n${b.read(from)}\n}`;

  const storeRowSums = `
    words[a_k * ${side} + a_own] = row_sum;
    ${BARRIER}
    if (first == 0 && lane < ${side} && top + lane < p.rows) {
      float total = 0;
      for (uint k = 0; k < ${readers}; k++) total += words[k * ${side} + lane];
      row_sums[top + lane] = total;
    }
    ${BARRIER}`;
  const storeOwn = `
    ${unrolled("j", 16)} {
      uint row = top + 4 * y + j / 4, column = first + 4 * x + j % 4;
      ${type} total = sums[j / 4][j % 4];
      ${store}
    }`;
  const storeJoined = `
    ${unrolled("r", 4)} staged[(team * ${side} + 4 * y + r) * ${quads} + x] = sums[r];
    ${BARRIER}
    ${unrolled("j", side ** 2 / THREADS)} {
      uint item = lane + j * ${THREADS}, row = top + item / ${side}, column = first + item % ${side};
      ${type} total = words[item];
      for (uint other = 1; other < ${teams}; other++) total += words[other * ${side ** 2} + item];
      ${store}
    }`;

  return `
    // A slab of each matrix, by depth. The rows are padded, so that threads which fill one column use many banks.
    threadgroup ${type}4 staged[${(slab * pitch) / 2}];
    threadgroup ${type}* words = (threadgroup ${type}*)staged;
    uint first = group % p.across * ${side}, top = group / p.across % p.down * ${side}, matrix = group / p.across / p.down;
    uint x = lane % ${quads}, y = lane / ${quads} % ${quads}, team = lane / ${quads ** 2};
    ${findMatrices}
    // Each thread reads along one row or column, and its neighbours follow whichever axis is contiguous.
    ${a.place}
    ${b.place}
    ${type}4 sums[4] = {};
    ${hasSums ? "float row_sum = 0;" : ""}
    ${readSlab("")}
    for (uint done = 0; done < p.depth; done += ${slab}) {
      ${unrolled("j", reads)} {
        ${a.stage}
        ${b.stage}
        ${hasSums ? "row_sum += a_term;" : ""}
      }
      ${BARRIER}
      // The next slab arrives while this one is multiplied.
      if (done + ${slab} < p.depth) {
        ${readSlab(`done + ${slab} + `)}
      }
      ${unrolled("j", slab / teams)} {
        uint k = j * ${teams} + team;
        ${type}4 left = staged[k * ${pitch / 4} + y], right = staged[(${slab} + k) * ${pitch / 4} + x];
        ${unrolled("r", 4)} sums[r] += left[r] * right;
      }
      ${BARRIER}
    }
    ${hasSums ? storeRowSums : ""}
    ${teams === 1 ? storeOwn : storeJoined}`;
}

const bodies = new Map<string, string>();

/** Kept, since writing it takes longer than a small product. */
export function bodyOf(tiling: Tiling): string {
  const key = Object.values(tiling).join();
  if (!bodies.has(key)) bodies.set(key, write(tiling));
  return bodies.get(key)!;
}
