// Each table is one kernel, which chooses a case by `which`, so that it is compiled once.
import { expect } from "chai";
import { metal } from "metalbook";
import { kernelOf, range } from "../support/shaders.js";

const SYNC = "threadgroup_barrier(mem_flags::mem_threadgroup);";
const RELAXED = "memory_order_relaxed";
const HELPERS = `
  float gate(float a) { if (a > 100) return 1; }
  template <class T> vec<T, 2> pick(int a) { switch (a % 3) { case 0: return 1; case 1: return 2; } }
  int either(bool a) { if (a) return 1; else return 2; }
  constexpr int halvings(int a) { int count = 0; for (int k = 2; a / k; k *= 2) count++; return count; }
  void fill(thread float* p, int n) { for (int k = 0; k < n; k++) p[k] = k; }
  struct Pair { float a, b; };
  struct Row { float w[3]; float z; };
  struct Padded { char a; float3 b; };
  constant float weights[3] = {1, 2, 3};`;
const cpu = () => metal.devices().find(({ backend }) => backend === "cpu");

function checker(position, cases) {
  let kernel;
  return (code, { length = 128, grid = { threads: 128, threadgroup: 64 } } = {}) => {
    kernel ??= kernelOf(
      cpu(),
      `${HELPERS} kernel void k(device const float* a, device float* out, device atomic_uint* count, constant uint& n,
        constant uint& zero, constant uint& which, texture2d<float, access::read_write> image, ${position} [[thread_position_in_grid]],
        uint t [[thread_index_in_threadgroup]], uint lane [[thread_index_in_simdgroup]]) {
        ${cases.map((each, index) => `if (which == ${index}) { ${each} return; }`).join("\n")} }`,
    );
    const [a, out] = range(2, () => cpu().buffer(Float32Array.from(range(length))));
    const image = cpu().texture({ width: 12, height: 10, format: "r32Float" });
    const args = { a, out, image, count: cpu().buffer(8), n: length, zero: 0, which: cases.indexOf(code) };
    return kernel.check(args, grid).findings;
  };
}

const DOWN = "for (int d = 4; d; d /= 2) v += simd_shuffle_down(v, d);";
// Each has a kind, words from its message or its fix, and the length of the arrays if that is not the grid's.
const LINES = [
  [
    "float v = a[i]; if (lane >= 1) v += simd_shuffle_up(v, 1); out[i] = v;",
    "inactive-lane",
    "Thread 1 takes a value from lane 0",
  ],
  [`if (i >= 100) return; float v = a[i]; ${DOWN} if (!lane) out[i] = v;`, "inactive-lane", "before any return"],
  [
    "out[i] = simd_shuffle(a[i], lane + 1);",
    "inactive-lane",
    "from lane 32 with simd_shuffle, but lanes run from 0 to 31",
  ],
  [
    `threadgroup atomic_uint c; if (!t) atomic_store_explicit(&c, 0, ${RELAXED}); atomic_fetch_add_explicit(&c, 1, ${RELAXED});`,
    "race",
    "between the store and the updates",
  ],
  [
    `if (!i) atomic_store_explicit(count, 0, ${RELAXED}); atomic_fetch_add_explicit(count, 1, ${RELAXED});`,
    "race",
    "Clear it before the dispatch",
  ],
  ["out[i] = gate(a[i]);", "missing-return", 'Thread 0 reaches the end of "gate"'],
  ["out[i] = pick<half>(i).x;", "missing-return", 'Thread 2 reaches the end of "pick"'],
  ["auto f = [](int x) { if (x < 5) return 1.0f; }; out[i] = f(i);", "missing-return", "Thread 5"],
  ["float v[4]; for (int k = 0; k <= 4; k++) v[k] = a[k]; out[i] = v[0];", "out-of-bounds", "`<`, not `<=`"],
  ["float v[4]; fill(v, 5); out[i] = v[1];", "out-of-bounds", 'writes v[4], but "v" has 4 elements'],
  ["Row row = {}; row.w[i % 4] = 1; out[i] = row.z;", "out-of-bounds", "Thread 3 writes row.w[3]"],
  ["out[i] = weights[int(i % 3) - 1];", "out-of-bounds", "reads weights[-1]"],
  ["float sum; for (int k = 0; k < 4; k++) sum += a[k]; out[i] = sum;", "uninitialized", 'Initialize "sum"'],
  ["Pair pair; pair.a = 1; out[i] = pair.a + pair.b;", "uninitialized", 'a part of "pair"'],
  ["bool found; if (i < 4) found = true; out[i] = found;", "uninitialized", 'Thread 4 reads "found"'],
  ["uint rounds; for (uint k = 0; k < rounds; k++) out[i] += 1;", "uninitialized", '"rounds"'],
  [`float tile[64]; tile[t] = a[i]; ${SYNC} out[i] = tile[63 - t];`, "uninitialized", "declare it `threadgroup`"],
  ["if (i < 16) out[i] = (*(device const float4*)(a + i)).x;", "misaligned", "Thread 1 reads a value at byte 4"],
  ["if (i < 16) reinterpret_cast<device float2*>(out + 1)[i] = 1;", "misaligned", "a multiple of 8"],
  ["out[i] = i / zero;", "division-by-zero", '"zero" is not zero'],
  ["int2 q = 7; q %= int2(1, int(i) - 5); out[i] = q.y;", "division-by-zero", "Thread 5 takes the remainder"],
  ["out[i] = a[n - i];", "out-of-bounds", "`n - 1 - i`"],
  [
    `threadgroup float ring[64]; for (int k = 0; k < 2; k++) { ring[t] = k; ${SYNC} out[i] += ring[63 - t]; }`,
    "race",
    "at the end of the loop's body",
  ],
  [
    `threadgroup float s[64]; s[t] = a[i]; ${SYNC} for (uint j = 1; j < 4; j *= 2) { if ((t ^ j) > t) { float x = s[t], y = s[t ^ j];
      s[t] = y; s[t ^ j] = x; } } ${SYNC} out[i] = s[t];`,
    "race",
    "at the end of its body, outside the `if`",
  ],
  ["out[t] = a[i];", "race", "[[thread_position_in_grid]]"],
  [
    `threadgroup float s[64]; s[i] = a[i]; ${SYNC} out[i] = s[63 - t];`,
    "out-of-bounds",
    "[[thread_position_in_threadgroup]]",
  ],
  ["out[i] = a[i]; out[i] *= 2;", "out-of-bounds", "i < 100", 100],
  ["if (i <= n) out[i] = a[i];", "out-of-bounds", "The guard is off by one", 100],
];

const CORRECT = [
  `float v = a[i]; if (lane < 8) { ${DOWN} if (!lane) out[i] = v; }`,
  "float before = simd_shuffle(a[i], lane - 1); out[i] = lane ? before : 0;",
  "float s, c = sincos(a[i], s); int e; out[i] = s + c + frexp(a[i], e) + e;",
  "float4 c; c.x = 1; c = c * 2; out[i] = c.x;",
  "float x; if (i < 5) x = 1; out[i] = select(0.0f, x, i < 5);",
  "Padded padded; padded.a = 1; padded.b = 2; if (i < 8) ((device Padded*)out)[i] = padded;",
  "float v[4]; fill(v, 4); for (thread float* q = v; q != &v[4]; q++) out[i] += *q;",
  "if (i < 16) out[i] = ((device const packed_float4*)(a + 1))[i].x + ((device const float4*)(a + 4))[i].x;",
  "out[i] = (zero ? i / zero : 0) + a[i] / zero + (float)i / zero + select(0u, i / zero, zero > 0);",
  "float v[halvings(8)] = {}; out[i] = v[2] + either(i % 2);",
  `if (atomic_fetch_add_explicit(count, 1, ${RELAXED}) == 127) atomic_store_explicit(count, 0, ${RELAXED});`,
];

const [exact, larger] = [{ threads: [12, 10] }, { threads: [16, 16], threadgroup: [8, 8] }];
const GUARD = "`if (x >= 12 || y >= 10) return;`";
// Over 10 rows of 12.
const PLANES = [
  ["image.write(image.read(p) * 2, p);", "out-of-bounds", GUARD, larger],
  ["out[p.y * 12 + p.x] = image.read(p - 1).x;", "out-of-bounds", 'pixel (-1, -1) of "image", which is 12 × 10', exact],
  ["out[p.y * 12 + p.x] = image.read(p.yx).x;", "out-of-bounds", "x and y look swapped", exact],
  ["out[p.y * 12 + p.x] = a[p.y * 12 + p.x] + t;", "out-of-bounds", GUARD, larger],
  [
    "float s = 0; for (int k = 0; k < 10; k++) s += a[k * 12 + p.x]; out[p.y * 12 + p.x] = s;",
    "out-of-bounds",
    GUARD,
    larger,
  ],
  ["out[p.y * 10 + p.x] = t;", "race", "The row stride is wrong: the index moves by 10", exact],
  ["out[p.y * 16 + p.x] = a[p.y * 16 + p.x];", "out-of-bounds", "Multiply the row by the width, 12.", exact],
  ["out[p.x] = t;", "race", "does not depend on y", exact],
];

function expectOne(findings, kind, words) {
  expect(findings.map((finding) => finding.kind)).to.deep.equal([kind]);
  expect(`${findings[0].message} ${findings[0].fix}`).to.include(words);
}

describe("the checker's findings", () => {
  const checkLine = checker("uint i", [...LINES.map(([code]) => code), ...CORRECT]);
  const checkPlane = checker(
    "uint2 p",
    PLANES.map(([code]) => code),
  );

  for (const [code, kind, words, length] of LINES)
    it(`are one ${kind} for ${code}`, () => expectOne(checkLine(code, { length }), kind, words));
  for (const [code, kind, words, grid] of PLANES)
    it(`are one ${kind} for ${code}`, () => expectOne(checkPlane(code, { length: 120, grid }), kind, words));
  for (const code of CORRECT) it(`are none for ${code}`, () => expect(checkLine(code)).to.deep.equal([]));
});

describe("a trace by line", () => {
  let trace;
  before(() => {
    const kernel = kernelOf(
      cpu(),
      `kernel void k(device float* out, uint t [[thread_index_in_threadgroup]]) { threadgroup float s[2112];
        s[t] = 1;
        s[t * 2] = 1;
        s[t * 32] = 1;
        s[t * 33] = 1;
        out[t] = s[t / 32];
        ((threadgroup float4*)s)[t] = 1;
        if (t % 2) out[t] = 2;
        if (t < 32) out[t] = 3;
        if (t < 40) out[t] = 4;
        for (uint k = 0; k < 1 + t % 2; k++) out[t] = 5;
        switch (t % 2) { case 0: case 1: out[t] = 6; }
      }`,
    );
    trace = kernel.trace({ out: cpu().buffer(256) }, { threads: 64, threadgroup: 64 });
  });

  it("gives the turns that 32 banks of 4 bytes need", () => {
    expect(
      trace.bankConflicts.map(({ line, ways, requests, conflicted }) => [line, ways, requests, conflicted]),
    ).to.deep.equal([
      [4, 1, 2, 0],
      [5, 2, 2, 2],
      [6, 32, 2, 2],
      [7, 1, 2, 0],
      [8, 1, 2, 0],
      [9, 1, 2, 0],
    ]);
  });

  it("counts the times that the lanes of a SIMD group part", () => {
    expect(trace.divergence.map(({ line, divergent, executions }) => [line, divergent, executions])).to.deep.equal([
      [10, 2, 2],
      [11, 0, 2],
      [12, 1, 2],
      [13, 2, 6],
      [14, 0, 2],
    ]);
  });
});
