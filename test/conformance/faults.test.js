import { expect } from "chai";
import { ShaderError, tensor } from "metalbook";
import { onEveryDevice } from "../support/devices.js";
import { hostsOf } from "../support/processes.js";
import { kernelOf, range, run, thrownBy } from "../support/shaders.js";

const STORE = `kernel void store(device float* out, constant int& shift, uint i [[thread_position_in_grid]]) {
  out[int(i) + shift] = 1;
}`;
// Bounded, so that a GPU is never left spinning, but far longer than any test.
const SLOW = `kernel void slow(device uint* state) {
  uint x = *state;
  for (ulong i = 0; i < 20000000000ul; i++) x = (x ^ (x >> 7)) * 1664525 + 1;
  *state = x;
}`;

const hostOf = (device) => hostsOf(device).at(-1);

// On Apple's GPU these are undefined, and could hang it.
const onGuardedDevices = (suite) => onEveryDevice(suite, ["cpu", "cuda"]);

describe("faults", () =>
  onGuardedDevices((device) => {
    let neighbours;
    beforeEach(() => (neighbours = range(4, () => device().buffer(new Uint32Array(100).fill(7)))));
    afterEach("other buffers are intact, and the next dispatch works", () => {
      for (const buffer of neighbours) expect(new Set(buffer.read(Uint32Array))).to.deep.equal(new Set([7]));
      const { out } = run(kernelOf(device(), STORE), { out: new Float32Array(3), shift: 1 }, { threads: 2 });
      expect(out).to.deep.equal([0, 1, 1]);
    });

    const fault = (source, args, grid) => thrownBy(() => run(kernelOf(device(), source), args, grid));
    const onlyOn = (backend) => (title, test) =>
      it(title, function () {
        if (device().backend !== backend) this.skip();
        test();
      });
    const [onCpuOnly, onCudaOnly] = [onlyOn("cpu"), onlyOn("cuda")];

    it("names the argument, index, thread and line of a write past either end", () => {
      const past = fault(STORE, { out: new Float32Array(1000), shift: 1 }, { threads: 1000 });
      expect(past).to.be.instanceOf(ShaderError);
      expect(past.message).to.match(/line 4: thread 999 accessed index 1000 of "out".*1000 elements/);
      expect(past.message).to.contain("out[int(i) + shift] = 1;");
      const before = fault(STORE, { out: new Float32Array(1000), shift: -1 }, { threads: 1000 });
      expect(before.message).to.match(/line 4: thread 0 accessed index -1 of "out"/);
    });

    it("catches a write through a moved pointer, in a helper", () => {
      const { message } = fault(
        `void put(device float* row, uint column) { row[column] = 1; }
        kernel void rows(device float* out, uint2 at [[thread_position_in_grid]]) { put(out + at.y * 10, at.x); }`,
        { out: new Float32Array(39) },
        { threads: [10, 4] },
      );
      expect(message).to.match(/line 3: thread \(9, 3, 0\) accessed index 39 of "out"/);
    });

    it("catches an atomic, and a SIMD-group matrix, that go past the end", () => {
      const counting =
        "kernel void k(device atomic_uint* out) { atomic_fetch_add_explicit(out + 4, 1, memory_order_relaxed); }";
      expect(fault(counting, { out: new Uint32Array(4) }, { threads: 1 }).message).to.match(
        /line 3: thread 0 accessed index 4 of "out"/,
      );
      const storing = "kernel void k(device float* out) { simdgroup_store(simdgroup_float8x8(1), out); }";
      expect(fault(storing, { out: new Float32Array(63) }, { threads: 32 }).message).to.match(
        /line 3: thread 31 accessed index 63 of "out"/,
      );
    });

    it("survives a wild pointer, with its tensors and the work queued on them", () => {
      const kept = tensor([1, 2, 3]).mul(2);
      kept.data();
      const wild = kernelOf(device(), "kernel void wild(constant ulong& at) { *(device int*)at = 1; }");
      wild.dispatch({ at: 64 }, { threads: 1 });
      expect(thrownBy(() => kept.add(1).toArray()).message).to.match(/kernel "wild"/);
      expect(kept.add(1).toArray()).to.deep.equal([3, 5, 7]);
    });

    it("drops the user's dispatches behind a fault, and says so", () => {
      const [store, out] = [kernelOf(device(), STORE), device().buffer(8)];
      const commands = device().queue().commandBuffer();
      commands.dispatch(store, { out, shift: 2 }, { threads: 1 });
      commands.dispatch(store, { out, shift: 0 }, { threads: 2 });
      commands.commit();
      expect(() => commands.waitUntilCompleted()).to.throw(/1 queued dispatch did not run/);
      expect([commands.status, ...out.read(Float32Array)]).to.deep.equal(["error", 0, 0]);
    });

    it("does the rest of the work round a fault once each, in order, and reports the first fault", () => {
      const store = kernelOf(device(), STORE);
      const [before, out, copied] = range(3, () => device().buffer(Float32Array.of(2, 3)));
      const commands = device().queue().commandBuffer();
      commands.dispatch(store, { out: before, shift: 0 }, { threads: 1 });
      commands.dispatch(store, { out, shift: 5 }, { threads: 1 });
      commands.dispatch(store, { out, shift: 0 }, { threads: 2 });
      commands.copy(out, copied);
      commands.copy(before, out);
      commands.dispatch(store, { out, shift: 9 }, { threads: 1 });
      commands.commit();
      expect(() => commands.waitUntilCompleted()).to.throw(/accessed index 5 [^]*2 queued dispatches did not run/);
      expect([...copied.read(Float32Array), ...out.read(Float32Array)]).to.deep.equal([2, 3, 1, 3]);
    });

    it("reports a fault in which millions of threads stray, and drops a dispatch as large", () => {
      const [store, threads] = [kernelOf(device(), STORE), 2 ** 21];
      const out = device().buffer(4 * threads);
      const commands = device().queue().commandBuffer();
      commands.dispatch(store, { out, shift: threads }, { threads });
      commands.dispatch(store, { out, shift: 0 }, { threads });
      commands.commit();
      expect(() => commands.waitUntilCompleted()).to.throw(/out of bounds[^]*1 queued dispatch did not run/);
      expect(out.read(Float32Array).includes(1)).to.equal(false);
    });

    it("reports a fault without waiting for the kernel's other threads", () => {
      const source = `kernel void k(device uint* state, uint i [[thread_position_in_grid]]) {
        uint x = *state;
        for (ulong lap = 0; lap < 100000000000ul * (i / 32); lap++) x = (x ^ (x >> 7)) * 1664525 + 1;
        state[i == 0] = x;
      }`;
      const { message } = fault(source, { state: new Uint32Array(1) }, { threads: 33, threadgroup: 32 });
      expect(message).to.match(/thread 0 accessed index 1 of "state"/);
    });

    onCudaOnly("keeps its host through stray stores, since a GPU's faults are the driver's to clean up", () => {
      const host = hostOf(device());
      for (let shift = 3; shift < 20; shift++) {
        const { message } = fault(STORE, { out: new Float32Array(3), shift }, { threads: 1 });
        expect(message).to.contain(`accessed index ${shift} of`);
      }
      expect(hostOf(device())).to.equal(host);
    });

    it("cancels a shader that would run for minutes", () => {
      kernelOf(device(), SLOW).dispatch({ state: device().buffer(4) }, { threads: 1 });
      device().cancel();
      device().synchronize();
    });

    it("reports a host that was killed", () => {
      const state = device().buffer(4);
      device().synchronize();
      kernelOf(device(), SLOW).dispatch({ state }, { threads: 1 });
      process.kill(hostOf(device()), "SIGKILL");
      expect(() => device().synchronize()).to.throw(/host process was killed.*"slow"/);
    });

    it("goes past a barrier that returned threads never reach", () => {
      const kernel = kernelOf(
        device(),
        `kernel void early(device uint* out, uint i [[thread_index_in_threadgroup]]) {
          threadgroup uint seen[64];
          if (i >= 40) return;
          seen[i] = i;
          threadgroup_barrier(mem_flags::mem_threadgroup);
          out[i] = seen[39 - i];
        }`,
      );
      expect(run(kernel, { out: new Uint32Array(40) }, { threads: 64 }).out).to.deep.equal(range(40).reverse());
    });

    onCpuOnly("leaves a buffer as the fault did, though the kernel runs again to find its line", () => {
      const source = "kernel void k(volatile device uint* data) { data[0] = data[0] + 1; data[2] = 1; }";
      const data = device().buffer(Uint32Array.of(5, 0));
      kernelOf(device(), source).dispatch({ data }, { threads: 1 });
      expect(() => device().synchronize()).to.throw(/line 3: thread 0 accessed index 2/);
      expect(data.read(Uint32Array)[0]).to.equal(6);
    });

    onCpuOnly("catches a write that runs off a thread's own array", () => {
      const source = `kernel void k(device int* out, constant int& count) {
        int own[4];
        for (int i = 0; i < count; i++) own[i] = i;
        *out = own[*out];
      }`;
      expect(fault(source, { out: new Int32Array(1), count: 64 }, { threads: 1 }).message).to.match(/out of bounds/);
    });

    it("catches an overrun of threadgroup memory", () => {
      const body = "s[i] = i; threadgroup_barrier(mem_flags::mem_threadgroup); out[i] = s[0];";
      const parameters = "device float* out, uint i [[thread_position_in_grid]]";
      const grid = { threads: 64 };
      const given = fault(
        `kernel void k(${parameters}, threadgroup float* s) { ${body} }`,
        { out: new Float32Array(64), s: { bytes: 128 } },
        grid,
      );
      expect(given.message).to.match(/thread 32 accessed .*threadgroup memory/);
      const declared = fault(
        `kernel void k(${parameters}) { threadgroup float s[32]; ${body} }`,
        { out: new Float32Array(64) },
        grid,
      );
      expect(declared.message).to.match(/thread 32 accessed index 32 of "s"/);
    });
  }));
