import { expect } from "chai";
import { metal } from "metalbook";
import { onEveryDevice } from "../support/devices.js";
import { kernelOf, range } from "../support/shaders.js";

const INCREMENT = "kernel void increment(device uint* data, uint i [[thread_position_in_grid]]) { data[i] += 1; }";

describe("buffers", () =>
  onEveryDevice((device) => {
    const words = (buffer) => Array.from(buffer.read(Uint32Array));

    it("has capabilities that agree with each other", () => {
      const { name, backend, hasUnifiedMemory, maxBufferLength, maxThreadsPerThreadgroup } = device();
      expect(name).to.match(/\w/);
      expect(hasUnifiedMemory).to.equal(backend !== "cuda");
      expect(maxBufferLength).to.be.within(2 ** 28, device().recommendedMaxWorkingSetSize);
      expect(maxThreadsPerThreadgroup).to.equal(1024);
      expect(metal.devices()).to.include(device());
    });

    it("starts as zeros, even in memory that was used before", () => {
      for (const storage of ["shared", "private"]) {
        device().buffer(new Uint32Array(1000).fill(7), { storage }).dispose();
        expect(words(device().buffer(4000, { storage }))).to.deep.equal(range(1000, () => 0));
      }
    });

    it("round-trips any length, past the size of the command ring too", () => {
      for (const length of [0, 1, 4095, 4097, 300_001, 21_000_003]) {
        const bytes = new Uint8Array(length).map((_, index) => (index * 31) ^ (index >> 11));
        expect(Buffer.compare(device().buffer(bytes).read(Uint8Array), bytes)).to.equal(0);
      }
    });

    it("writes and copies parts, in the order of the calls", () => {
      const [from, to] = [device().buffer(Uint32Array.of(1, 2, 3, 4)), device().buffer(16, { storage: "private" })];
      from.copyTo(to, { sourceOffset: 4, destinationOffset: 8, byteLength: 8 });
      from.write(Uint32Array.of(9), 4);
      from.copyTo(from, { destinationOffset: 4, byteLength: 12 });
      expect([words(from), words(to)]).to.deep.equal([
        [1, 1, 9, 3],
        [0, 0, 2, 3],
      ]);
    });

    it("copies to every other device", () => {
      for (const other of metal.devices()) {
        const copy = other.buffer(8);
        device().buffer(Uint32Array.of(5, 6)).copyTo(copy);
        expect(words(copy)).to.deep.equal([5, 6]);
      }
    });

    it("refuses ranges past the end, and keeps its bytes", () => {
      const buffer = device().buffer(Uint32Array.of(1, 2));
      expect(() => buffer.write(Uint32Array.of(8, 9), 4)).to.throw(RangeError, /past the end of a buffer of 8 bytes/);
      expect(() => device().buffer(12).copyTo(buffer)).to.throw(RangeError, /destination.*past the end/);
      expect(() => buffer.write(Uint32Array.of(8), -4)).to.throw(RangeError, /offset/);
      expect(() => device().buffer([1, 2])).to.throw(TypeError, /Float32Array/);
      expect(() => device().buffer(1.5)).to.throw(RangeError, /whole number/);
      expect(() => device().buffer(4, { storage: "managed" })).to.throw(/"shared" or "private"/);
      expect(words(buffer)).to.deep.equal([1, 2]);
    });

    it("shares its contents with shaders in both directions", () => {
      const increment = kernelOf(device(), INCREMENT);
      const buffer = device().buffer(12);
      const view = new Uint32Array(buffer.contents());
      view.set([10, 20, 30]);
      increment.dispatch({ data: buffer }, { threads: 2 });
      increment.dispatch({ data: buffer }, { threads: 2 });
      device().synchronize();
      expect(Array.from(view)).to.deep.equal([12, 22, 30]);
      view[2] = 5;
      expect(words(buffer)).to.deep.equal([12, 22, 5]);
      expect(() => device().buffer(4, { storage: "private" }).contents()).to.throw(/private/);
    });

    it("wraps page-aligned memory without a copy, and no other memory", () => {
      const memory = device().allocate(8192);
      const view = new Uint32Array(memory);
      const buffer = device().wrap(memory);
      view[2047] = 41;
      kernelOf(device(), INCREMENT).dispatch({ data: buffer }, { threads: 2048 });
      device().synchronize();
      expect([view[0], view[2047], buffer.contents()]).to.deep.equal([1, 42, memory]);
      expect(() => device().wrap(new ArrayBuffer(4096))).to.throw(TypeError, /allocate/);
    });

    it("empties its view when it is disposed, and says so when it is used", () => {
      const buffer = device().buffer(64);
      const view = new Uint8Array(buffer.contents());
      buffer[Symbol.dispose]();
      buffer.dispose();
      expect(view.length).to.equal(0);
      expect(() => buffer.read(Uint8Array)).to.throw(/disposed/);
      expect(() => kernelOf(device(), INCREMENT).dispatch({ data: buffer }, { threads: 1 })).to.throw(
        /"data".*disposed/,
      );
    });

    it("lets queued work finish with a buffer that is disposed meanwhile", () => {
      const [source, target] = [device().buffer(new Uint32Array(1 << 20).fill(3)), device().buffer(4 << 20)];
      const increment = kernelOf(device(), INCREMENT);
      for (let round = 0; round < 20; round++) increment.dispatch({ data: source }, { threads: 1 << 20 });
      source.copyTo(target);
      source.dispose();
      device().buffer(new Uint32Array(1 << 20).fill(99));
      expect(new Set(target.read(Uint32Array))).to.deep.equal(new Set([23]));
    });
  }));
