// The lanes of a SIMD group run in step between barriers.
import { expect } from "chai";
import { readFileSync } from "node:fs";
import { Shader, builtInName } from "#kernel/msl/shader.js";
import { onEveryDevice } from "../support/devices.js";
import { kernelOf, range, run } from "../support/shaders.js";

const HELPERS = `
  float get(threadgroup float* from) { return from[3]; }
  void put(threadgroup float* to, float value, uint lane) { if (lane == 0) to[3] = value; }
  float advance(device float& counter, uint lane) { float seen = counter; if (lane == 0) counter = seen + 1; return seen; }
  template <typename P> float bumped(P at, bool leads) { float seen = at[1]; if (leads) at[1] = seen + 1; return seen; }
  struct Tally {
    threadgroup float* count;
    uint lane;
    float next() { float seen = *count; if (lane == 0) *count = seen + 1; return seen; }
  };
  float total(float value) { return simd_sum(value); }`;

// Each sets `r`. `s` and `d` are a SIMD group's own 32 floats of threadgroup and of device memory, which hold 0, 1, 2, ….
const IN_THE_KERNEL = [
  ["r = s[1] + 1; if (lane == 0) s[1] = r;", () => 2],
  ["r = d[1] + 1; if (simd_is_first()) d[1] = r;", () => 2],
  ["r = *(d + 1); if (t % 32 == 0) { *(d + 1) = 9; }", () => 1],
  ["r = ((threadgroup float2*)s)[1].x; if (!lane) s[2] = 9;", () => 2],
  ["auto p = s + 4; r = *p; if (lane < 8) s[lane] = 9;", () => 4],
  ["if (lane == 31) s[0] = 7; r = s[0];", () => 7],
  ["s[lane] = 1; if (lane == 0) s[5] = 7; r = s[5];", () => 7],
  ["for (int k = 0; k < 3; k++) { r += s[1]; if (lane == 0) s[1] *= 2; }", () => 7],
  ["for (int k = 0; k < 4; k++) { if (k == 1) continue; r += d[1]; if (lane == 31) d[1] += 1; }", () => 6],
  ["for (int k = 0; k < 9 && s[0] < 3; k++) { r++; if (lane == 0) s[0] += 1; }", () => 3],
  ["if (s[0] == 0) { r = 1; if (lane == 0) s[0] = 5; }", () => 1],
  ["s[lane] = s[(lane + 31) % 32]; r = s[lane];", (lane) => (lane + 31) % 32],
  ["float x = d[31 - lane]; d[lane] = x; r = d[lane ^ 1];", (lane) => 31 - (lane ^ 1)],
  [
    "for (uint k = 1; k < 32; k *= 2) if (lane >= k) s[lane] += s[lane - k]; r = s[lane];",
    (lane) => (lane * (lane + 1)) / 2,
  ],
  ["for (uint k = 16; k > 0; k /= 2) if (lane < k) s[lane] += s[lane + k]; r = s[0];", () => 496],
  ["if (lane < 15) s[2 * lane + 2] = s[2 * lane]; r = s[lane];", (lane) => (lane % 2 || lane === 0 ? lane : lane - 2)],
  ["const uint2 at = uint2(lane, 3); const bool leads = at.x == 0; r = s[at.y]; if (leads) s[at.y] = 9;", () => 3],
  ["s[2] += 1; r = s[2];", () => 3],
  [
    `threadgroup atomic_uint* n = (threadgroup atomic_uint*)s; r = atomic_load_explicit(n, memory_order_relaxed);
     if (lane == 0) atomic_store_explicit(n, 4, memory_order_relaxed);`,
    () => 0,
  ],
  // A merge of two softmaxes, as attention kernels do it.
  [
    `if (t < 32) { float m = max(s[1], s[35]), sum = s[2] * exp2(s[1] - m) + s[34]; if (lane == 0) { s[1] = m; s[2] = sum; } r = sum; }
     else r = 2.5f;`,
    () => 2.5,
  ],
];
const IN_HELPERS = [
  ["r = get(s) + 1; put(s, r, lane); r += get(s);", () => 8],
  ["r = advance(d[5], lane); r += advance(d[5], lane);", () => 11],
  ["r = bumped(s, lane == 0); r += s[1];", () => 3],
  ["Tally tally = {s + 6, lane}; r = tally.next();", () => 6],
  ["r = lane < 8 ? total(1) : total(2);", (lane) => (lane < 8 ? 8 : 48)],
  [
    "switch (lane % 4) { case 0: r = total(1); break; case 1: r = total(2); break; default: r = total(3); }",
    (lane) => [8, 16, 48, 48][lane % 4],
  ],
];

describe("the lanes of a SIMD group", () => {
  onEveryDevice((device) => {
    function expectLanes(cases, sync) {
      const blocks = cases.map(
        ([code], i) => `s[lane] = lane; d[lane] = lane; ${sync};
          { float r = 0; ${code} out[${64 * i} + t] = r; } ${sync};`,
      );
      const kernel = kernelOf(
        device(),
        `${HELPERS}
        void sync() { ${BARRIER}; }
        kernel void k(device float* out, device float* memory, uint t [[thread_index_in_threadgroup]], uint lane [[thread_index_in_simdgroup]]) {
          threadgroup float tile[64];
          threadgroup float* s = tile + t / 32 * 32;
          device float* d = memory + t / 32 * 32;
          ${blocks.join("\n")}
        }`,
      );
      const { out } = run(
        kernel,
        { out: new Float32Array(64 * cases.length), memory: new Float32Array(64) },
        { threads: 64 },
      );
      cases.forEach(([code, expected], i) =>
        expect(out.slice(64 * i, 64 * i + 64), code).to.deep.equal(range(64, (t) => expected(t % 32))),
      );
    }
    const BARRIER = "threadgroup_barrier(mem_flags::mem_threadgroup | mem_flags::mem_device)";

    it("run in step in a kernel's own body", () => expectLanes(IN_THE_KERNEL, BARRIER));
    it("run in step through helpers", () => expectLanes([...IN_THE_KERNEL, ...IN_HELPERS], "sync()"));

    it("go on past a barrier that some of them skip", () => {
      const kernel = kernelOf(
        device(),
        `kernel void k(device float* out, uint t [[thread_index_in_threadgroup]]) {
          threadgroup float s[64];
          if (t < 20) { s[t] = t; ${BARRIER}; s[t] = s[19 - t]; out[t] = s[t]; }
        }`,
      );
      expect(run(kernel, { out: new Float32Array(20) }, { threads: 64 }).out).to.deep.equal(range(20, (t) => 19 - t));
    });

    it("all read before one stores, in a kernel with no barrier, and the checker accepts that", () => {
      const kernel = kernelOf(
        device(),
        `kernel void k(device float* counts, device float* out, uint i [[thread_position_in_grid]]) {
          float next = counts[i / 32] + 1;
          out[i] = next;
          if (i % 32 != 0) return;
          counts[i / 32] = next;
        }`,
      );
      const args = { counts: Float32Array.of(1, 5), out: new Float32Array(64) };
      expect(run(kernel, args, { threads: 64 })).to.deep.equal({
        counts: [2, 6],
        out: range(64, (i) => (i < 32 ? 2 : 6)),
      });
      expect(
        kernel.check({ counts: device().buffer(8), out: device().buffer(256) }, { threads: 64 }).findings,
      ).to.deep.equal([]);
    });
  });

  it("get no meeting in code that needs none", () => {
    const text = `${readFileSync(new URL("../../bench/shaders/kernels.metal", import.meta.url), "utf8")}
      void order(threadgroup float* s, uint a, uint b) { float kept = s[a]; s[a] = s[b]; s[b] = kept; }
      void scale(device float* p, uint i, uint mode) { float x = p[i]; if (mode == 0) p[i] = 2 * x; }
      kernel void rows(device float* p, constant uint& n, uint i [[thread_position_in_grid]]) {
        for (uint j = 1; j < n; j++) p[i * n + j] += p[i * n + j - 1];
      }
      kernel void scaled(device float* p, constant uint& n, uint i [[thread_position_in_grid]]) { scale(p, i, n); }
      kernel void walk(device const float* a, device float* out, uint lane [[thread_index_in_simdgroup]]) {
        device const float* rows[2] = {a, a + 9};
        for (int k = 0; k < 4; k++) for (int r = 0; r < 2; r++) { out[lane] += rows[r][lane]; rows[r] += 32; }
      }
      kernel void sorted(uint t [[thread_index_in_threadgroup]]) {
        threadgroup float s[64], own[256];
        const uint base = 4 * t;
        own[base + 1] += own[base];
        own[base + 2] += own[base + 1];
        if (s[t] > s[t + 32]) { float kept = s[t]; s[t] = s[t + 32]; s[t + 32] = kept; }
      }`;
    const wordsAs = (name) => {
      const { code } = new Shader({ name, text, firstLine: 1, folder: "." }).program;
      return code.words(code.all).join(" ").replaceAll(" ; ", ";\n");
    };
    expect(wordsAs("shader")).to.equal(wordsAs(builtInName));
  });
});
