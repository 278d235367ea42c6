import { expect } from "chai";
import { ShaderError } from "metalbook";
import { onEveryDevice } from "../support/devices.js";
import { kernelOf, thrownBy } from "../support/shaders.js";

const inKernel = (statements) => `kernel void k(device float* out, constant float* in) {\n${statements}\n}`;

// A source, with § before the token at fault, and what the error says. Where Clang blames another, ¶ marks that.
const MISTAKES = [
  [inKernel("  out[0] = §missing + 1;"), /missing/],
  [inKernel("float2 v = 0; out[0] = v.§xyz.x;"), /swizzle named 'xyz'/],
  [inKernel("float3 v = 0; float2 ¶w = §v; out[0] = w.x;"), /float3.*float2|float2.*float3/],
  [inKernel("/* é😀 */ out[0] = §sinn(1.0);"), /sinn/],
  [`#define TWICE(x) (x + x)\n${inKernel("out[0] = TWICE(§nowhere);")}`, /nowhere/],
  [inKernel("out[0] = §(1 + 2;"), /no matching/],
  [inKernel("§double d = 1;"), /no 'double'/],
  [inKernel("§float* p = out;"), /needs an address space/],
  ["kernel void k(float* §out) {}", /needs an address space/],
  ["float §counter = 0;\nkernel void k() {}", /constant address space/],
  ["kernel void k(uint i [[§thread_position_in_gird]]) {}", /not an attribute/],
  ["kernel void k(float §i [[thread_position_in_grid]]) {}", /needs uint or ushort/],
  ["kernel void k(device float* a [[buffer(0)]], device float* §b [[buffer(0)]]) {}", /already taken by 'a'/],
  ["kernel void k(device float* §a [[buffer(31)]]) {}", /last index, 30/],
  ["kernel void k(§texturecube<float> sky) {}", /cube.*not supported/],
  ["kernel void k(raytracing::§primitive_acceleration_structure scene) {}", /ray tracing.*not supported/],
  ["struct Args { device float* p; };\nkernel void k(constant Args& §args) {}", /argument buffers are not supported/],
  [`extern float §shade(float x);\n${inKernel("out[0] = shade(1);")}`, /never defined.*link the sources/],
  [`extern constant float §gain;\n${inKernel("out[0] = gain;")}`, /never defined: link the source/],
  [inKernel("threadgroup float* p = §out + 1;"), /device memory.*threadgroup pointer/],
  [`void clear(device const float* p) {}\n${inKernel("clear(§&in[2]);")}`, /constant memory.*device pointer/],
  ['#include §"absent.h"', /absent\.h/],
  ["#§error not for this target", /not for this target/],
];

describe("a shader with a mistake", () =>
  onEveryDevice((device) => {
    for (const [marked, message] of MISTAKES) {
      it(`points at it: ${message.source}`, () => {
        const mark = marked.includes("¶") && /clang/i.test(device().compiler) ? "¶" : "§";
        const above = marked.split(mark)[0].replace(/[§¶]/, "").split("\n");
        const source = marked.replace(/[§¶]/g, "");
        const error = thrownBy(() => kernelOf(device(), source));
        expect(error).to.be.instanceOf(ShaderError);
        expect(error.diagnostics[0].message).to.match(message);
        expect(error.diagnostics[0].location).to.include({
          line: above.length + 2,
          column: Array.from(above.at(-1)).length + 1,
          source: source.split("\n")[above.length - 1],
        });
        expect(error.message).not.to.match(/_mb|_MB|msl::|<stdin>|\.h:|anonymous|unnamed/);
      });
    }

    it("finds mistakes in kernels that are not asked for, and those that types alone reveal", () => {
      for (const source of [
        "kernel void good() {}\nkernel void bad() { nothing(); }",
        inKernel("in[0] = 1;"),
        inKernel("out[0] = (float2(1) + float3(1)).x;"),
        inKernel("out[0] = dot(1.0, out);"),
        "\nkernel void k(texture2d<float> t) { t.write(0, uint2(0)); }",
      ]) {
        const error = thrownBy(() => kernelOf(device(), source));
        expect(error.diagnostics[0].location.line, error.message).to.equal(4);
        expect(error.message).not.to.match(/_mb|_MB|msl::|<stdin>|\.h:|anonymous|unnamed/);
      }
    });
  }));
