// The CPU's fibers run a kernel as it is written. Its fast path, and a GPU, must agree with them.
// METALBOOK_SEEDS=100-400 tries other kernels. Those past 100 have helpers and lambdas with SIMD functions.
import { expect } from "chai";
import { resolveDevice } from "#kernel/device/metal.js";
import { onEveryDevice } from "../support/devices.js";
import { isSplit } from "../support/phases.js";
import { WORDS_PER_THREAD, randomKernel } from "../support/random-kernels.js";
import { kernelOf, range, run, sum } from "../support/shaders.js";

const [firstSeed, lastSeed] = process.env.METALBOOK_SEEDS?.split("-").map(Number) ?? [];
// 25 meets a fault in GCC's loop splitting, 44 parks all threads after some have returned, and 83 parts lanes in a loop.
const SEEDS = firstSeed ? range(lastSeed - firstSeed + 1, (i) => firstSeed + i) : [1, 2, 3, 8, 25, 44, 83, 101, 102];
// A kernel that defines a type of its own is left to the fibers.
const KEEP_WHOLE = "struct Unsplit {};";

describe("a kernel that the CPU splits into phases", () =>
  onEveryDevice((device) => {
    for (const seed of SEEDS) {
      it(`agrees with the fibers on generated kernel ${seed}`, () => {
        const source = randomKernel(seed, { hasCalls: seed > 100 });
        expect([isSplit(source()), isSplit(source(KEEP_WHOLE))], source()).to.deep.equal([true, false]);
        const [fast, plain] = [kernelOf(device(), source()), kernelOf(resolveDevice("cpu"), source(KEEP_WHOLE))];
        const data = Uint32Array.from(range(300, (i) => Math.imul(i + seed, 0x9e3779b1) >>> 7));
        for (const [n, threads, threadgroup] of [
          [3, [200, 1], [128, 1]],
          [4, [37, 11], [16, 6]],
        ]) {
          const args = { out: new Uint32Array(threads[0] * threads[1] * WORDS_PER_THREAD), data, n };
          const grid = { threads, threadgroup };
          expect(run(fast, args, grid).out.join(), source()).to.equal(run(plain, args, grid).out.join());
        }
      });
    }

    it("runs a do-while loop once when its condition is false from the start", () => {
      const source = `kernel void k(device uint* out, constant uint& rounds, uint i [[thread_position_in_grid]]) {
        uint round = 0, total = 1;
        do total = total * 31 + (i < round ? 1 : out[8 + round]); while (++round < rounds);
        out[i] = total;
      }`;
      const { out } = run(kernelOf(device(), source), { out: new Uint32Array(32), rounds: 0 }, { threads: 8 });
      expect(out.slice(0, 8)).to.deep.equal(range(8, () => 31));
    });

    it("indexes through arithmetic that wraps round", () => {
      const source = `kernel void k(device uint* out, device const uint* data, constant uint& back, uint i [[thread_position_in_grid]]) {
        uint start = -back, shifted = start + i;
        int signed_index = int(i) - int(back), unused = 0, again = signed_index + 1;
        if (i >= back) out[shifted + back] = data[shifted] + data[signed_index + unused] + data[again - 1];
      }`;
      const args = { out: new Uint32Array(100), data: Uint32Array.from(range(60)), back: 40 };
      expect(isSplit(source)).to.equal(true);
      expect(run(kernelOf(device(), source), args, { threads: 100 }).out).to.deep.equal(
        range(100, (i) => 3 * Math.max(i - 40, 0)),
      );
    });

    it("reads memory in its turn, when one thread goes on alone", () => {
      const source = `kernel void k(device uint& total, device uint* out, uint i [[thread_position_in_grid]]) {
        threadgroup_barrier(mem_flags::mem_none);
        if (i != 3) return;
        total += i;
        const uint seen = total;
        out[0] = seen;
      }`;
      const args = { total: Uint32Array.of(10), out: new Uint32Array(1) };
      expect(isSplit(source)).to.equal(true);
      expect(run(kernelOf(device(), source), args, { threads: 64 }).out).to.deep.equal([13]);
    });

    it("keeps the high bits of an index", function () {
      // On Apple's GPU an access out of bounds is undefined.
      if (device().backend === "metal") this.skip();
      const source = `kernel void k(device uint* out, constant ulong& far, uint2 at [[thread_position_in_grid]]) {
        out[at.y * 64 + at.x] = 1;
        out[far + at.x] = 2;
      }`;
      const dispatch = () =>
        run(kernelOf(device(), source), { out: new Uint32Array(64), far: 2 ** 32 }, { threads: 64 });
      expect(dispatch).to.throw(/index 42949\d+ of "out"/);
    });

    it("reads nothing for a threadgroup whose threads have all returned", () => {
      const source = `kernel void k(device uint* out, device const uint* lengths, uint i [[thread_position_in_grid]],
          uint group [[threadgroup_position_in_grid]]) {
        if (i >= 40) return;
        const uint length = lengths[group];
        uint total = 0;
        for (uint k = 0; k < length; k++) total += k * i;
        out[i] = total;
      }`;
      const args = { out: new Uint32Array(40), lengths: Uint32Array.of(3, 5) };
      expect(isSplit(source)).to.equal(true);
      expect(run(kernelOf(device(), source), args, { threads: 320, threadgroup: 32 }).out).to.deep.equal(
        range(40, (i) => i * sum(range(i < 32 ? 3 : 5))),
      );
    });

    it("is right when a variable changes in a way that the splitter cannot see", () => {
      const source = `struct Adder { uint by; };
      void operator|(thread uint& value, Adder adder) { value += adder.by; }
      kernel void k(device uint* out, uint i [[thread_position_in_grid]]) {
        uint total = 5;
        total | Adder{i};
        threadgroup_barrier(mem_flags::mem_none);
        out[i] = total;
      }`;
      const { out } = run(kernelOf(device(), source), { out: new Uint32Array(64) }, { threads: 64 });
      expect(out).to.deep.equal(range(64, (i) => 5 + i));
    });
  }));

describe("a large grid", () =>
  onEveryDevice((device) => {
    const length = 2 ** 21 + 77;
    const ADD = `kernel void add(device uint* out, device const uint* a, device const uint* b, uint i [[thread_position_in_grid]]) {
      out[i] = a[i] + b[i];
    }`;

    it("runs each thread once, whether or not its buffers are the same", () => {
      const [a, out] = [device().buffer(new Uint32Array(length).map((_, i) => i)), device().buffer(4 * length)];
      const add = kernelOf(device(), ADD);
      add.dispatch({ out, a, b: a }, { threads: length });
      add.dispatch({ out, a: out, b: a }, { threads: length, threadgroup: 100 });
      expect(out.read(Uint32Array).every((value, i) => value === 3 * i)).to.equal(true);
    });

    it("names the thread that writes past the end", function () {
      if (device().backend === "metal") this.skip();
      const [a, out] = [device().buffer(4 * length), device().buffer(4 * length - 4)];
      kernelOf(device(), ADD).dispatch({ out, a, b: a }, { threads: length });
      expect(() => device().synchronize()).to.throw(
        `line 4: thread ${length - 1} accessed index ${length - 1} of "out"`,
      );
    });

    it("shrinks the threadgroups at its edge", () => {
      const kernel = kernelOf(
        device(),
        `kernel void k(device uint* out, uint2 at [[thread_position_in_grid]], uint2 size [[threads_per_threadgroup]],
            uint2 all [[threads_per_grid]], uint lane [[thread_index_in_simdgroup]]) {
          out[at.y * all.x + at.x] = size.x * 10000 + size.y * 100 + lane;
        }`,
      );
      for (const [width, height] of [
        [256, 256],
        [261, 259],
        [70_001, 1],
      ]) {
        const grid = { threads: [width, height], threadgroup: [16, Math.min(height, 8)] };
        const expected = range(width * height, (i) => {
          const [x, y] = [i % width, Math.floor(i / width)];
          const [across, down] = [Math.min(16, width - (x & ~15)), Math.min(8, height - (y & ~7))];
          return across * 10000 + down * 100 + (((y % 8) * across + (x % 16)) % 32);
        });
        expect(run(kernel, { out: new Uint32Array(width * height) }, grid).out.join()).to.equal(expected.join());
      }
    });
  }));
