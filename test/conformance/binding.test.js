import { expect } from "chai";
import { tensor } from "metalbook";
import { onEveryDevice } from "../support/devices.js";
import { PRELUDE, range, thrownBy } from "../support/shaders.js";

const SOURCE = `${PRELUDE}
enum Index { Input = 2, Output, Weights = Output + 3 };
struct Body { float3 position; half mass; short id[2]; packed_half2 spin; long big; bool alive; char sign; };
constant float shift [[function_constant(Weights + 1)]];
constant float offset = is_function_constant_defined(shift) ? shift : 0;
kernel void scale(device const float* a [[buffer(Input)]], device float* out [[buffer(Output)]],
                  constant float* w [[buffer(Weights)]], constant int& step [[buffer(0)]], uint i [[thread_position_in_grid]]) {
  out[i] = a[int(i) + step] * w[i % 2] + offset;
}
kernel void advance(device const Body* from, device Body* to, constant float3* push, uint i [[thread_position_in_grid]]) {
  to[i] = from[i];
  to[i].position += push[i] * from[i].mass;
  to[i].big -= from[i].id[1] + sizeof(Body);
}
kernel void tables(texture2d<float> image, sampler how, threadgroup float* spare, device float* out) {
  *spare = image.sample(how, float2(0.5)).r;
  *out = *spare;
}`;

describe("binding", () =>
  onEveryDevice((device) => {
    let library, scale;
    before(() => (scale = (library = device().compile(SOURCE)).kernel("scale")));
    const counting = (length) => device().buffer(Float32Array.from(range(length)));
    const floats = (buffer) => [...buffer.read(Float32Array)];

    it("starts an argument at an offset, in a dispatch, a queue and a benchmark", () => {
      const all = counting(24);
      const args = { a: all.at(4), out: all.at(32).at(16), w: all.at(88), step: 0 };
      const expected = range(24, (i) => (i < 12 || i >= 20 ? i : (i - 11) * (22 + (i % 2))));
      scale.dispatch(args, { threads: 8 });
      expect(floats(all)).to.deep.equal(expected);

      all.write(Float32Array.from(range(24)));
      expect(scale.benchmark(args, { threads: 8 }).bytes).to.equal(92 + 48 + 8);
      expect(floats(all)).to.deep.equal(range(24));
      const commands = device().queue().commandBuffer();
      commands.dispatch(scale, args, { threads: 8 });
      commands.commit();
      expect(floats(all)).to.deep.equal(expected);
    });

    it("keeps to Metal's rules for offsets", () => {
      const all = counting(24);
      const args = { a: all, out: counting(8), w: all, step: 0 };
      const refuses = (changed, message) =>
        expect(() => scale.dispatch({ ...args, ...changed }, { threads: 8 })).to.throw(message);
      refuses({ a: all.at(2) }, /"a".*multiple of 4 bytes, not 2.*i \* 4/);
      refuses({ step: device().buffer(6).at(4) }, /needs 4 bytes, but its buffer has 2 after the offset/);
      expect(() => library.kernel("advance").dispatch([all.at(8), all, all], { threads: 1 })).to.throw(
        "multiple of 16",
      );
      expect(() => all.at(96)).to.throw(RangeError, "past the end of a buffer of 96 bytes");
      for (const offset of [-4, 1.5, "4"]) expect(() => all.at(offset)).to.throw(RangeError, "whole number");
      const tail = all.at(4);
      all.dispose();
      refuses({ a: tail, w: 1 }, "disposed");
    });

    it("counts bounds from the offset", () => {
      const args = { a: counting(16).at(32), out: counting(8), w: [1, 1] };
      const strays = [
        [1, "a[8]", /index 8 of "a".*8 elements/],
        [-1, "a[-1]", /index -1 of "a"/],
      ];
      for (const [step, place, fault] of strays) {
        const { findings } = scale.check({ ...args, step }, { threads: 8 });
        expect(findings.map(({ kind }) => kind)).to.deep.equal(["out-of-bounds"]);
        expect(findings[0].message).to.include(place).and.include("8 elements");
        if (device().backend === "metal") continue;
        scale.dispatch({ ...args, step }, { threads: 8 });
        expect(() => device().synchronize()).to.throw(fault);
      }
      const { memories, accesses } = scale.trace({ ...args, step: 0 }, { threads: 8 });
      expect(memories.slice(0, 3).map(({ length }) => length)).to.deep.equal([8, 8, 2]);
      expect(accesses.filter(({ memory }) => memory === 0).map(({ index }) => index)).to.deep.equal(range(8));
    });

    it("binds arguments and function constants by index", () => {
      const [a, out] = [counting(8), counting(8)];
      const shifted = library.kernel("scale", { constants: { 7: 100 } });
      expect(shifted).to.equal(scale.specialize({ constants: { shift: 100 } }));
      for (const [w, args] of [
        [2, [0, null, a, out, undefined, undefined, [2, 2]]],
        [3, { 0: 0, 2: a, "buffer(3)": out, w: [3, 3] }],
      ]) {
        shifted.dispatch(args, { threads: 8 });
        expect(floats(out)).to.deep.equal(range(8, (i) => w * i + 100));
      }
      const image = device().texture({ width: 1, height: 1, format: "r32Float", data: Float32Array.of(7) });
      const others = { "sampler(0)": device().sampler(), "threadgroup(0)": { bytes: 4 }, "buffer(0)": out };
      library.kernel("tables").dispatch({ 0: image, ...others }, { threads: 1 });
      expect(floats(out)[0]).to.equal(7);

      expect(() => scale.dispatch([0, a], { threads: 1 })).to.throw(/no \[\[buffer\(1\)]].*a \[\[buffer\(2\)]]/);
      expect(() => scale.dispatch({ 2: a, a }, { threads: 1 })).to.throw('"a" is given twice');
      expect(() => scale.specialize({ constants: [1] })).to.throw(/function_constant\(0\).*indices are 7/);
    });

    it("takes numbers for a constant pointer, as they are at the call", () => {
      const [a, out, w] = [counting(8), counting(8), [2, 3]];
      const commands = device().queue().commandBuffer();
      commands.dispatch(scale, { a, out, w, step: 0 }, { threads: 8 });
      w[0] = 5;
      scale.dispatch({ a, out, w, step: 1 }, { threads: 2 });
      expect(floats(out).slice(0, 2)).to.deep.equal([5, 6]);
      commands.commit();
      expect(floats(out)).to.deep.equal([0, 3, 4, 9, 8, 15, 12, 21]);
      scale.dispatch({ a, out, w: [[4], [7]], step: 1 }, { threads: 2 });
      expect(floats(out).slice(0, 2)).to.deep.equal([4, 14]);
      scale.dispatch({ a, out, w: 9, step: 2 }, { threads: 1 });
      expect(floats(out)[0]).to.equal(18);
      expect(scale.check({ a, out, w: 9, step: 0 }, { threads: 2 }).findings[0].message).to.include("w[1]");
      expect(() => scale.dispatch({ a, out, w: [1, "2"], step: 0 }, { threads: 1 })).to.throw(/"w"\[1].*a number/);
    });

    it("packs, passes and reads arrays of structs", () => {
      const advance = library.kernel("advance");
      const Body = advance.type("Body");
      // By the tables of sizes and alignments in the specification.
      expect([Body.size, ...Body.fields.map(({ offset }) => offset)]).to.deep.equal([48, 0, 16, 18, 22, 32, 40, 41]);
      const bodies = range(2, (i) => ({
        position: [i, 2, 3],
        mass: 0.5,
        id: [-7, i],
        spin: [1, -2],
        big: -(2n ** 60n),
        alive: i > 0,
        sign: -1,
      }));
      const expected = bodies.map((body, i) => ({
        ...body,
        position: [2 * i + 1, 4, 6],
        big: body.big - 48n - BigInt(i),
      }));
      for (const [from, push] of [
        [bodies, [2, 4, 6, 4, 4, 6]],
        [device().buffer(library.type("Body").pack(bodies)), range(2, (i) => [2 + 2 * i, 4, 6])],
      ]) {
        const to = device().buffer(3 * Body.size);
        to.write(Body.pack(bodies[1]));
        advance.dispatch({ from, to: to.at(Body.size), push }, { threads: 2 });
        expect(to.read(Body)).to.deep.equal([bodies[1], ...expected]);
      }
      const refuses = (args, message) => expect(() => advance.dispatch(args, { threads: 1 })).to.throw(message);
      refuses({ from: bodies, to: bodies, push: [0, 0, 0] }, 'device.buffer(kernel.type("Body").pack(array))');
      refuses({ from: [{ mass: 1 }], to: counting(12), push: [0, 0, 0] }, /"from"\[0].*field "position"/);
      refuses({ from: bodies, to: counting(12), push: [0, 0, 0, 0] }, "3 numbers for each float3");
      expect(() => counting(13).read(Body)).to.throw("not a whole number of Body");
      expect(() => library.type("Bodi")).to.throw('Did you mean "Body"');
    });

    it("says how to give float3s the rows of a tensor", () => {
      const dispatch = (push) => library.kernel("advance").dispatch([counting(12), counting(12), push], { threads: 1 });
      const rows = tensor.ones([4, 3]);
      const { message } = thrownBy(() => dispatch(rows));
      expect(message).to.include("packed_float3").and.include(".pad([[0, 0], [0, 1]])");
      dispatch(
        rows.pad([
          [0, 0],
          [0, 1],
        ]),
      );
      expect(() => dispatch(tensor.ones([9]))).to.throw("packed_float3");
    });

    it("reads an indirect grid when the dispatch runs", () => {
      const [counts, out] = [device().buffer(20), device().buffer(64)];
      const [args, grid] = [
        { a: counting(16), out, w: [1, 1], step: 0 },
        { threadgroups: counts.at(8), threadgroup: 4 },
      ];
      scale.dispatch(args, grid);
      expect(floats(out)).to.deep.equal(range(16, () => 0));
      const commands = device().queue().commandBuffer();
      commands.copy(device().buffer(Uint32Array.of(9, 9, 3, 1, 1)), counts);
      commands.dispatch(scale, args, grid);
      commands.commit();
      expect(floats(out)).to.deep.equal(range(16, (i) => (i < 12 ? i : 0)));
      expect(scale.trace(args, grid).threads).to.deep.equal([12, 1, 1]);

      expect(() => scale.dispatch(args, { threadgroups: counts.at(12) })).to.throw("three uints");
      expect(() => scale.dispatch(args, { threadgroups: counts.at(2) })).to.throw("multiple of 4");
      expect(() => scale.dispatch(args, { threadgroups: tensor([1.5, 1, 1]) })).to.throw("uint32");
      expect(() => scale.dispatch(args, { threads: counts })).to.throw("{ threadgroups: buffer }");
    });

    it("makes textures of tensors, and tensors of textures", () => {
      const rgb = tensor([
        [
          [0, 0.5, 2],
          [1, -1, 0.2],
        ],
      ]);
      const image = device().texture({ data: rgb, format: "bgra8Unorm" });
      expect([...image.read()]).to.deep.equal([255, 128, 0, 255, 51, 0, 255, 255]);
      const pixels = tensor(image);
      expect([pixels.dtype, pixels.toArray()]).to.deep.equal([
        "uint8",
        [
          [
            [0, 128, 255, 255],
            [255, 0, 51, 255],
          ],
        ],
      ]);
      for (const [dtype, shape, label] of [
        ["float32", [2, 3], "2D r32Float"],
        ["float16", [2, 3, 2], "2D rg16Float"],
        ["int32", [2, 1, 3, 4], "3D rgba32Sint"],
        ["uint8", [6], "1D r8Unorm"],
      ]) {
        const numbers = range(shape.reduce((a, b) => a * b));
        const texture = device().texture({ data: tensor(numbers, { dtype, shape }) });
        expect([`${texture.textureType} ${texture.format}`, [...texture.read()]]).to.deep.equal([label, numbers]);
        expect([...tensor(texture).data()]).to.deep.equal(numbers);
      }
      expect(() => library.kernel("tables").dispatch({ image: rgb }, { threads: 1 })).to.throw("{ data: tensor }");
      expect(() => device().texture(rgb)).to.throw("{ data: tensor }");
      expect(() => scale.dispatch({ a: image }, { threads: 1 })).to.throw("tensor(texture)");
      expect(() => image.write(tensor.zeros([2, 1, 4]))).to.throw("shape [1, 2, 4], not [2, 1, 4]");
      expect(() => image.write(tensor.zeros([1, 2, 4], { dtype: "int32" }))).to.throw('.astype("uint8")');
      expect(() => device().texture({ data: tensor.zeros([3, 8, 8]) })).to.throw("channels last");
    });

    it("replays copies to and from textures in a compiled function", () => {
      const kept = device().texture({ width: 1, height: 1, format: "r32Float" });
      const through = {
        kept: (x) => (kept.write(x), tensor(kept)),
        made: (x) => tensor(device().texture({ data: x })),
        disposed: (x) => {
          const texture = device().texture({ data: x });
          const copy = tensor(texture);
          texture.dispose();
          return copy;
        },
      };
      for (const [name, copy] of Object.entries(through)) {
        const compiled = tensor.compile(copy);
        expect(
          range(4, (i) => compiled(tensor([[i + 0.5]]))).map((each) => each.item()),
          name,
        ).to.deep.equal([0.5, 1.5, 2.5, 3.5]);
      }
    });

    it("replays offsets, constant data and indirect grids in a compiled function", () => {
      const table = counting(20);
      let calls = 0;
      const step = tensor.compile((threadgroups) => {
        calls++;
        const out = tensor.zeros([8]);
        scale.dispatch([0, null, table.at(16), out, null, null, [1, -1]], { threadgroups, threadgroup: 2 });
        return out;
      });
      for (const groups of [1, 4, 0, 2, 3]) {
        // Takes the place of the function's own constant data in the kernel's cache.
        scale.dispatch({ a: table, out: counting(1), w: groups, step: 0 }, { threads: 1 });
        const expected = range(8, (i) => (i < 2 * groups ? (i + 4) * (-1) ** i : 0));
        expect(step(tensor([groups, 1, 1], { dtype: "uint32" })).toArray()).to.deep.equal(expected);
      }
      expect(calls).to.be.below(4);
    });
  }));
