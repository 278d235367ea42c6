// A float that becomes an integer saturates, and NaN gives zero, with or without a cast.
import { expect } from "chai";
import { onEveryDevice } from "../support/devices.js";
import { expectValues, kernelOf, range, run, thrownBy } from "../support/shaders.js";

const DECLARATIONS = `
  typedef uchar byte;
  using word = unsigned short;
  constant uchar LIMIT = 300.0f;
  struct Pixel { uchar level; float weight; short pair[2]; };
  struct Outer { Pixel inner; float2 at; char sign; };
  struct Packed { uchar low : 8; uint rest : 4; };
  struct Counter {
    uchar count = 400.0f;
    Counter() {}
    Counter(float start, int) : count(start) {}
    Counter(uchar start) : count(start) {}
    void set(uchar value) { count = value; }
    void grow(float by) { count += by; }
    uchar operator()(uchar value) const { return value; }
  };
  struct Level {
    int value;
    thread Level& operator=(uchar next) { value = next; return *this; }
    int operator[](uchar at) const { return at; }
    int operator-(int) const { return 1; }
    int operator-(float) const { return 2; }
    friend int operator+(uchar by, Level level) { return by + level.value; }
  };
  int operator*(const thread Level& level, char by) { return level.value * by; }
  struct Gauge { float level; void set(float value) { level = value; } };
  struct Fixed { float value; operator float() const { return value; } };
  template <typename T> struct Box { T held; Box(T first = 0) : held(first) {} void put(T value) { held = value; } T twice(float x) { return 2 * x; } };
  uchar same(uchar value, int = 0) { return value; }
  int referred(const thread uchar& value) { return value; }
  uchar returned(float value) { return value; }
  auto trailing(float value) -> uchar { return value; }
  Pixel made(float value) { return {value, value}; }
  uchar levelOf(Pixel pixel) { return pixel.level; }
  float chosen(uchar) { return 1; }
  float chosen(float) { return 2; }
  void store(thread uchar* to, uchar value) { *to = value; }
  void store(thread float* to, float value) { *to = value; }
  template <typename T> T narrowed(float value) { return value; }
  template <typename T> struct Rows { static T top(const thread T (&all)[2]) { return all[0]; } };
  template <typename T> T unchanged(T value) { return value; }
  template <typename T> float4 casts(float x) { T y = x; return float4(T(x), (T)x, static_cast<T>(x), y); }
  template <typename T> enable_if_t<is_same_v<T, float>> forward(thread T* to) { return store(to, 300.5f); }`;

const BIG = "float big = 300 * one;";
const CASES = [
  ["uint u = -5.0f * one; uchar c = 300.0f * one; float2(u, c)", [0, 255]],
  ["uchar a(big), b{big}, c = {big}, d = -big; float4(a, b, c, d)", [255, 255, 255, 0]],
  ["char a = big, b = -big; short c = big * big, d = -big * big; float4(a, b, c, d)", [127, -128, 32767, -32768]],
  [
    "ushort a = big * big; int b = big * 1e9, c = big * -1e9; uint d = big * 1e9; int4(a, b == INT_MAX, c == INT_MIN, d == UINT_MAX)",
    [65535, 1, 1, 1],
  ],
  [
    "long a = big * 1e30, b = big * -1e30; ulong c = big * 1e30, d = -big; int4(a == LONG_MAX, b == LONG_MIN, c == ULONG_MAX, d)",
    [1, 1, 1, 0],
  ],
  ["float nan = NAN * one; int a = nan; uint b = nan; long c = nan; uchar d = nan; float4(a, b, c, d)", [0, 0, 0, 0]],
  [
    "uchar a = half(big), b = bfloat(big); uint c = half(-big); short d = half(big * big); float4(a, b, c, d)",
    [255, 255, 0, 32767],
  ],
  [
    "byte a = big; word b = -big; unsigned char c = big; const thread uchar& d = big; float4(a, b, c, d)",
    [255, 0, 255, 255],
  ],
  ["uchar a = 1e10; uint b = -1.0; int3(a, b, LIMIT)", [255, 0, 255]],
  [
    "uchar a, b, c[2]; float f; f = a = big; b = one ? big : 0; c[one] = -big; float4(f, a, b, c[1])",
    [255, 255, 255, 0],
  ],
  [
    "uchar a = 200, b = 200, c = 200, d = 200; a *= 1.5f * one; b += big; c -= big; d /= 0.5h; float4(a, b, c, d)",
    [255, 255, 0, 255],
  ],
  ["uchar a = 200, b = 200; a += 100 * one; b = b + 100 * one; int c = 7; c *= 0.5f; float3(a, b, c)", [44, 44, 3]],
  ["uchar a[2] = {}; thread uchar* p = a; *p++ = big; (*p) += big; float3(a[0], a[1], p - a)", [255, 255, 1]],
  ["uchar a[3] = {}; int i = 0; a[i++] += big; a[i++] = big; float4(a[0], a[1], a[2], i)", [255, 255, 0, 2]],
  ["uchar a = 0; if (one) a = big; else a = 1; uchar b = 0; for (; b < 1; b += big); float2(a, b)", [255, 255]],
  ["uchar4 v = 200; v.x = big; v[1] *= 1.5f; v.b -= big; v.zw.y = big; v", [255, 255, 0, 255]],
  ["uchar4 v = big; v.xy = -big; uchar2 w = {big, -big}; uchar4(v.x, v.z, w)", [0, 255, 255, 0]],
  [
    "Pixel p = {big, big, {big * big, -big * big}}; float4(p.level, p.weight, p.pair[0], p.pair[1])",
    [255, 300, 32767, -32768],
  ],
  [
    "Pixel p = {.level = big}, q; q.level = big; thread Pixel* r = &q; r->pair[1] = big * big; float3(p.level, q.level, q.pair[1])",
    [255, 255, 32767],
  ],
  [
    "Outer o = {{big, 1}, {big, big}, big}; Pixel p; p = {big}; float4(o.inner.level, o.at.y, o.sign, p.level)",
    [255, 300, 127, 255],
  ],
  [
    "Pixel all[2] = {{big}, {-big}}; uchar a[2][2] = {{big}, {1, big}}; float4(all[0].level, all[1].level, a[0][0], a[1][1])",
    [255, 0, 255, 255],
  ],
  [
    "array<uchar, 2> a = {big, 0}; a[1] = big; float4(a[0], a[1], Pixel{big}.level, made(big).level)",
    [255, 255, 255, 255],
  ],
  [
    "Packed p = {0, 3}; p.low = big; uint rest = p.rest; p.rest *= 2.0f; float3(p.low, same(p.rest), rest)",
    [255, 6, 3],
  ],
  ["Counter a, b(big, 0), c(big), d = big; float4(a.count, b.count, c.count, d.count)", [255, 255, 255, 255]],
  [
    "Counter a(1), b(1); Gauge g; a.set(big); b.grow(big); g.set(big); float4(a.count, b.count, g.level, a(big))",
    [255, 255, 300, 255],
  ],
  [
    "Box<uchar> a; Box<float> b; a.put(big); b.put(big); float4(a.held, b.held, a.twice(big), b.twice(big))",
    [255, 300, 255, 600],
  ],
  ["float4(same(big), referred(big), returned(big), trailing(big))", [255, 255, 255, 255]],
  ["float4(narrowed<uchar>(big), narrowed<half>(big), unchanged<uchar>(big), unchanged(big))", [255, 300, 255, 300]],
  [
    "uchar a; float b, c; store(&a, big); store(&b, big); forward(&c); float4(a, b, c, chosen(big))",
    [255, 300, 300.5, 2],
  ],
  ["struct Own { uchar a; float b; }; Own o = {big, big}; float3(o.a, o.b, levelOf({big}))", [255, 300, 255]],
  ["int n = 0; if (one && same(big)) n = zero ? 0 : one * uchar(big); n", 255],
  ["uchar a[2] = {}; half h = 1; a[int(one ? h : 0)] = big; a[1]", 255],
  ["Level l; l = big; float4(l.value, l[big], big + l, l * -big)", [255, 255, 510, -128 * 255]],
  ["Level l; Packed p = {200, 0}; p.low += big; float2(p.low, l - half(big))", [255, 2]],
  ["casts<uchar>(big)", [255, 255, 255, 255]],
  ["casts<float>(big)", [300, 300, 300, 300]],
  ["uchar c; float4((unsigned char)big, (unsigned)-big, byte(big), decltype(c)(big))", [255, 0, 255, 255]],
  [
    "auto f = [](uchar x) { return x; }; auto g = [&](float x) -> uchar { auto y = x, z = y; return z; }; float2(f(big), g(big))",
    [255, 255],
  ],
  [
    "float all[2] = {big, -big}; int total = 0; for (uchar each : all) total += each; float2(total, Rows<float>::top(all))",
    [255, 300],
  ],
  ["uchar a = Fixed{big}; bool b = big / 1000; float3(a, b, Box<uchar>(big).held)", [255, 1, 255]],
];

describe("a float that becomes an integer", () =>
  onEveryDevice((device) => {
    it("saturates wherever that happens, and nothing else changes", () =>
      expectValues(
        device(),
        CASES.map(([code, expected]) => [`${BIG} ${code}`, expected]),
        DECLARATIONS,
      ));

    it("saturates in device memory, threadgroup memory and atomics", () => {
      const kernel = kernelOf(
        device(),
        `kernel void k(device uchar* pixels, device uint* out, device atomic_uint* total, uint i [[thread_position_in_grid]]) {
          threadgroup uchar tile[3];
          tile[i] = pixels[i] - 150.0f;
          pixels[i] *= 1.5f;
          uchar kept = simd_sum(100.0f);
          threadgroup_barrier(mem_flags::mem_threadgroup);
          out[i] = tile[2 - i] + kept;
          atomic_fetch_add_explicit(total, 1.0f - 2 * i, memory_order_relaxed);
        }`,
      );
      const args = { pixels: Uint8Array.of(100, 200, 250), out: new Uint32Array(3), total: new Uint32Array(1) };
      expect(run(kernel, args, { threads: 3 })).to.deep.equal({
        pixels: [150, 255, 255],
        out: [355, 305, 255],
        total: [1],
      });
    });

    it("leaves a mistake with the one message that it had", function () {
      if (device().backend === "metal") this.skip();
      const messages = (body) =>
        thrownBy(() =>
          kernelOf(device(), `kernel void k(device const float* a, device int* out) { ${body} }`),
        ).diagnostics.map(({ message }) => message);
      expect(messages("out[0] = a[0]\n int y = 2;")[0]).to.include(";");
      expect(messages("missing = a[0];")).to.have.length(1);
    });

    it("saturates in an index that follows the thread", () => {
      const kernel = kernelOf(
        device(),
        `kernel void k(device uint* out, device const uint* data, uint i [[thread_position_in_grid]]) {
          uint from = i - 2.5f;
          out[i] = data[from + 1];
        }`,
      );
      const { out } = run(kernel, { out: new Uint32Array(64), data: Uint32Array.from(range(64)) }, { threads: 64 });
      expect(out).to.deep.equal(range(64, (i) => Math.max(i - 3, 0) + 1));
    });
  }));
