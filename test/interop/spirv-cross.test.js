// GLSL compute shaders, converted to MSL by glslang and spirv-cross, against answers worked out in JavaScript.
import { execFileSync } from "node:child_process";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { onEveryDevice } from "../support/devices.js";
import { range, run, sum } from "../support/shaders.js";
import { expectClose } from "../support/tensors.js";

const [THREADS, GROUP] = [128, 64];
const xs = range(THREADS, (i) => (((i * 37) % 64) - 20) / 8);
const around = (i, width) => xs.slice(i - (i % width), i - (i % width) + width);
const upTo = (i, width) => around(i, width).slice(0, (i % width) + 1);

// Declarations, then statements that set `y` from `x`, then the answer.
const SHADERS = {
  arithmetic: ["", "y = fma(x, x, 1.0) / 2.0;", (x) => (x * x + 1) / 2],
  "floored modulo": ["", "y = mod(x, 1.5);", (x) => x - 1.5 * Math.floor(x / 1.5)],
  angles: [
    "",
    "y = degrees(atan(x, 2.0)) + sin(radians(x));",
    (x) => (Math.atan2(x, 2) * 180) / Math.PI + Math.sin((x * Math.PI) / 180),
  ],
  interpolation: [
    "",
    "y = mix(1.0, 3.0, step(0.0, x)) + clamp(x, -1.0, 1.0) * sign(x);",
    (x) => (x < 0 ? 1 : 3) + Math.min(Math.abs(x), 1),
  ],
  swizzles: [
    "",
    "vec4 v = vec4(x, 1, 2, 3); v.wx = v.xw; y = dot(v.zyxw, vec4(1, 10, 100, 1000));",
    (x) => 312 + 1000 * x,
  ],
  geometry: ["", "y = length(cross(vec3(x, 0, 0), vec3(0, 3, 4)));", (x) => 5 * Math.abs(x)],
  "a matrix's inverse": ["", "y = (inverse(mat2(2, 0, x, 4)) * vec2(1, 8)).x;", (x) => 0.5 - x],
  "outer products": ["", "y = determinant(outerProduct(vec3(x, 0, 0), vec3(1)) + mat3(2));", (x) => 4 * (x + 2)],
  "bit searches": [
    "",
    "y = findMSB(i + 1) + 10 * findLSB(i + 1) + 100 * bitCount(i);",
    (_, i) =>
      31 -
      Math.clz32(i + 1) +
      10 * (31 - Math.clz32((i + 1) & -(i + 1))) +
      100 * i.toString(2).replaceAll("0", "").length,
  ],
  "bit fields": [
    "",
    "y = bitfieldExtract(bitfieldInsert(0u, i, 4, 5), 5, 3) + (floatBitsToUint(x) >> 31);",
    (x, i) => ((i >> 1) & 7) + Number(x < 0),
  ],
  "wide products": [
    "",
    "uint high, low; umulExtended(i, 0xc0000000u, high, low); y = high;",
    (_, i) => Math.floor(i * 0.75),
  ],
  "signed division": [
    "",
    "int n = int(i) - 50; y = n / 7 + abs(n) * sign(n);",
    (_, i) => Math.trunc((i - 50) / 7) + i - 50,
  ],
  packing: ["", "y = unpackHalf2x16(packHalf2x16(vec2(1, x))).y + unpackUnorm4x8(i).x;", (x, i) => x + i / 255],
  "output parameters": [
    "void split(float v, out float whole, inout float rest) { rest += modf(v, whole); }",
    "float whole, rest = 1.0; split(x, whole, rest); y = whole * rest;",
    (x) => Math.trunc(x) * (1 + (x % 1)),
  ],
  "constant arrays": [
    "const float weights[3] = float[](0.25, 0.5, 2.0);",
    "float copy[3] = weights; copy[i % 3] = x; y = copy[0] + copy[2];",
    (x, i) => [x + 2, 2.25, 0.25 + x][i % 3],
  ],
  structs: [
    "struct Body { vec3 at; float mass; }; Body moved(Body b) { b.at.y += b.mass; return b; }",
    "y = moved(Body(vec3(x), 2.0)).at.y;",
    (x) => x + 2,
  ],
  "a switch in a loop": [
    "",
    "y = 0; for (uint k = 0; k < 6; k++) { switch ((i + k) % 3) { case 0: continue; case 1: y += x; default: y += 1; } }",
    (x) => 2 * x + 4,
  ],
  "a tree reduction": [
    "shared float s[64];",
    "s[t] = x; for (uint d = 32; d > 0; d /= 2) { barrier(); if (t < d) s[t] += s[t + d]; } barrier(); y = s[0];",
    (_, i) => sum(around(i, GROUP)),
  ],
  "a scan in a function": [
    "shared float s[64]; void add(uint t, uint d) { float v = t >= d ? s[t - d] : 0.0; barrier(); s[t] += v; barrier(); }",
    "s[t] = x; barrier(); for (uint d = 1; d < 64; d *= 2) add(t, d); y = s[t];",
    (_, i) => sum(upTo(i, GROUP)),
  ],
  "shared atomics": [
    "shared uint count;",
    "if (t == 0) count = 0; barrier(); if (x > 0) atomicAdd(count, 1); barrier(); y = count;",
    (_, i) => around(i, GROUP).filter((x) => x > 0).length,
  ],
  "subgroup arithmetic": [
    "",
    "y = subgroupMax(x) + subgroupInclusiveAdd(x);",
    (_, i) => Math.max(...around(i, 32)) + sum(upTo(i, 32)),
  ],
  "subgroup shuffles": [
    "",
    "y = subgroupShuffleXor(x, 3) + subgroupBroadcastFirst(x);",
    (_, i) => xs[i ^ 3] + xs[i & ~31],
  ],
  "subgroup ballots": [
    "",
    "y = subgroupBallotBitCount(subgroupBallot(x > 1.0));",
    (_, i) => around(i, 32).filter((x) => x > 1).length,
  ],
};

function toMetal(declarations, statements) {
  const input = `#version 450
    ${["arithmetic", "shuffle", "ballot"].map((name) => `#extension GL_KHR_shader_subgroup_${name} : enable`).join("\n")}
    layout(local_size_x = ${GROUP}) in;
    layout(binding = 0) readonly buffer In { float values[]; } source;
    layout(binding = 1) buffer Out { float values[]; } target;
    ${declarations}
    void main() {
      uint i = gl_GlobalInvocationID.x, t = gl_LocalInvocationIndex;
      float x = source.values[i], y;
      ${statements}
      target.values[i] = y;
    }`;
  const folder = mkdtempSync(join(tmpdir(), "metalbook-"));
  const spirv = join(folder, "shader.spv");
  execFileSync("glslangValidator", ["--target-env", "vulkan1.1", "--stdin", "-S", "comp", "-o", spirv], { input });
  const source = execFileSync("spirv-cross", ["--msl", "--msl-version", "20100", spirv], { encoding: "utf8" });
  rmSync(folder, { recursive: true });
  return source;
}

describe("a shader from spirv-cross", () =>
  onEveryDevice((device) => {
    for (const [name, [declarations, statements, answer]] of Object.entries(SHADERS)) {
      it(`computes ${name}`, () => {
        const kernel = device().compile(toMetal(declarations, statements)).kernel("main0");
        const args = { source: Float32Array.from(xs), target: new Float32Array(THREADS) };
        expectClose(run(kernel, args, { threads: THREADS, threadgroup: GROUP }).target, xs.map(answer));
      });
    }
  }));
