// Correct shaders, written in ways that tempt a compiler to copy or merge barriers. clang.test.js runs these too.
import { readFileSync } from "node:fs";
import { inspect } from "node:util";
import { expect } from "chai";
import { puzzles, tensor } from "metalbook";
import { onEveryDevice } from "../support/devices.js";
import { WORDS_PER_THREAD, randomKernel } from "../support/random-kernels.js";
import { kernelOf, range } from "../support/shaders.js";

const S = "threadgroup_barrier(mem_flags::mem_threadgroup);";
const HELPERS = `
  void sync() { ${S} }
  template <int N> void fold(threadgroup float* s, uint t) { if (t < N) s[t] += s[t + N]; ${S} if constexpr (N > 1) fold<N / 2>(s, t); }
  float across(float x, bool adds, threadgroup float* s, uint t) {
    x = adds ? simd_sum(x) : simd_max(x);
    if (t % 32 == 0) s[t / 32] = x;
    ${S} x = adds ? s[0] + s[1] : max(s[0], s[1]); ${S}
    return x;
  }`;
const ANSWERS = [
  ["differences", `float x = s[t] = a[t]; ${S} if (t == 7) out[t] = s[0] - x; else out[t] = s[t + 1] - x;`],
  [
    "differences",
    "float x = a[t]; if (t == 0) s[8] = x; s[t] = x; sync(); if (t == 0) out[0] = s[1] - x; else out[t] = s[t + 1] - x;",
  ],
  ["differences", "s[t] = a[t]; simdgroup_barrier(mem_flags::mem_threadgroup); out[t] = s[(t + 1) & 7] - s[t];"],
  [
    "stencil",
    `s[t + 1] = a[i]; if (t == 0) { if (i > 0) s[0] = a[i - 1]; else s[0] = 0; } else if (t == 7) { if (i < 23) s[9] = a[i + 1]; else s[9] = 0; }
     ${S} if (t == 0) out[i] = s[0] + s[1] + s[2]; else out[i] = s[t] + s[t + 1] + s[t + 2];`,
  ],
  [
    "total",
    `s[t] = a[t]; ${S} for (uint d = 32; d; d >>= 1) { if (t < d) s[t] += s[t + d]; ${S} } if (t == 0) *out = *s;`,
  ],
  [
    "total",
    `s[t] = a[t]; for (uint d = 1; d < 64; d *= 2) { ${S} if (t % (2 * d)) continue; s[t] += s[t + d]; } if (!t) out[0] = s[0];`,
  ],
  ["total", "s[t] = a[t]; sync(); fold<32>(s, t); if (t == 0) out[0] = s[0];"],
  [
    "total",
    `float x = simd_sum(a[t]); if (t == 32) s[0] = x; ${S} if (t == 32) return; if (t == 0) out[0] = x + s[0];`,
  ],
  [
    "total",
    `float x = simd_sum(a[t]); if (t == 0) s[0] = x; ${S} if (t == 32) s[0] += x; ${S} if (t == 0) out[0] = s[0];`,
  ],
  [
    "runningSum",
    `s[t] = a[t]; uint d = 1; do { ${S} float x = 0; if (t >= d) x = s[t - d]; ${S} if (t >= d) s[t] += x; } while ((d *= 2) < 64); out[t] = s[t];`,
  ],
  [
    "runningSum",
    `float x = simd_prefix_inclusive_sum(a[t]); if (t == 31) s[0] = x; ${S} if (t == 31 || t < 31) out[t] = x; else out[t] = x + s[0];`,
  ],
  ["softmax", "float x = a[i]; x = exp(x - across(x, false, s, t)); out[i] = x / across(x, true, s, t);"],
  [
    "strided",
    "for (uint k = t; k < 128; k += 32) { if (t == 3) s[0] = 1; float x = a[k]; if (t == 3) s[1] = x; out[k] = x * x; }",
  ],
];

describe("the checker raises no false alarm", () =>
  onEveryDevice(
    (device) => {
      for (const [name, body] of ANSWERS) {
        it(`on an answer to ${name}: ${body}`, () => {
          const source = `${HELPERS} kernel void answer(device const float* a, device float* out,
            uint i [[thread_position_in_grid]], uint t [[thread_index_in_threadgroup]]) { threadgroup float s[64]; ${body} }`;
          const grade = puzzles[name].grade(kernelOf(device(), source));
          expect(grade.ok, inspect(grade)).to.equal(true);
        });
      }

      it("on the benchmark kernels that have barriers", () => {
        const library = device().compile(
          readFileSync(new URL("../../bench/shaders/kernels.metal", import.meta.url), "utf8"),
        );
        const [a, row] = [tensor.zeros([1024]), { threads: 512 }];
        for (const [name, args, grid] of [
          ["tree_sum", {}, row],
          ["lane_sum", {}, row],
          ["scan", {}, row],
          ["histogram", { n: 1024 }, row],
          ["tiled_matmul", { b: a, n: 32 }, { threads: [32, 32], threadgroup: [16, 16] }],
        ]) {
          expect(
            library.kernel(name).check({ a, out: device().buffer(4096), ...args }, grid).findings,
            name,
          ).to.deep.equal([]);
        }
      });

      const [first, last] = process.env.METALBOOK_SEEDS?.split("-").map(Number) ?? [1, 6];
      for (const seed of range(last - first + 1, (i) => first + i)) {
        it(`on generated kernel ${seed}`, () => {
          // A thread that returned would miss the barriers that follow.
          const source = randomKernel(seed)().replaceAll("mine[1] = result; return;", "mine[1] = result;");
          const data = device().buffer(Uint32Array.from(range(300, (i) => Math.imul(i + seed, 0x9e3779b1) >>> 7)));
          const args = { out: device().buffer(4 * 200 * WORDS_PER_THREAD), data, n: 3 };
          expect(kernelOf(device(), source).check(args, { threads: 200, threadgroup: 128 }).findings).to.deep.equal([]);
        });
      }
    },
    ["cpu"],
  ));
