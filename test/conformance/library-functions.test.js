// Expected values come from JavaScript's double-precision Math, and from the definitions in Metal's specification.
import { expect } from "chai";
import { onEveryDevice } from "../support/devices.js";
import { expectValues, kernelOf, range, run } from "../support/shaders.js";

const withSine = (x) => (Number.isInteger(x) ? 0 : Math.sin(Math.PI * (x % 2)));

// Each function's reference, and the error in units of the last place that the specification allows precise math.
const FUNCTIONS = {
  "exp(x)": [Math.exp, 4],
  "exp2(x)": [(x) => 2 ** x, 4],
  "exp10(x)": [(x) => 10 ** x, 4],
  "log(x)": [Math.log, 4],
  "log2(x)": [Math.log2, 4],
  "log10(x)": [Math.log10, 4],
  "sin(x)": [Math.sin, 4],
  "cos(x)": [Math.cos, 4],
  "tan(x)": [Math.tan, 6],
  "sinpi(x)": [withSine, 4],
  "asin(x)": [Math.asin, 4],
  "acos(x)": [Math.acos, 4],
  "atan(x)": [Math.atan, 5],
  "sinh(x)": [Math.sinh, 4],
  "cosh(x)": [Math.cosh, 4],
  "tanh(x)": [Math.tanh, 5],
  "asinh(x)": [Math.asinh, 4],
  "acosh(x)": [Math.acosh, 4],
  "atanh(x)": [Math.atanh, 5],
  "sqrt(x)": [Math.sqrt, 0.5],
  "rsqrt(x)": [(x) => 1 / Math.sqrt(x), 2],
  "pow(x, 3.0)": [(x) => x ** 3, 16],
  "pow(1.5, x)": [(x) => 1.5 ** x, 16],
  "atan2(x, -2.0)": [(x) => Math.atan2(x, -2), 6],
  "fmod(x, 1.5)": [(x) => x % 1.5, 0],
  "floor(x)": [Math.floor, 0],
  "ceil(x)": [Math.ceil, 0],
  "round(x)": [(x) => Math.sign(x) * Math.round(Math.abs(x)), 0],
  "1 / x": [(x) => 1 / x, 0.5],
};

/** Floats of every size, many of ordinary size, and the special ones. */
function samples() {
  const anySize = new Float32Array(Uint32Array.from(range(3000, (i) => Math.imul(i, 0x9e3779b1))).buffer);
  const ordinary = range(3000, (i) => Math.sin(i) * [1, 4, 100][i % 3]);
  return Float32Array.of(...anySize, ...ordinary, -0, 1, -1, 0.5, 2.5, 60, -60, 88.7, -103, Infinity, -Infinity, NaN);
}

function ulps(actual, exact) {
  if (Object.is(actual, Math.fround(exact))) return 0;
  return Math.abs(actual - exact) / 2 ** Math.max(Math.floor(Math.log2(Math.abs(exact))) - 23, -149);
}

describe("the standard library", () =>
  onEveryDevice((device) => {
    it("is as accurate as Metal's precise math, over all floats", () => {
      const calls = Object.keys(FUNCTIONS);
      const xs = samples();
      const kernel = kernelOf(
        device(),
        `kernel void all(device const float* xs, device float* out, uint i [[thread_position_in_grid]]) {
          const float x = xs[i];
          ${calls.map((call, row) => `out[${row * xs.length} + i] = ${call};`).join("\n")}
        }`,
      );
      const { out } = run(kernel, { xs, out: new Float32Array(calls.length * xs.length) }, { threads: xs.length });
      const wrong = calls.flatMap((call, row) => {
        const [reference, allowed] = FUNCTIONS[call];
        const at = xs.findIndex((x, i) => !(ulps(out[row * xs.length + i], reference(x)) <= allowed));
        return at < 0 ? [] : [`${call} of ${xs[at]} gave ${out[row * xs.length + at]}, not ${reference(xs[at])}`];
      });
      expect(wrong).to.deep.equal([]);
    });

    it("has the common, relational and remaining math functions", () =>
      expectValues(device(), [
        ["tanh(float2(-60, 60) * one)", [-1, 1]],
        ["fast::tanh(60.0 * one) + precise::exp(0.0) + metal::fast::divide(1.0, 4.0)", 2.25],
        ["clamp(float3(-1, 0.5, 9) * one, 0.0, 1.0)", [0, 0.5, 1]],
        ["mix(float2(0, 10), float2(4, 20), 0.25 * one)", [1, 12.5]],
        ["step(1.0, float2(0.5, 1) * one)", [0, 1]],
        ["smoothstep(0.0, 2.0, float3(-1, 0.5, 3) * one)", [0, 0.15625, 1]],
        ["sign(float4(-3, 0, 2, NAN) * one)", [-1, 0, 1, 0]],
        ["float3(max(NAN * one, 1.0), min(2.0, NAN * one), saturate(NAN * one))", [1, 2, 0]],
        ["int3(median3(5, one, 3), max3(one, 7, 2), abs(-4 * one))", [3, 7, 4]],
        ["select(float2(1, 2), float2(3, 4), bool2(zero, one))", [1, 4]],
        ["bool4(all(bool2(one, zero)), any(bool2(one, zero)), isnan(NAN * one), signbit(-0.0 * one))", [0, 1, 1, 1]],
        ["fract(float3(-0.25, 2.5, -1e-20) * one)", [0.75, 0.5, 1 - 2 ** -24]],
        ["rint(float3(0.5, 1.5, -2.5) * one)", [0, 2, -2]],
        ["float whole; float part = modf(-2.75 * one, whole); float2(whole, part)", [-2, -0.75]],
        ["int e; float m = frexp(48.0 * one, e); float4(m, e, ldexp(m, 3), ilogb(48.0 * one))", [0.75, 6, 6, 5]],
        ["float c; float s = sincos(1.0 * one, c); float2(s, c)", [Math.sin(1), Math.cos(1)], 2e-7],
        [
          "float4(fma(2.0, 3.0, one), fdim(5.0, 2.0 * one), copysign(2.0, -1.0 * one), powr(2.0, 3.0 * one))",
          [7, 3, -2, 8],
        ],
        ["nextafter(1.0 * one, 2.0)", 1 + 2 ** -23],
        ["half2 h = sqrt(half2(2, 9) * one); float3(float2(h), sizeof(h))", [1.4140625, 3, 4]],
      ]));

    it("has the geometric functions", () =>
      expectValues(device(), [
        [
          "float3 v = float3(2, 3, 6) * one; float4(length(v), length_squared(v), dot(v, float3(1)), distance(v, 2 * v))",
          [7, 49, 11, 7],
        ],
        ["cross(float3(1, 2, 3) * one, float3(4, 5, 6))", [-3, 6, -3]],
        ["normalize(float2(3, -4) * one)", [0.6, -0.8], 2e-7],
        ["reflect(float2(1, -1) * one, float2(0, 1))", [1, 1]],
        ["refract(float2(0.6, -0.8) * one, float2(0, 1), 0.5)", [0.3, -Math.sqrt(0.91)], 2e-7],
        ["faceforward(float2(0, 1), float2(0, one), float2(0, 1)).y", -1],
      ]));

    it("has the integer and packing functions", () =>
      expectValues(device(), [
        ["int4(clz(one), ctz(8 * one), popcount(-one), clz(ushort(one)))", [31, 3, 32, 15]],
        ["int3(clz(zero), ctz(uchar(zero)), popcount(~0ul * one))", [32, 8, 64]],
        ["int2(addsat(uchar(200), uchar(100 * one)), subsat(short(-30000), short(30000 * one)))", [255, -32768]],
        [
          "uint4(absdiff(-5 * one, 7), hadd(7u, 2u * one), rhadd(7u, 2u * one), mulhi(1u << 31, 6u * one))",
          [12, 4, 5, 3],
        ],
        ["int2(mad24(3, 4, one), madsat(char(100), char(2), char(one)))", [13, 127]],
        ["uint2(rotate(0x80000001u, uint(one)), reverse_bits(uchar(one)))", [3, 128]],
        [
          "int3(extract_bits(0xf0 * one, 4, 4), extract_bits(0xf0u * one, 4, 4), insert_bits(0xff, zero, 2, 4))",
          [-1, 15, 0xc3],
        ],
        ["as_type<uchar4>(pack_float_to_unorm4x8(float4(-1, 0.2, 1, 2) * one))", [0, 51, 255, 255]],
        ["unpack_snorm4x8_to_float(0x80817f00u * one)", [0, 1, -1, -1]],
        ["unpack_unorm2x16_to_float(pack_float_to_unorm2x16(float2(0.2, 1) * one))", [0.2, 1], 1e-7],
        ["as_type<uchar4>(pack_float_to_srgb_unorm4x8(float4(0.5, 0.2, 0, 0.2) * one))", [188, 124, 0, 51]],
      ]));
  }));
