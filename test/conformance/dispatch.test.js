import { expect } from "chai";
import { onEveryDevice } from "../support/devices.js";
import { PRELUDE, inChild, kernelOf, range, run } from "../support/shaders.js";

const SCALE = `kernel void scale(device const float* input [[buffer(0)]], device float* output [[buffer(2)]],
  constant float& by, uint i [[thread_position_in_grid]]) { output[i] = input[i] * by; }`;

/** Each thread records what it was told. With `sync`, the CPU takes another path through the grid. */
const positions = (sync) => `kernel void positions(device uint* out, uint3 at [[thread_position_in_grid]],
    uint3 local [[thread_position_in_threadgroup]], uint3 group [[threadgroup_position_in_grid]],
    ushort3 size [[threads_per_threadgroup]], uint3 asked [[dispatch_threads_per_threadgroup]],
    uint3 groups [[threadgroups_per_grid]], uint3 all [[threads_per_grid]], uint index [[thread_index_in_threadgroup]],
    uint lane [[thread_index_in_simdgroup]], uint simd [[simdgroup_index_in_threadgroup]],
    uint simds [[simdgroups_per_threadgroup]]) {
  ${sync}
  device uint* mine = out + ((at.z * all.y + at.y) * all.x + at.x) * 19;
  for (int axis = 0; axis < 3; axis++) {
    mine[axis] = local[axis]; mine[3 + axis] = group[axis]; mine[6 + axis] = size[axis];
    mine[9 + axis] = asked[axis]; mine[12 + axis] = groups[axis];
  }
  mine[15] = index; mine[16] = lane; mine[17] = simd; mine[18] = simds;
}`;

function expectedPositions(all, asked) {
  const points = range(all[2]).flatMap((z) => range(all[1]).flatMap((y) => range(all[0], (x) => [x, y, z])));
  return points.flatMap((at) => {
    const group = range(3, (axis) => Math.floor(at[axis] / asked[axis]));
    const local = range(3, (axis) => at[axis] % asked[axis]);
    const size = range(3, (axis) => Math.min(asked[axis], all[axis] - group[axis] * asked[axis]));
    const index = local[0] + size[0] * (local[1] + size[1] * local[2]);
    const groups = range(3, (axis) => Math.ceil(all[axis] / asked[axis]));
    const simds = Math.ceil((size[0] * size[1] * size[2]) / 32);
    return [...local, ...group, ...size, ...asked, ...groups, index, index % 32, index >> 5, simds];
  });
}

describe("dispatch", () =>
  onEveryDevice((device) => {
    it("lists parameters, giving an unnumbered one the first free index", () => {
      expect(kernelOf(device(), SCALE).parameters).to.deep.equal([
        { name: "input", kind: "buffer", index: 0, type: "device const float*" },
        { name: "output", kind: "buffer", index: 2, type: "device float*" },
        { name: "by", kind: "buffer", index: 1, type: "constant float&" },
      ]);
    });

    it("runs exactly the threads asked for, or whole threadgroups", () => {
      const scale = kernelOf(device(), SCALE);
      const args = { input: Float32Array.from(range(1200)), output: new Float32Array(1200), by: 2 };
      for (const [grid, count] of [
        [{ threads: 1000, threadgroup: 256 }, 1000],
        [{ threads: 1 }, 1],
        [{ threads: 0 }, 0],
        [{ threadgroups: 3, threadgroup: 100 }, 300],
      ]) {
        expect(run(scale, args, grid).output).to.deep.equal(range(1200, (i) => (i < count ? 2 * i : 0)));
      }
    });

    for (const [how, sync] of [
      ["alone", ""],
      ["after a barrier", "threadgroup_barrier(mem_flags::mem_none);"],
      ["after a barrier in a branch", "if (at.x < all.x) threadgroup_barrier(mem_flags::mem_none);"],
    ]) {
      it(`shrinks the threadgroups at a grid's edge, for threads ${how}`, () => {
        const kernel = kernelOf(device(), positions(sync));
        for (const [threads, threadgroup] of [
          [
            [100, 1, 1],
            [64, 1, 1],
          ],
          [
            [21, 10, 5],
            [8, 4, 3],
          ],
        ]) {
          const expected = expectedPositions(threads, threadgroup);
          const { out } = run(kernel, { out: new Uint32Array(expected.length) }, { threads, threadgroup });
          expect(out).to.deep.equal(expected);
        }
      });
    }

    it("runs a grid that is taller than a GPU launches at once", () => {
      const rows = kernelOf(
        device(),
        "kernel void rows(device uint* out, uint2 at [[thread_position_in_grid]]) { out[at.y] = at.y; }",
      );
      const { out } = run(rows, { out: new Uint32Array(140_000) }, { threads: [1, 140_000], threadgroup: [1, 1] });
      expect(out.every((value, index) => value === index)).to.equal(true);
    });

    it("packs objects by Metal's layout rules", () => {
      const kernel = kernelOf(
        device(),
        `struct Inner { half h; ulong big; };
        struct Params { bool on; float3 wide; packed_float3 tight; char c; float2x3 m; Inner inner; short list[3]; };
        kernel void unpack(device float* out, constant Params& p, constant uint2& size) {
          const float all[] = { float(sizeof(Params)), float(p.on), p.wide.z, p.tight[2], float(p.c), p.m[1].z, p.inner.h,
            float(p.inner.big >> 40), float(p.list[2]), float(size.y) };
          for (int i = 0; i < 10; i++) out[i] = all[i];
        }`,
      );
      const m = [
        [0, 0, 0],
        [0, 0, 7],
      ];
      const inner = { h: 0.5, big: 5n << 40n };
      const p = { on: true, wide: [1, 2, 3], tight: { x: 4, y: 5, z: 6 }, c: -3, m, inner, list: [1, 2, -9] };
      const { out } = run(kernel, { out: new Float32Array(10), p, size: [3, 4] }, { threads: 1 });
      expect(out).to.deep.equal([112, 1, 3, 6, -3, 7, 0.5, 5, -9, 4]);
      const dispatch = (changed) =>
        run(kernel, { out: new Float32Array(10), p: changed, size: [3, 4] }, { threads: 1 });
      expect(() => dispatch({ ...p, c: 200 })).to.throw(RangeError, /"p"\.c.*-128 to 127/);
      expect(() => dispatch({ ...p, inner: { h: 1 } })).to.throw(/missing its field "big"/);
      expect(() => dispatch({ ...p, wide: [1, 2] })).to.throw(/wide.*array of 3/);
    });

    it("takes a reference from a buffer too", () => {
      const args = { input: Float32Array.of(3), output: new Float32Array(1), by: Float32Array.of(5) };
      expect(run(kernelOf(device(), SCALE), args, { threads: 1 }).output).to.deep.equal([15]);
    });

    it("sizes each threadgroup argument apart from the others and from variables", () => {
      const kernel = kernelOf(
        device(),
        `kernel void three(device int* out, threadgroup char* a [[threadgroup(0)]], threadgroup int* b [[threadgroup(1)]],
            uint i [[thread_index_in_threadgroup]]) {
          threadgroup int c[5];
          a[i] = i; b[i] = 10 * i; c[i] = 100 * i;
          threadgroup_barrier(mem_flags::mem_threadgroup);
          out[i] = a[4 - i] + b[4 - i] + c[4 - i];
        }`,
      );
      const args = { out: new Int32Array(5), a: { bytes: 5 }, b: { bytes: 20 } };
      expect(run(kernel, args, { threads: 5 }).out).to.deep.equal([444, 333, 222, 111, 0]);
      expect(() => run(kernel, { ...args, b: { bytes: 32768 } }, { threads: 5 })).to.throw(/limit of 32768/);
    });

    it("allows exactly 32 KiB of threadgroup variables, of any type", () => {
      const source = (extra) => `struct Tagged { float value; int tag = 7; };
        kernel void full(device float* out, uint i [[thread_index_in_threadgroup]]) {
          alignas(16) threadgroup float4 left[64][16];
          threadgroup Tagged right[2048 + ${extra}];
          left[i][i % 16] = i; right[i].value = 100;
          threadgroup_barrier(mem_flags::mem_threadgroup);
          *(out + i) = left[63 - i][(63 - i) % 16].w + right[63 - i].value;
        }`;
      const dispatch = (extra) =>
        run(kernelOf(device(), source(extra)), { out: new Float32Array(64) }, { threads: 64 }).out;
      expect(dispatch(0)).to.deep.equal(range(64, (i) => 163 - i));
      expect(() => dispatch(2)).to.throw(/threadgroup memory, past the limit of 32768/);
    });

    it("specializes for function constants and defines", () => {
      const library = device().compile(
        `${PRELUDE}constant bool twice [[function_constant(0)]];
        constant float2 shift [[function_constant(1)]];
        constant float by = is_function_constant_defined(shift) ? shift.y : BASE;
        kernel void apply(device float* out, constant float& extra [[function_constant(twice)]]) {
          *out = twice ? 2 * by + extra : by;
        }`,
        { defines: { BASE: 0.25 } },
      );
      const apply = (constants, args) =>
        run(library.kernel("apply", { constants }), { out: new Float32Array(1), ...args }, { threads: 1 }).out[0];
      expect(apply({ twice: false })).to.equal(0.25);
      expect(apply({ twice: true, shift: [1, 3] }, { extra: 10 })).to.equal(16);
      expect(() => apply({})).to.throw(/function constants twice \(bool\)/);
      expect(() => apply({ twise: true })).to.throw(/Did you mean "twice"/);
    });

    it("never reuses a pipeline for edited source of the same name", () => {
      for (const value of [1, 2, 1]) {
        const kernel = kernelOf(device(), `kernel void same(device int* out) { *out = ${value}; }`);
        expect(run(kernel, { out: new Int32Array(1) }, { threads: 1 }).out).to.deep.equal([value]);
      }
    });

    it("gives 1,024 threads to a kernel that needs many registers", () => {
      const kernel = kernelOf(
        device(),
        `kernel void greedy(device float* data, uint i [[thread_position_in_grid]]) {
          float held[96];
          #pragma unroll
          for (int k = 0; k < 96; k++) held[k] = data[k * 1024 + i];
          threadgroup_barrier(mem_flags::mem_device);
          #pragma unroll
          for (int k = 0; k < 96; k++) data[k * 1024 + 1023 - i] = held[k];
        }`,
      );
      const { data } = run(kernel, { data: Float32Array.from(range(96 * 1024)) }, { threads: 1024, threadgroup: 1024 });
      expect(data.every((value, index) => value === (index ^ 1023))).to.equal(true);
    });

    it("names the cause of a bad argument or grid", () => {
      const scale = kernelOf(device(), SCALE);
      const [input, output] = [device().buffer(16), device().buffer(16)];
      const refuses = (args, grid, message) => expect(() => scale.dispatch(args, grid)).to.throw(message);
      const [args, grid] = [{ input, output, by: 1 }, { threads: 4 }];
      refuses({ input, by: 1 }, grid, /"output".*is missing/);
      refuses({ input, ouput: output, by: 1 }, grid, /no parameter "ouput".*Did you mean "output"/);
      refuses({ ...args, input: new Float32Array(4) }, grid, /"input".*Buffer or a Tensor.*device\.buffer/);
      refuses({ ...args, by: "2" }, grid, /"by".*needs a number/);
      refuses({ ...args, by: device().buffer(2) }, grid, /"by".*needs 4 bytes/);
      refuses(args, { threads: 4, threadgroup: 1025 }, /1025.*limit of 1024/);
      refuses(args, { threads: [4, 4], threadgroup: [33, 32] }, /1056.*limit of 1024/);
      refuses(args, { threads: 4, threadgroups: 1 }, /either threads or threadgroups/);
      refuses(args, { threads: -1 }, /whole number/);
      refuses(args, { threads: 2 ** 32 }, /at most 4294967295 threads/);
      refuses(args, undefined, /A grid/);
      expect(() =>
        device()
          .compile(PRELUDE + SCALE)
          .kernel("scal"),
      ).to.throw(/Did you mean "scale"/);
    });

    it("prints what a shader logs", () => {
      const source = `${PRELUDE}kernel void talk(uint i [[thread_position_in_grid]]) {
        if (i == 2) os_log_default.log_info("thread %u: %.2f %d %v2hlf 100%%", i, i / 8.0, -5, float2(1, 2));
      }`;
      device().compile(source);
      const printed = inChild(
        device(),
        `metal.compile(${JSON.stringify(source)}).kernel("talk").dispatch({}, { threads: 4 });
        metal.device.synchronize();`,
      );
      expect(printed).to.equal("thread 2: 0.25 -5 1.000000,2.000000 100%\n");
    });
  }));
