// The puzzles of notebooks/puzzles.ipynb, in order.

import { define } from "./puzzle.js";
import type { Random } from "./random-inputs.js";

const sum = (numbers: number[]): number => numbers.reduce((total, x) => total + x, 0);
const times = <T>(length: number, make: (index: number) => T): T[] => Array.from({ length }, (_, index) => make(index));
const rowsOf = (numbers: number[], width: number): number[][] =>
  times(numbers.length / width, (row) => numbers.slice(row * width, (row + 1) * width));
const dot = (a: number[], b: number[]): number => sum(a.map((x, i) => x * b[i]));
/** Two decimals, as the default inputs have. */
const between =
  (least: number, most: number) =>
  (random: Random): number =>
    least + Math.floor(random() * (most - least) * 100) / 100;

export const course = {
  /** A puzzle: double each element, with a thread for each. */
  twice: define({
    title: "One thread, one element",
    task: "Make each element of `out` twice the same element of `a`.",
    hint: "There is no loop. All 8 threads run your code, each with its own `i`.",
    inputs: { a: [8] },
    outputs: { out: [8] },
    grid: { threads: 8 },
    budget: { reads: 1, writes: 1 },
    solve: ({ a }) => ({ out: a.map((x) => 2 * x) }),
  }),
  /** A puzzle: mix two arrays by a constant. */
  blend: define({
    title: "Two inputs and a constant",
    task: "Make each element of `out` the point that lies a share `t` of the way from `a` to `b`.",
    hint: "`mix(x, y, t)` does it, and reads nothing twice.",
    inputs: { a: [8], b: [8] },
    outputs: { out: [8] },
    constants: { t: 0.25 },
    grid: { threads: 8 },
    budget: { reads: 2, writes: 1 },
    solve: ({ a, b, t }) => ({ out: a.map((x, i) => x + t * (b[i] - x)) }),
  }),
  /** A puzzle: stay in bounds when there are more threads than elements. */
  guarded: define({
    title: "Too many threads",
    task: "Copy the `n` elements of `a` to `out`, with 0 for those that are negative. There are 16 threads.",
    hint: "A thread with no element should do nothing at all.",
    inputs: { a: [11] },
    outputs: { out: [11] },
    constants: { n: 11 },
    grid: { threadgroups: 2, threadgroup: 8 },
    budget: { reads: 1, writes: 1 },
    solve: ({ a }) => ({ out: a.map((x) => Math.max(x, 0)) }),
  }),
  /** A puzzle: reverse an array. */
  backwards: define({
    title: "Someone else's element",
    task: "Write the `n` elements of `a` to `out` in reverse order.",
    hint: "The last element is at `n - 1`.",
    inputs: { a: [12] },
    outputs: { out: [12] },
    constants: { n: 12 },
    grid: { threads: 12 },
    budget: { reads: 1, writes: 1 },
    solve: ({ a }) => ({ out: a.toReversed() }),
  }),
  /** A puzzle: fill a multiplication table, on a grid with two axes. */
  outer: define({
    title: "A grid with two axes",
    task: "Fill a multiplication table: row `y`, column `x` of `out` is `a[y] * b[x]`. `size` is its width and height. The grid is larger.",
    hint: "Rows lie one after another, so the element is at `y * size.x + x`. Guard both axes.",
    inputs: { a: [3], b: [5] },
    outputs: { out: [3, 5] },
    constants: { size: [5, 3] },
    grid: { threads: [6, 4], threadgroup: [6, 4] },
    budget: { reads: 2, writes: 1 },
    solve: ({ a, b }) => ({ out: a.flatMap((y) => b.map((x) => x * y)) }),
  }),
  /** A puzzle: square an array that has more elements than there are threads. */
  strided: define({
    title: "Too few threads",
    task: "Make `out` the squares of the `n` elements of `a`, with 32 threads. At every step, neighbouring threads must touch neighbouring elements.",
    hint: "Do not give each thread a run of four. Let it step by the number of threads.",
    inputs: { a: [128] },
    outputs: { out: [128] },
    constants: { n: 128 },
    grid: { threads: 32 },
    budget: { reads: 4, writes: 4, coalescing: 1 },
    solve: ({ a }) => ({ out: a.map((x) => x * x) }),
  }),
  /** A puzzle: subtract each element from the next, through threadgroup memory. */
  differences: define({
    title: "Ask a neighbour",
    task: "Make `out[i]` the next element of `a` minus this one. After the last comes the first. Each thread may read `a` once.",
    hint: "Put your element in threadgroup memory, and wait at a barrier before you look at anyone else's.",
    inputs: { a: [8] },
    outputs: { out: [8] },
    grid: { threadgroups: 1, threadgroup: 8 },
    budget: { reads: 1, writes: 1 },
    solve: ({ a }) => ({ out: a.map((x, i) => a[(i + 1) % 8] - x) }),
  }),
  /** A puzzle: add up neighbours across the borders of threadgroups. */
  stencil: define({
    title: "Across the border",
    task: "Make `out[i]` the sum of `a[i - 1]`, `a[i]` and `a[i + 1]`, with 0 past the ends. Threadgroups cannot share memory.",
    hint: "Make the tile two elements longer. The first and the last thread of a group each fetch one more.",
    inputs: { a: [24] },
    outputs: { out: [24] },
    constants: { n: 24 },
    grid: { threadgroups: 3, threadgroup: 8 },
    budget: { reads: 2, writes: 1 },
    solve: ({ a }) => ({ out: a.map((x, i) => (a[i - 1] ?? 0) + x + (a[i + 1] ?? 0)) }),
  }),
  /** A puzzle: add up an array in a tree. */
  total: define({
    title: "Add up in a tree",
    task: "Put the sum of all 64 elements of `a` in `out[0]`. No thread may do much more than its share.",
    hint: "Half the threads add the other half's numbers to their own. Then a quarter do, and so on.",
    inputs: { a: [64] },
    outputs: { out: [1] },
    grid: { threadgroups: 1, threadgroup: 64 },
    budget: { reads: 1, writes: 1, threadgroupReads: 14 },
    solve: ({ a }) => ({ out: [sum(a)] }),
  }),
  /** A puzzle: find each row's largest element, with one SIMD group. */
  rowMax: define({
    title: "No memory at all",
    task: "Put the largest element of each row of `a` in `out`. Each row has one SIMD group, and no threadgroup memory.",
    hint: "`simd_max` gives every lane the answer. Only one should write it.",
    inputs: { a: [3, 32] },
    outputs: { out: [3] },
    grid: { threadgroups: 3, threadgroup: 32 },
    budget: { reads: 1, writes: 1, threadgroupWrites: 0 },
    solve: ({ a }) => ({ out: rowsOf(a, 32).map((row) => Math.max(...row)) }),
  }),
  /** A puzzle: compute every sum so far. */
  runningSum: define({
    title: "Every sum so far",
    task: "Make `out[i]` the sum of `a[0]` to `a[i]`.",
    hint: "Add the number 1 place to your left, then 2 places, then 4. Everyone must have read before anyone writes.",
    inputs: { a: [64] },
    outputs: { out: [64] },
    grid: { threadgroups: 1, threadgroup: 64 },
    budget: { reads: 1, writes: 1, threadgroupReads: 14 },
    solve: ({ a }) => ({ out: a.map((_, i) => sum(a.slice(0, i + 1))) }),
  }),
  /** A puzzle: count values with atomics. */
  tally: define({
    title: "Count together",
    task: "The `n` elements of `a` are from 0 to 7. Add to `counts`, which starts at zero, how often each occurs.",
    hint: "Count with atomics in threadgroup memory, which must be cleared first. Then 8 threads add those counts to the device's.",
    inputs: { a: { shape: [128], dtype: "uint32", fill: (random) => Math.floor(random() * 8) } },
    outputs: { counts: { shape: [8], dtype: "uint32", fill: 0 } },
    constants: { n: 128 },
    grid: { threadgroups: 2, threadgroup: 16 },
    budget: { reads: 4, writes: 1 },
    solve: ({ a }) => ({ counts: times(8, (bin) => a.filter((x) => x === bin).length) }),
  }),
  /** A puzzle: transpose a matrix, reading and writing along rows. */
  turn: define({
    title: "Turn a corner",
    task: "Make `out` the transpose of `a`. Both the reads and the writes must run along rows.",
    hint: "Threadgroup memory does not mind in which order it is read.",
    inputs: { a: [16, 16] },
    outputs: { out: [16, 16] },
    grid: { threadgroups: 1, threadgroup: [16, 16] },
    budget: { reads: 1, writes: 1, coalescing: 1 },
    solve: ({ a }) => ({ out: a.map((_, i) => a[(i % 16) * 16 + (i >> 4)]) }),
  }),
  /** A puzzle: the softmax of each row, without overflow. */
  softmax: define({
    title: "Softmax",
    task: "Replace each element of `a` by its exponential, over the sum of those in its row. Each row has a threadgroup of two SIMD groups.",
    hint: "The numbers are near 100, and `exp(100)` overflows: subtract the row's largest first. That makes two reductions.",
    inputs: { a: { shape: [2, 64], fill: between(97, 103) } },
    outputs: { out: [2, 64] },
    grid: { threadgroups: 2, threadgroup: 64 },
    budget: { reads: 1, writes: 1, threadgroupReads: 28 },
    solve: ({ a }) => ({ out: rowsOf(a.map(Math.exp), 64).flatMap((row) => row.map((x) => x / sum(row))) }),
  }),
  /** A puzzle: multiply matrices in tiles. */
  matmul: define({
    title: "Multiply in tiles",
    task: "Make `out` the matrix product of `a` and `b`. Alone, a thread would need 16 reads.",
    hint: "Load a 4 × 4 tile of each, one element for each thread. Use them, wait until everyone has, and load the next.",
    inputs: { a: [8, 8], b: [8, 8] },
    outputs: { out: [8, 8] },
    constants: { n: 8 },
    grid: { threadgroups: [2, 2], threadgroup: [4, 4] },
    budget: { reads: 4, writes: 1 },
    solve: ({ a, b }) => ({
      out: rowsOf(a, 8).flatMap((row) => times(8, (x) => sum(row.map((y, k) => y * b[k * 8 + x])))),
    }),
  }),
  /** A puzzle: keep only the positive elements, in order. */
  compact: define({
    title: "Close the gaps",
    task: "Write the positive elements of `a` to the start of `out`, in order. It starts as zeros, and the rest stays so.",
    hint: "Your place is the number of positive elements before yours. See `simd_prefix_exclusive_sum`.",
    inputs: { a: [32] },
    outputs: { out: { shape: [32], fill: 0 } },
    grid: { threadgroups: 1, threadgroup: 32 },
    budget: { reads: 1, writes: 1, threadgroupReads: 12 },
    solve: ({ a }) => ({ out: [...a.filter((x) => x > 0), ...times(32, () => 0)].slice(0, 32) }),
  }),
  /** A puzzle: the dot product of every query with every key. */
  scores: define({
    title: "Every query, every key",
    task: "Make row `y`, column `x` of `out` the dot product of row `y` of `q` and row `x` of `k`, divided by √5. Alone, a thread would need 10 reads.",
    hint: "There are more threads than either input has elements. Number them `y * 8 + x`, and let each copy at most one element of each to threadgroup memory.",
    inputs: { q: [6, 5], k: [8, 5] },
    outputs: { out: [6, 8] },
    grid: { threadgroups: 1, threadgroup: [8, 6] },
    budget: { reads: 2, writes: 1 },
    solve: ({ q, k }) => ({
      out: rowsOf(q, 5).flatMap((query) => rowsOf(k, 5).map((key) => dot(query, key) / Math.sqrt(5))),
    }),
  }),
  /** A puzzle: the logarithm of each row's sum of exponentials, in one pass. */
  logSumExp: define({
    title: "In one pass",
    task: "For each row of `a`, put the logarithm of the sum of its `n` exponentials in `out`. A row has one thread, which may read each element once. Some are over 100, and `exp(100)` overflows.",
    hint: "Keep the largest so far, `top`, and the sum of `exp(x - top)`. When `top` rises, multiply the sum by `exp(old - new)`. The answer is `top + log(sum)`.",
    inputs: { a: { shape: [4, 24], fill: (random) => between(0, 6)(random) + (random() < 0.5 ? 100 : -100) } },
    outputs: { out: [4] },
    constants: { n: 24 },
    grid: { threads: 4 },
    budget: { reads: 24, writes: 1, threadgroupWrites: 0 },
    tolerance: { absolute: 1e-3, relative: 0 },
    solve: ({ a, n }) => ({ out: rowsOf(a.map(Math.exp), n).map((row) => Math.log(sum(row))) }),
  }),
  /** A puzzle: join the parts of a softmax that was split. */
  merge: define({
    title: "Join the parts",
    task: "One query's keys were split into 32 parts. For each part, `tops` has its largest score, `totals` its sum of `exp(score - top)`, and `sums` the same sum with each term times its value. Put the attention over all the parts in `out`. Each row is a query, and has one SIMD group.",
    hint: "Each part measured from its own top. Find the row's with `simd_max`, and scale the part's total and sum by `exp(top - largest)`. Then add up each, and divide.",
    inputs: {
      tops: { shape: [3, 32], fill: between(97, 103) },
      totals: { shape: [3, 32], fill: between(1, 8) },
      sums: [3, 32],
    },
    outputs: { out: [3] },
    grid: { threadgroups: 3, threadgroup: 32 },
    budget: { reads: 3, writes: 1, threadgroupWrites: 0 },
    solve: ({ tops, totals, sums }) => ({
      out: rowsOf(tops.map(Math.exp), 32).map(
        (scales, row) => dot(scales, rowsOf(sums, 32)[row]) / dot(scales, rowsOf(totals, 32)[row]),
      ),
    }),
  }),
  /** A puzzle: attention in which a query sees only the keys up to its own. */
  causal: define({
    title: "Look only back",
    task: "Make `out` the attention of `q`, `k` and `v`, in which query `i` sees keys 0 to `i`. A score is a dot product divided by 2, and may be far from 0. Each query has a thread, which alone would need up to 132 reads.",
    hint: "Take the keys and values in tiles of 8, with each thread fetching one row of both, and keep a running top, total and sum. A thread that has seen its last key must still fetch, and still reach the barriers.",
    inputs: { q: { shape: [16, 4], fill: between(-2, 2) }, k: { shape: [16, 4], fill: between(60, 63) }, v: [16, 4] },
    outputs: { out: [16, 4] },
    grid: { threadgroups: 2, threadgroup: 8 },
    budget: { reads: 20, writes: 4 },
    // Scores in the hundreds round at 1e-5, and the values multiply that.
    tolerance: { absolute: 2e-3 },
    solve: ({ q, k, v }) => ({
      out: rowsOf(q, 4).flatMap((query, i) => {
        const weights = rowsOf(k, 4)
          .slice(0, i + 1)
          .map((key) => Math.exp(dot(query, key) / 2));
        return times(4, (f) => sum(weights.map((weight, j) => weight * v[j * 4 + f])) / sum(weights));
      }),
    }),
  }),
};
