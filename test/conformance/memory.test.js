import { expect } from "chai";
import { onEveryDevice } from "../support/devices.js";
import { inChild, kernelOf, run } from "../support/shaders.js";

describe("device memory", () =>
  onEveryDevice((device) => {
    it("is counted, and freed at once by dispose()", () => {
      const buffer = device().buffer(10 << 20);
      const before = device().allocatedSize;
      buffer.dispose();
      expect(before - device().allocatedSize).to.be.at.least(10 << 20);
    });

    it("is collected inside one synchronous loop that asks for more than there is", () => {
      const size = Math.floor(device().maxBufferLength / 20);
      let most = 0;
      for (let round = 0; round < 60; round++) {
        device().scratch(size);
        most = Math.max(most, device().allocatedSize);
      }
      expect(most).to.be.within(size, 8 * size);
    });

    it("stays while only a view of it is held", () => {
      const view = new Uint32Array(device().buffer(new Uint32Array(1024).fill(7)).contents());
      for (let round = 0; round < 10_000; round++) device().buffer(4096);
      device().synchronize();
      expect(new Set(view)).to.deep.equal(new Set([7]));
    });

    it("runs out with an error, and keeps what it held", () => {
      const kept = device().buffer(Uint8Array.of(1, 2, 3));
      expect(() => device().buffer(2 ** 50)).to.throw(RangeError, /Out of memory.*maxBufferLength/);
      const held = [];
      expect(() => {
        for (;;) held.push(device().scratch(Math.floor(device().maxBufferLength / 7)));
      }).to.throw(RangeError, /Out of memory.*dispose/);
      for (const buffer of held) buffer.dispose();
      device().finish();
      expect(Array.from(kept.read(Uint8Array))).to.deep.equal([1, 2, 3]);
      expect(device().buffer(1 << 26).byteLength).to.equal(1 << 26);
    });

    it("holds atomics when its length is odd", () => {
      const kernel = kernelOf(
        device(),
        `kernel void count(device atomic_uint* words, uint i [[thread_position_in_grid]]) {
          atomic_fetch_add_explicit(words, 1, memory_order_relaxed);
          atomic_fetch_max_explicit(words + 1, i, memory_order_relaxed);
          uint seen = atomic_load_explicit(words + 2, memory_order_relaxed);
          while (!atomic_compare_exchange_weak_explicit(words + 2, &seen, seen + 2, memory_order_relaxed, memory_order_relaxed));
          atomic_store_explicit(words + 3, 7, memory_order_relaxed);
        }`,
      );
      const { words } = run(kernel, { words: new Uint8Array(19) }, { threads: 50_000 });
      expect([...new Uint32Array(Uint8Array.from(words).buffer, 0, 4)]).to.deep.equal([50_000, 49_999, 100_000, 7]);
    });

    it("stays flat through 100,000 tiny dispatches", () => {
      const source = "kernel void count(device uint* total, constant uint& by) { *total += by; }";
      kernelOf(device(), source);
      const printed = inChild(
        device(),
        `const count = metal.compile(${JSON.stringify(source)}).kernel("count"), total = metal.device.buffer(4);
        const spin = () => {
          for (let i = 0; i < 100_000; i++) count.dispatch({ total, by: 2 }, { threads: 1 });
          return process.memoryUsage.rss();
        };
        const [first, second] = [spin(), (spin(), spin())];
        console.log(JSON.stringify([total.read(Uint32Array)[0], second - first]));`,
      );
      const [total, growth] = JSON.parse(printed);
      expect(total).to.equal(600_000);
      expect(growth).to.be.below(40 << 20);
    });
  }));
