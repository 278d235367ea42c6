// Barriers and SIMD functions outside a kernel's own body. The CPU inlines them, and must keep their meaning.
import { expect } from "chai";
import { onEveryDevice } from "../support/devices.js";
import { isSplit } from "../support/phases.js";
import { kernelOf, range, run, sum, thrownBy } from "../support/shaders.js";

const THREADS = 64;
const WAIT = "threadgroup_barrier(mem_flags::mem_threadgroup);";
const total = (value) => sum(range(THREADS, value));
const ofGroup = (t, value) => sum(range(32, (lane) => value((t & 32) + lane)));

const TREE = `
  s[t] = value; ${WAIT}
  for (uint step = ${THREADS} / 2; step > 0; step /= 2) { if (t < step) s[t] += s[t + step]; ${WAIT} }
  const auto all = s[0]; ${WAIT}
  return all;`;

// Each case is declarations, statements that set `r` from the thread's index `t`, and the value that `r` must have.
const KINDS = {
  helpers: [
    [
      `int tree(threadgroup int* s, int value, uint t) {${TREE}}`,
      "r = tree(s, t, t) + tree(s, 2, t);",
      () => total() + 128,
    ],
    ["", "r = tree(s, tree(s, 1, t) + t, t);", () => total((t) => 64 + t)],
    ["", "int a = tree(s, 1, t), b = tree(s, a, t); r = b;", () => 4096],
    ["", "while (tree(s, r, t) < 200) r++;", () => 4],
    ["int length(threadgroup int* s) { return simd_sum(1); }", "r = length(s);", () => 32],
    ["int truncated(int value) { return simd_sum(value); }", "r = truncated(1.75f);", () => 32],
    ["uchar narrowed(int value = 9) { return simd_sum(value); }", "r = narrowed();", () => 288 % 256],
    ["int changes(int t) { t++; return simd_min(t); }", "int v = t; r = changes(v); r += v;", (t) => (t & 32) + 1 + t],
    [
      "void share(thread int& value) { value = simd_sum(value); }",
      "int a[2] = {1, 2}; share(a[t / 32]); share(r); r += a[0] + a[1];",
      (t) => (t < 32 ? 34 : 65),
    ],
    [
      `int watch(const threadgroup int& seen, threadgroup int s[${THREADS}], uint t) { s[t] = t; ${WAIT} int v = seen; ${WAIT} return v; }`,
      "r = watch(s[63 - t], s, t);",
      (t) => 63 - t,
    ],
    [
      "constant int size = 5; int hidden() { return simd_sum(max(size, 2)); }",
      "int size = 7, max = 1; r = hidden() + size + max;",
      () => 168,
    ],
  ],
  "early returns and conditions": [
    ["int count() { return simd_sum(1); }", "r = t % 4 == 0 ? count() : 100 + count();", (t) => (t % 4 ? 124 : 8)],
    ["", "r = (t % 2 && count() == 16) + 2 * (t % 8 == 0 || count() == 28);", (t) => 2 + (t % 2)],
    ["", "r = t % 4 ? 0 : count(); r += count();", (t) => (t % 4 ? 32 : 40)],
    ["", "if (t % 2) r = 1; else if (count() == 16) r = 2;", (t) => 2 - (t % 2)],
    [
      "int early(uint t) { if (t % 4 == 0) return -1; return count(); }",
      "r = early(t); r += count();",
      (t) => (t % 4 ? 56 : 31),
    ],
    [
      "int search(uint t) { for (uint i = 0; i < 3; i++) for (uint j = 0; j < 2; j++) { int n = count(); if (t % 8 == 2 * i + j) return n; } return 0; }",
      "for (int i = 0; i < 2; i++) r += search(t);",
      (t) => (t % 8 < 6 ? 2 * (32 - 4 * (t % 8)) : 0),
    ],
    [
      "void maybe(thread int& r, uint t) { switch (t % 3) { case 0: return; default: break; } r = simd_max(t); }",
      "maybe(r, t);",
      (t) => (t % 3 ? (t < 32 ? 31 : 62) : 0),
    ],
  ],
  "templates and overloads": [
    [
      `template <typename T> T tree(threadgroup T* s, T value, uint t) {${TREE}}`,
      "r = tree(s, int(t), t);",
      () => total(),
    ],
    [
      "template <int N, typename T = int> T lanes(T v) { T parts[N]; for (int i = 0; i < N; i++) parts[i] = simd_shuffle_xor(v, i); return parts[N - 1] / 2; }",
      "r = lanes<4>(t) + int(2 * lanes<2>(float(t)));",
      (t) => ((t ^ 3) >> 1) + (t ^ 1),
    ],
    [
      "int pick(int v) { return simd_sum(v); } float2 pick(float2 v) { return simd_max(v); } int pick(bool) { return 3; }",
      "r = pick(1) + pick(float2(t)).y + pick(true);",
      (t) => 35 + (t | 31),
    ],
    [
      `template <typename T> enable_if_t<is_integral_v<T>, T> fold(T v) { return simd_sum(v); }
       template <typename T> enable_if_t<!is_integral_v<T>, T> fold(T v) { return simd_min(v); }`,
      "auto v = fold(t); r = v + fold(float(t));",
      (t) => ofGroup(t, (each) => each) + (t & 32),
    ],
    [
      "constant int scale = 1; namespace a { constant int scale = 3; namespace b { int add(int v) { return simd_sum(v * scale); } } int outer(int v) { return b::add(v); } }",
      "r = a::outer(scale);",
      () => 96,
    ],
    [
      `template <typename T, int N> struct Counter { T seen; static constant constexpr int by = N; using Value = T;
         Value next() const { return seen + by; } void step() { this->seen = simd_max(next()); } static T all(T v) { return simd_sum(v); } };`,
      "Counter<int, 2> c{int(t)}; c.step(); c.step(); r = c.seen + Counter<int, 1>::all(1);",
      (t) => (t | 31) + 36,
    ],
    [
      "struct Sum { int of(int v) { return simd_sum(v); } }; struct Most { int floor; int of(int v) { return max(floor, simd_max(v)); } };",
      "Sum a; Most b{40}; r = a.of(1) + b.of(t);",
      (t) => (t < 32 ? 72 : 95),
    ],
  ],
  "overloads of Metal's own functions": [
    [
      `struct Pair { int a; bool b; };
       bool simd_shuffle_xor(bool v, ushort by) { return simd_shuffle_xor(uint(v), by); }
       long simd_shuffle_xor(long v, ushort by) { return as_type<long>(metal::simd_shuffle_xor(as_type<int2>(v), by)) + 1000; }
       template <typename T> struct Both { T a; long b; };
       template <typename T> Both<T> simd_shuffle_xor(Both<T> v, ushort by) { return {simd_shuffle_xor(v.a, by), simd_shuffle_xor(v.b, by)}; }`,
      "r = simd_shuffle_xor(t, 1) + 100 * simd_shuffle_xor(t % 4 == 0, 2);",
      (t) => (t ^ 1) + (t % 4 === 2 ? 100 : 0),
    ],
    ["", "auto v = simd_shuffle_xor(Both<int>{int(t), 2 * t}, 4); r = v.a + v.b;", (t) => 3 * (t ^ 4) + 1000],
    [
      "namespace metal { Pair simd_sum(Pair v) { return {__metal_simd_sum(v.a), v.b}; } }",
      "r = metal::simd_sum(Pair{2, true}).a + metal::simd_sum(1);",
      () => 96,
    ],
    [
      "",
      "r = simd_shuffle_and_fill_down(t, 100 + t, 3) + 1000 * simd_shuffle_and_fill_up(t, 100 + t, 2, 8);",
      (t) => (t % 32 < 29 ? t + 3 : 100 + t - 29) + 1000 * (t % 8 < 2 ? 100 + t + 6 : t - 2),
    ],
  ],
  "functors, switches and recursion": [
    [
      `struct Add { int calls = 0; int operator()(int a, int b) { calls++; return a + b; } };
       template <typename Op> struct Lanes { Op op; int operator()(int v) { for (int d = 1; d < 32; d *= 2) v = op(v, simd_shuffle_xor(v, d)); return v; } };
       struct Twice { int operator()(int v) { return lanes(lanes(v)); } Lanes<Add> lanes; };`,
      "Twice twice; r = twice(1) + Lanes<Add>{}(t); r += twice.lanes.op.calls;",
      (t) => 1034 + ofGroup(t, (each) => each),
    ],
    ["", "Add add; r = simd_sum(add(t % 2, 1)); r += add.calls;", () => 49],
    [
      "",
      "switch (t % 4) { case 0: r += simd_sum(1); default: r += 100 * simd_sum(1); break; case 1: if (t > 32) break; r = -simd_sum(1); }",
      (t) => [2408, t > 32 ? 0 : -8, 2400, 2400][t % 4],
    ],
    [
      "int sized(int n) { switch (n) { case 1: return simd_sum(1); case 2: return simd_sum(2); } return 7; }",
      "for (int n = 1; n < 4; n++) r += sized(n);",
      () => 103,
    ],
    [
      "template <int N> int down(int v) { if constexpr (N > 0) return down<N / 2>(v + simd_shuffle_xor(v, N)); else return v; }",
      "r = down<16>(t);",
      (t) => ofGroup(t, (each) => each),
    ],
  ],
  lambdas: [
    [
      "",
      "auto twice = [](int t) { return 2 * t; }; r = simd_sum(twice(1)) + (t > 3 ? twice(t) : 0);",
      (t) => 64 + (t > 3 ? 2 * t : 0),
    ],
    ["", `auto tree = [&](int value) {${TREE}}; r = tree(t) + tree(1);`, () => total() + 64],
    [
      "",
      "int v = 1; auto before = [=] { return v; }; auto now = [&] { return v; }; v = simd_sum(v); r = 100 * before() + now();",
      () => 132,
    ],
    [
      "",
      "int n = 0; auto bump = [&n, by = t](auto& x) { x += by; n++; }; bump(r); r = simd_max(r); bump(r); r += n;",
      (t) => (t | 31) + t + 2,
    ],
    [
      "template <typename Op> int scan(int v, Op op) { for (int d = 1; d < 32; d *= 2) v = op(v, simd_shuffle_xor(v, d)); return v; }",
      "r = scan(t, [](int a, int b) { return a | b; });",
      (t) => t | 31,
    ],
    [
      "template <typename F> void times(int n, F f) { for (int i = 0; i < n; i++) f(i); }",
      "times(3, [&](int i) { r += simd_sum(i); }); times(2, [&](int i) { r += i + t; });",
      (t) => 97 + 2 * t,
    ],
    [
      "",
      "auto sign = [&](int v) { if (v < 9) return -1; return 1; }; r = simd_sum(sign(t));",
      (t) => (t < 32 ? 14 : 32),
    ],
  ],
};

function sourceOf(cases) {
  const blocks = cases.map(([, code], at) => `{ int r = 0; ${code} out[${at * THREADS} + t] = r; }`);
  return `${cases.map(([declarations]) => declarations).join("\n")}
    kernel void all_cases(device int* out, uint t [[thread_index_in_threadgroup]]) {
      threadgroup int s[${THREADS}];
      ${blocks.join("\n")}
    }`;
}

describe("code that waits for other threads outside the kernel's body", () =>
  onEveryDevice((device) => {
    for (const [kind, cases] of Object.entries(KINDS)) {
      it(`keeps its meaning, and the CPU's fast path: ${kind}`, () => {
        const source = sourceOf(cases);
        const args = { out: new Int32Array(cases.length * THREADS) };
        const { out } = run(kernelOf(device(), source), args, { threads: THREADS, threadgroup: THREADS });
        for (const [at, [, code, expected]] of cases.entries())
          expect(out.slice(at * THREADS, (at + 1) * THREADS), code).to.deep.equal(range(THREADS, expected));
        expect(isSplit(source)).to.equal(true);
      });
    }

    it("keeps apart the lanes that skip an operand, where it is not inlined", () => {
      const source = `int count() { return simd_sum(1); }
        kernel void k(device int* out, uint t [[thread_index_in_threadgroup]]) {
          struct Stops { int inlining; };
          const int a = t % 4 ? 0 : count(), b = t % 2 && count() == 16, c = t % 8 == 0 || count() == 28;
          out[t] = a + 100 * b + 1000 * c + count();
        }`;
      const { out } = run(kernelOf(device(), source), { out: new Int32Array(32) }, { threads: 32 });
      expect(out).to.deep.equal(range(32, (t) => (t % 4 ? 0 : 8) + 100 * (t % 2) + 1032));
    });

    it("does not take the place of Metal's function of the same name", () => {
      const source = `float max(float a, float b) { return simd_max(a + b); }
        kernel void k(device int* out, uint t [[thread_index_in_threadgroup]]) { out[t] = max(t, 3u) + max(1.0f, float(t)); }`;
      const { out } = run(kernelOf(device(), source), { out: new Int32Array(32) }, { threads: 32 });
      expect(out).to.deep.equal(range(32, (t) => Math.max(t, 3) + 32));
    });

    it("stays on the fast path in a kernel template that is instantiated with its parameters", () => {
      const source = `template <typename T> T total(T v) { return simd_sum(v); }
        template <typename T> kernel void k(device T* out, uint t [[thread_index_in_threadgroup]]) { out[t] = total(T(t)); }
        template [[host_name("of_int")]] kernel void k<int>(device int*, uint);`;
      expect(run(kernelOf(device(), source), { out: new Int32Array(32) }, { threads: 32 }).out[5]).to.equal(496);
      expect(isSplit(source)).to.equal(true);
    });

    it("takes a struct of constants by value or through a type that is a reference, as ggml does", () => {
      const source = `struct Sizes { int rows, step; };
        template <typename A> int sized(A sizes, int v) { int parts[2] = {[0 ... 1] = v}; return simd_sum(parts[1]) * sizes.rows; }
        int changed(Sizes sizes) { sizes.step++; return simd_sum(sizes.step); }
        kernel void k(device int* out, constant Sizes& sizes, uint t [[thread_index_in_threadgroup]]) {
          out[t] = sized<constant Sizes&>(sizes, 1) + sized(sizes, 2) + changed(sizes) + sizes.step;
        }`;
      const args = { out: new Int32Array(32), sizes: { rows: 10, step: 3 } };
      expect(run(kernelOf(device(), source), args, { threads: 32 }).out[5]).to.equal(320 + 640 + 128 + 3);
      expect(isSplit(source)).to.equal(true);
    });

    it("can call a function template that the kernel's own template is given", () => {
      const source = `template <typename T> void doubled(int v, thread T& r) { r = 2 * v; }
        template <void (*F)(int, thread int&)> int applied(int v) { int r; F(v, r); return simd_sum(r); }
        template <void (*F)(int, thread int&)> kernel void apply(device int* out) { *out = applied<F>(1); }
        template [[host_name("k")]] kernel decltype(apply<doubled>) apply<doubled>;`;
      expect(run(kernelOf(device(), source), { out: new Int32Array(1) }, { threads: 32 }).out).to.deep.equal([64]);
    });

    it("cannot use the kernel's variables", function () {
      if (device().backend === "metal") this.skip();
      const source = `int all() { return simd_sum(t); }
        kernel void k(device int* out, uint t [[thread_index_in_threadgroup]]) { out[t] = all(); }`;
      const error = thrownBy(() => run(kernelOf(device(), source), { out: new Int32Array(32) }, { threads: 32 }));
      expect(error.message).to.match(/:3:\d+.*\bt\b/);
    });

    it("is named by its own line when it strays", function () {
      if (device().backend === "metal") this.skip();
      const source = `int before(device const int* data, int t) {
          return simd_sum(data[t - 1]);
        }
        kernel void k(device int* out, uint t [[thread_index_in_threadgroup]]) { out[t] = before(out, t); }`;
      const dispatch = () => run(kernelOf(device(), source), { out: new Int32Array(32) }, { threads: 32 });
      expect(dispatch).to.throw(/line 4: thread 0 .*index -1 of "out"/);
    });
  }));
