import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect } from "chai";
import { metal } from "metalbook";
import { PNG } from "pngjs";
import { onEveryDevice } from "../support/devices.js";
import { kernelOf, range, run } from "../support/shaders.js";
import { expectClose } from "../support/tensors.js";

// A format, its shader type, one pixel as it is stored, and as a shader sees it.
const FORMATS = [
  ["rgba8Unorm", "float", Uint8Array.of(0, 51, 255, 102), [0, 0.2, 1, 0.4]],
  ["bgra8Unorm", "half", Uint8Array.of(255, 0, 0, 255), [0, 0, 1, 1]],
  ["rgba8Unorm_srgb", "float", Uint8Array.of(188, 0, 255, 51), [((188 / 255 + 0.055) / 1.055) ** 2.4, 0, 1, 0.2]],
  ["rg8Snorm", "float", Int8Array.of(-127, 127), [-1, 1, 0, 1]],
  ["r16Unorm", "float", Uint16Array.of(13107), [0.2, 0, 0, 1]],
  ["rgba16Float", "half", Float32Array.of(-1.5, 1023, 0.125, 2), [-1.5, 1023, 0.125, 2]],
  ["r32Float", "float", Float32Array.of(-1e20), [-1e20, 0, 0, 1]],
  ["rgba8Uint", "ushort", Uint8Array.of(1, 2, 3, 250), [1, 2, 3, 250]],
  ["rg16Sint", "int", Int16Array.of(-300, 7), [-300, 7, 0, 1]],
];

describe("textures", () =>
  onEveryDevice((device) => {
    const floats = (values, shape) =>
      device().texture({ ...shape, format: "r32Float", data: Float32Array.from(values) });

    /** The value of each expression, a float, in a kernel with these parameters. */
    function evaluate(parameters, args, expressions) {
      const statements = expressions.map((expression, index) => `out[${index}] = ${expression};`).join("\n");
      const kernel = kernelOf(device(), `kernel void probe(device float* out, ${parameters}) { ${statements} }`);
      return run(kernel, { ...args, out: new Float32Array(expressions.length) }, { threads: 1 }).out;
    }

    for (const [format, type, data, seen] of FORMATS) {
      it(`reads, writes and samples ${format}`, () => {
        const filters = type === "float" || type === "half";
        const kernel = kernelOf(
          device(),
          `kernel void copy(texture2d<${type}> from, texture2d<${type}, access::write> to, device float4* out) {
            to.write(from.read(uint2(0)), ushort2(0));
            out[0] = float4(from.read(uint2(0)));
            constexpr sampler s(filter::linear, address::clamp_to_border, border_color::opaque_white);
            out[1] = float4(from.sample(s, float2(0.75, 0.5)));
          }`,
        );
        const [from, to] = [data, undefined].map((each) =>
          device().texture({ width: 1, height: 1, format, data: each }),
        );
        const { out } = run(kernel, { from, to, out: new Float32Array(8) }, { threads: 1 });
        const sampled = filters ? seen.map((value) => 0.75 * value + 0.25) : seen;
        expectClose(out, [...seen, ...sampled], 1e-6);
        expect(to.read()).to.deep.equal(data);
      });
    }

    it("clamps what it writes, drops writes outside, and reads zero there", () => {
      const kernel = kernelOf(
        device(),
        `kernel void paint(texture2d<float, access::read_write> image, uint2 at [[thread_position_in_grid]]) {
          image.write(float4(at.x - 0.8, at.y * 0.2, 2, image.read(at + 5).x), at);
        }`,
      );
      const image = device().texture({ width: 2, height: 2 });
      kernel.dispatch({ image }, { threadgroups: 1, threadgroup: [8, 8] });
      expect([...image.read()]).to.deep.equal([0, 0, 255, 0, 51, 0, 255, 0, 0, 51, 255, 0, 51, 51, 255, 0]);
    });

    it("decodes every sRGB byte, and writes NaN, infinities and minus zero as Metal does", () => {
      const kernel = kernelOf(
        device(),
        `kernel void k(texture2d<float> from, texture2d<float, access::write> to, device float* out,
                       constant float4& odd, uint i [[thread_position_in_grid]]) {
          out[i] = from.read(uint2(i, 0)).g;
          if (i == 0) to.write(odd, uint2(0));
        }`,
      );
      const data = Uint8Array.from(range(1024), (at) => at >> 2);
      const from = device().texture({ width: 256, height: 1, format: "bgra8Unorm_srgb", data });
      const [to, odd] = [device().texture({ width: 1, height: 1 }), [NaN, Infinity, -Infinity, -0]];
      const linear = (x) => (x <= 0.04045 ? x / 12.92 : ((x + 0.055) / 1.055) ** 2.4);
      const { out } = run(kernel, { from, to, odd, out: new Float32Array(256) }, { threads: 256 });
      expectClose(
        out,
        range(256).map((byte) => linear(byte / 255)),
        1e-6,
      );
      expect([...to.read()]).to.deep.equal([0, 255, 0, 0]);
    });

    it("samples with each filter and address mode", () => {
      const at = (settings, x, y) => `t.sample(sampler(${settings}), float2(${x}, ${y})).r`;
      const out = evaluate(
        "texture2d<float> t, sampler given",
        {
          t: floats([1, 2, 3, 4, 10, 20, 30, 40], { width: 4, height: 2 }),
          given: device().sampler({ filter: "linear", addressMode: "repeat" }),
        },
        [
          at("filter::nearest", 0.3, 0.9),
          at("filter::linear", 0.25, 0.5),
          at("coord::pixel, filter::linear", 1.75, 0.5),
          at("address::clamp_to_edge", 7, -1),
          at("address::clamp_to_zero, filter::linear", 0, 0.25),
          at("address::repeat", 1.3, -0.25),
          at("address::mirrored_repeat", 1.3, 0.25),
          "t.sample(given, float2(0, 0.25)).r",
          "t.sample(sampler(), float2(0.1), int2(2, 1)).r",
          "dot(t.gather(sampler(), float2(0.25, 0.5)), float4(1, 10, 100, 1000))",
          "t.get_width() * 10 + t.get_height()",
        ],
      );
      expect(out).to.deep.equal([20, 8.25, 2.25, 4, 0.5, 20, 3, 2.5, 30, 1410, 42]);
    });

    it("has 1D, array and 3D textures", () => {
      const args = {
        line: floats([1, 3], { width: 2 }),
        layers: floats(range(12), { width: 2, height: 2, arrayLength: 3 }),
        volume: floats(range(8), { width: 2, height: 2, depth: 2 }),
      };
      const out = evaluate("texture1d<float> line, texture2d_array<float> layers, texture3d<float> volume", args, [
        "line.read(1u).x",
        "line.sample(sampler(filter::linear), 0.5).x",
        "layers.read(uint2(1, 0), 2).x",
        "layers.sample(sampler(filter::linear), float2(0.5), 1).x",
        "volume.read(uint3(0, 1, 1)).x",
        "volume.sample(sampler(filter::linear), float3(0.5)).x",
        "layers.get_array_size() * 10 + volume.get_depth()",
      ]);
      expect(out).to.deep.equal([3, 2, 9, 5.5, 6, 3.5, 32]);
    });

    it("loads an image file, and copies it on a queue", async () => {
      const folder = mkdtempSync(join(tmpdir(), "metalbook-"));
      const data = Buffer.from([255, 0, 0, 255, 1, 2, 3, 128]);
      writeFileSync(join(folder, "two.png"), PNG.sync.write({ width: 2, height: 1, data }));
      const [loaded, copy] = [
        await metal.loadTexture(join(folder, "two.png")),
        device().texture({ width: 2, height: 1 }),
      ];
      rmSync(folder, { recursive: true });
      const commands = device().queue().commandBuffer();
      commands.copy(loaded, copy);
      commands.commit();
      expect([...copy.read()]).to.deep.equal([...data]);
    });

    it("names the cause of a wrong size, format or shape", () => {
      const probe = (t) => () => evaluate("texture2d<float> t", { t }, ["t.get_width()"]);
      expect(() => device().texture({ width: 2, height: 2, data: new Uint8Array(15) })).to.throw(/needs 16 bytes/);
      expect(() => device().texture({ width: 2, format: "rgba8unorm" })).to.throw(/Did you mean "rgba8Unorm"/);
      expect(() => device().texture({ width: 16385 })).to.throw(/at most 16384/);
      expect(probe(device().texture({ width: 1, height: 1, format: "r8Uint" }))).to.throw(/uint or ushort/);
      expect(probe(device().texture({ width: 1, height: 1, depth: 1 }))).to.throw(/cannot take a 3D texture/);
      expect(probe(device().buffer(4))).to.throw(/needs a Texture/);
    });
  }));
