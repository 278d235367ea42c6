// Expected values follow the Metal Shading Language Specification.
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect } from "chai";
import { onEveryDevice } from "../support/devices.js";
import { PRELUDE, expectValues, kernelOf, range, run } from "../support/shaders.js";

describe("the language", () =>
  onEveryDevice((device) => {
    it("has Metal's scalars", () =>
      expectValues(device(), [
        ["sizeof(0.1)", 4],
        ["(16777216.0 * one + 1.0) - 16777216.0", 0],
        ["int4(sizeof(1.0h), sizeof(1.0bf), sizeof(long), sizeof(bool))", [2, 2, 8, 1]],
        ["char c = 200 * one; c", -56],
        ["half(2049 * one)", 2048],
        ["half h = 2048 * one; h += 1; h += 1; h", 2048],
        ["half(70000.0 * one)", Infinity],
        ["half(6e-8 * one)", 2 ** -24],
        ["bfloat(257.0 * one)", 256],
        ["half h = 1; int2(sizeof(h * 2), sizeof(h * 2.0f))", [2, 4]],
        ["half h = 3; one ? h : 0", 3],
        ["1u << (33 * one)", 2],
        ["int x = -64; x >>= 34 * one; x", -16],
        ["(1ul << (40 * one)) >> 38", 4],
        ["int q = one / zero + one % zero + INT_MIN / -one; q - q", 0],
        ["as_type<uint>(1.0f * one) >> 23", 127],
        ["as_type<half2>(0x40003c00u * one)", [1, 2]],
        ["as_type<uchar4>(0x04030201 * one)", [1, 2, 3, 4]],
        ["float4(M_PI_F, MAXFLOAT, INFINITY, HALF_MAX)", [Math.PI, 3.4028234663852886e38, Infinity, 65504]],
        ["NAN", NaN],
      ]));

    it("saturates a float that an integer cannot hold, as a GPU does", () =>
      expectValues(device(), [
        ["int2(float2(3e9, -3e9) * one)", [2 ** 31, -(2 ** 31)]],
        ["int(3e9 * one)", 2 ** 31],
        ["uint(-1.5 * one)", 0],
        ["(uint)(-1.5 * one)", 0],
        ["float f = 1e20 * one; (int)f", 2 ** 31],
        ["static_cast<uint>(5e9 * one)", 2 ** 32],
        ["int(NAN * one)", 0],
        ["int(-2.9 * one)", -2],
        ["uchar(300 * one)", 44],
        [
          "float v[] = {-7.5, 2.5}; device const uint* p = (device const uint*)out; (float)(uint)-v[0] * (int)(v[one] * 2) + (int)sizeof(int) + (uint)*v + (p != nullptr)",
          40,
        ],
      ]));

    it("has vectors, swizzles and matrices", () =>
      expectValues(device(), [
        ["int4(sizeof(float3), alignof(float3), sizeof(half3), sizeof(packed_float3))", [16, 16, 8, 12]],
        ["int4(alignof(packed_float3), sizeof(float3x3), sizeof(half2x4), sizeof(bool3))", [4, 48, 16, 4]],
        ["float4(float2(1, 2), 3, half(4))", [1, 2, 3, 4]],
        ["float3 v = 2; v * 3 + 1", [7, 7, 7]],
        ["float4 v = {1, 2, 3, 4}; v.wzyx", [4, 3, 2, 1]],
        ["float4 v(1, 2, 3, 4); v.xy = v.yx; v.ba += 10; v", [2, 1, 13, 14]],
        ["float4 v(1, 2, 3, 4); v.zyx.x = 9; v.a = 7; v.r++; v", [2, 2, 9, 7]],
        ["int3 v(1, 2, 3); v[one] <<= 2; v.zz + v.yx", [11, 4]],
        ["float3(1, 5, 3) > 2", [0, 1, 1]],
        ["!bool2(true, false) || bool2(false)", [0, 1]],
        ["uint2(7, 9) / 2 % 4", [3, 0]],
        ["uchar2(200, 1) + uchar2(100, 1)", [44, 2]],
        ["packed_float3 p = float3(1, 2, 3); float3(p) + p", [2, 4, 6]],
        ["float2x3 m(float3(1, 2, 3), float3(4, 5, 6)); m * float2(1, 10)", [41, 52, 63]],
        ["float2x3 m(1, 2, 3, 4, 5, 6); float3(1, 10, 100) * m", [321, 654]],
        ["float2x2 m(1, 2, 3, 4); m *= m; float4(m[0], m[1])", [7, 10, 15, 22]],
        ["float3x3(2)[1]", [0, 2, 0]],
        ["transpose(float2x3(1, 2, 3, 4, 5, 6))[2]", [3, 6]],
        ["determinant(float3x3(2, 0, 1, 1, 3, 2, 1, 1, 4))", 18],
        ["determinant(float4x4(1, 0, 2, 1, 3, 0, 0, 5, 2, 1, 4, 3, 1, 0, 5, 0))", 0],
      ]));

    it("leaves alone the user's names that look like ours or like C++'s", () =>
      expectValues(
        device(),
        [
          ["Fields f = {float2(1, 2), 3, 4}; f.xy.y = 5; float4(f.xy.yx, f.r, f.rgb)", [5, 1, 3, 4]],
          ["float4 c(1, 2, 3, 4); c.r + c.a", 5],
          [
            "int requires = 2, concept = 3, threadIdx = 4, unix = 5, linux = 6; requires + concept + threadIdx + unix + linux",
            20,
          ],
          ["erf(2.0) + y1(1) + printf", 14],
          ["::scaled(2) + inner::scaled(2)", 26],
        ],
        `struct Fields { float2 xy; float r; float rgb; };
        float erf(float x) { return x * x; }
        int y1(int x) { return x; }
        constant int printf = 9;
        int scaled(int x) { return 3 * x; }
        namespace inner { int scaled(int x) { return 10 * x; } }`,
      ));

    it("has templates, traits and overloads by address space", () =>
      expectValues(
        device(),
        [
          ["float4(width<half>(), width<int>(), width<float4>(), Sum<1, 2, 3>::value)", [16, -4, 128, 6]],
          ["float x = 0; int3(space(&x), space(out), space(table))", [1, 2, 3]],
          ["Counter c = {4}; c.bump(); c.get()", 5],
          [
            "float3(numeric_limits<half>::max(), numeric_limits<short>::lowest(), numeric_limits<float>::epsilon())",
            [65504, -32768, 2 ** -23],
          ],
          ["bool3(is_same_v<conditional_t<true, int, half>, int>, is_signed_v<char>, is_integral_v<half>)", [1, 1, 0]],
          ["array<int, 3> list = {4, 5, 6}; list[one] + list.size()", 8],
          ["int(Kind::b) + table[one]", 13],
          ["fibonacci(10 * one)", 55],
        ],
        `template <typename T> int width() {
          if constexpr (is_integral_v<T>) return -int(sizeof(T)); else return 8 * sizeof(T);
        }
        template <int... N> struct Sum { static constant constexpr int value = (N + ...); };
        constant float table[] = {9, 10};
        int space(thread const float*) { return 1; }
        int space(device const float*) { return 2; }
        int space(constant float*) { return 3; }
        struct Counter {
          int n;
          void bump() thread { n++; }
          void bump() device { n++; }
          int get() const thread { return n; }
        };
        int fibonacci(int n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }
        enum class Kind : uchar { a = 2, b };`,
      ));

    it("has what ML libraries use of Clang and of Apple's headers", () =>
      expectValues(
        device(),
        [
          ["uint4 v = {7, uint(one)}; v", [7, 1, 0, 0]],
          ["float sums[4] = { [1 ... 2] = 5 }; float4(sums[0], sums[1], sums[2], sums[3])", [0, 5, 5, 0]],
          ["Block b; b.scale = 2; b.low = 3 * one; float3(float2(b.both), sizeof(Block))", [2, 3, 8]],
          ["Plain p = Plain{4, 5}; p.count + p.mean", 9],
          ["int4(Kind()(1.0), Kind()(1), Kind().size<3>(), Kind().size<4>())", [2, 1, 30, 4]],
          [
            "constexpr int bits = __builtin_ctz(8); int3(bits, __builtin_clz(one), __builtin_popcount(7 * one))",
            [3, 31, 3],
          ],
          ["const uniform<int> n = make_uniform(3); float2(n, __metal_fabs(-2.0 * one, __METAL_FAST_MATH__))", [3, 2]],
          ["metal::is_empty<int>::value + numeric_limits<Plain>::max().count", 12],
        ],
        `struct Block { union { struct { half scale, low; }; half2 both; }; uchar codes[4]; };
        struct Plain { uint count; float mean; Plain() thread = default; Plain() constant = default; };
        struct Kind {
          template <typename T> int operator()(T) { return 1; }
          template <> int operator()(float) { return 2; }
          template <int N> int size() { return N; }
          template <> int size<3>() { return 30; }
        };
        namespace metal {
          template <typename T> struct is_empty { static constant constexpr int value = 5; };
          template <> struct _numeric_limits_impl<Plain> { static constexpr Plain max() { return {7, 0}; } };
        }`,
      ));

    it("instantiates kernel templates by host name, through macros", () => {
      const library = device().compile(`${PRELUDE}
        template <typename T, int N> [[kernel]] void times(device T* data [[buffer(0)]], uint i [[thread_position_in_grid]]) {
          data[i] *= N;
        }
        #define MAKE(T, N) template [[host_name("times_" #T "_" #N)]] [[kernel]] decltype(times<T, N>) times<T, N>;
        MAKE(float, 2) MAKE(long, 3)
        template [[host_name("spelt")]] kernel void times<short, 4>(device short*, uint);`);
      expect(library.functionNames).to.deep.equal(["times_float_2", "times_long_3", "spelt"]);
      const apply = (name, data) => run(library.kernel(name), { data }, { threads: 1 }).data[0];
      expect(apply("times_float_2", Float32Array.of(1.5))).to.equal(3);
      expect(apply("times_long_3", BigInt64Array.of(1n << 60n))).to.equal(3n << 60n);
      expect(apply("spelt", Int16Array.of(-2))).to.equal(-8);
    });

    it("gives the kernels of a file that also draws, with its local includes", () => {
      const folder = mkdtempSync(join(tmpdir(), "metalbook-"));
      mkdirSync(join(folder, "lib"));
      writeFileSync(
        join(folder, "lib/types.h"),
        '\ufeff#pragma once\r\n#include <simd/simd.h>\r\n#include "two.h"\r\ntypedef struct { vector_float2 v; } Pair;',
      );
      writeFileSync(join(folder, "lib/two.h"), "#define TWO 2 // café\n");
      const kernel = kernelOf(
        device(),
        `#include "lib/types.h"
        #import "lib/types.h"
        struct Out { float4 position [[position]]; };
        vertex Out corner(uint id [[vertex_id]]) { return {float4(id)}; }
        fragment half4 shade(Out in [[stage_in]], texturecube<half> sky) { discard_fragment(); return dfdx(in.position.x); }
        kernel void twice(device Pair* pairs) { pairs->v *= TWO; }`,
        { includePaths: [folder] },
      );
      rmSync(folder, { recursive: true });
      expect(run(kernel, { pairs: Float32Array.of(1, 2) }, { threads: 1 }).pairs).to.deep.equal([2, 4]);
    });

    it("counts exactly with atomics, in device and threadgroup memory", () => {
      const kernel = kernelOf(
        device(),
        `kernel void tally(device atomic_uint* counts, device atomic_int* limits, device atomic_float* total,
            uint i [[thread_position_in_grid]], uint local [[thread_index_in_threadgroup]]) {
          threadgroup atomic_uint odd;
          if (local == 0) atomic_store_explicit(&odd, 0, memory_order_relaxed);
          threadgroup_barrier(mem_flags::mem_threadgroup);
          atomic_fetch_add_explicit(&odd, i & 1, memory_order_relaxed);
          atomic_fetch_add_explicit(&counts[i % 3], 1, memory_order_relaxed);
          atomic_fetch_or_explicit(counts + 3, 1u << i % 7, memory_order_relaxed);
          atomic_fetch_min_explicit(&limits[0], 5 - int(i), memory_order_relaxed);
          atomic_fetch_add_explicit(total, 0.5, memory_order_relaxed);
          int seen = atomic_load_explicit(&limits[1], memory_order_relaxed);
          while (local == 0 && !atomic_compare_exchange_weak_explicit(&limits[1], &seen, seen + 2, memory_order_relaxed, memory_order_relaxed));
          threadgroup_barrier(mem_flags::mem_threadgroup);
          if (local == 0) atomic_fetch_add_explicit(&counts[4], atomic_load_explicit(&odd, memory_order_relaxed), memory_order_relaxed);
        }`,
      );
      const args = { counts: new Uint32Array(5), limits: new Int32Array(2), total: new Float32Array(1) };
      expect(run(kernel, args, { threads: 30_000, threadgroup: 100 })).to.deep.equal({
        counts: [10_000, 10_000, 10_000, 127, 15_000],
        limits: [5 - 29_999, 600],
        total: [15_000],
      });
    });

    it("keeps threadgroup variables apart between threadgroups, and thread variables across barriers", () => {
      const kernel = kernelOf(
        device(),
        `float neighbour(threadgroup float* row, uint i, float mine) {
          row[i] = mine;
          threadgroup_barrier(mem_flags::mem_threadgroup);
          const float theirs = row[(i + 1) % 50];
          threadgroup_barrier(mem_flags::mem_threadgroup);
          return theirs;
        }
        kernel void rotate(device float* data, uint at [[thread_position_in_grid]], uint i [[thread_index_in_threadgroup]]) {
          threadgroup float row[50];
          float history[3] = {data[at]};
          for (int step = 1; step < 3; step++) history[step] = neighbour(row, i, history[step - 1]);
          data[at] = history[2] + 1000 * history[0];
        }`,
      );
      const { data } = run(kernel, { data: Float32Array.from(range(5000)) }, { threads: 5000, threadgroup: 50 });
      expect(data).to.deep.equal(range(5000, (at) => at - (at % 50) + ((at + 2) % 50) + 1000 * at));
    });
  }));
