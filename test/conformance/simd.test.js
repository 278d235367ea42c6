import { expect } from "chai";
import { tensor } from "metalbook";
import { onEveryDevice } from "../support/devices.js";
import { kernelOf, range, run, sum } from "../support/shaders.js";

const valueOf = (thread) => ((thread * 7) % 11) + 1;
const quadOf = (lanes, lane) => lanes.filter((other) => other >> 2 === lane >> 2);

// What a lane gets, given the active lanes and the value `at` each. Undefined where Metal leaves it open.
const FUNCTIONS = {
  "simd_sum(x)": (lanes, at) => sum(lanes.map(at)),
  "simd_max(x)": (lanes, at) => Math.max(...lanes.map(at)),
  "simd_min(float2(x, -x)).y": (lanes, at) => -Math.max(...lanes.map(at)),
  "simd_sum(half(x))": (lanes, at) => sum(lanes.map(at)),
  "simd_xor(x)": (lanes, at) => lanes.map(at).reduce((a, b) => a ^ b),
  "simd_prefix_inclusive_sum(x)": (lanes, at, lane) => sum(lanes.filter((other) => other <= lane).map(at)),
  "simd_prefix_exclusive_sum(x)": (lanes, at, lane) => sum(lanes.filter((other) => other < lane).map(at)),
  "simd_broadcast_first(x)": (lanes, at) => at(lanes[0]),
  "simd_broadcast(x, 1)": (_, at) => at(1),
  "as_type<long>(simd_shuffle(as_type<uint2>(long(x) << 33), 31 - lane)) >> 33": (_, at, lane) => at(31 - lane),
  "simd_shuffle_down(x, 3)": (_, at, lane) => at(lane + 3 < 32 ? lane + 3 : lane),
  "simd_shuffle_up(x, 3)": (_, at, lane) => at(lane >= 3 ? lane - 3 : lane),
  "simd_shuffle_xor(x, 5)": (_, at, lane) => at(lane ^ 5),
  "simd_shuffle_rotate_down(x, 3)": (_, at, lane) => at((lane + 3) % 32),
  "simd_shuffle_and_fill_down(x, -x, 3, 8)": (_, at, lane) => {
    const value = at((lane & ~7) + ((lane + 3) % 8));
    return value && (lane % 8 < 5 ? value : -value);
  },
  "simd_any(x == 11) + 2 * simd_all(x > 1)": (lanes, at) =>
    Number(lanes.map(at).includes(11)) + 2 * Number(!lanes.map(at).includes(1)),
  "ulong(simd_ballot(x > 5))": (lanes, at) => sum(lanes.filter((lane) => at(lane) > 5).map((lane) => 2 ** lane)) | 0,
  "simd_is_first()": (lanes, _, lane) => Number(lane === lanes[0]),
  "quad_sum(x)": (lanes, at, lane) => sum(quadOf(lanes, lane).map(at)),
  "quad_broadcast(x, 2)": (_, at, lane) => at((lane & ~3) + 2),
};

describe("SIMD groups", () =>
  onEveryDevice((device) => {
    for (const [how, condition, isActive] of [
      ["in all lanes", "", () => true],
      ["in a branch", "if (lane % 3 != 0)", (lane) => lane % 3 !== 0],
      ["after some lanes return", "if (lane % 5 == 0) return;", (lane) => lane % 5 !== 0],
    ]) {
      it(`covers the active lanes ${how}, in a partial group too`, () => {
        const threads = 84;
        const calls = Object.keys(FUNCTIONS);
        const kernel = kernelOf(
          device(),
          `kernel void all(device const int* xs, device int* out, uint i [[thread_position_in_grid]],
              uint lane [[thread_index_in_simdgroup]]) {
            const int x = xs[i];
            ${condition} { ${calls.map((call, row) => `out[${row * threads} + i] = ${call};`).join("\n")} }
          }`,
        );
        const args = { xs: Int32Array.from(range(threads, valueOf)), out: new Int32Array(calls.length * threads) };
        const { out } = run(kernel, args, { threads, threadgroup: 128 });
        calls.forEach((call, row) => {
          for (const thread of range(threads).filter((each) => isActive(each % 32))) {
            const base = thread & ~31;
            const lanes = range(Math.min(32, threads - base)).filter(isActive);
            const at = (lane) => (lanes.includes(lane) ? valueOf(base + lane) : undefined);
            const expected = FUNCTIONS[call](lanes, at, thread - base);
            if (expected !== undefined) expect(out[row * threads + thread], `${call} in ${thread}`).to.equal(expected);
          }
        });
      });
    }

    it("parts lanes in branches and loops, and brings them together after", () => {
      const kernel = kernelOf(
        device(),
        `int count() { return simd_sum(1); }
        kernel void part(device int4* out, uint lane [[thread_index_in_simdgroup]]) {
          int4 seen = 0;
          if (lane < 10) seen.x = count(); else seen.x = -count();
          for (uint round = 0; round < lane % 4; round++) seen.y += count();
          for (uint round = 0; round < 2; round++) { if (lane % 2 == round) continue; seen.z += count(); }
          seen.w = count();
          out[lane] = seen;
        }`,
      );
      const expected = range(32).flatMap((lane) => [lane < 10 ? 10 : -22, [0, 24, 40, 48][lane % 4], 16, 32]);
      expect(run(kernel, { out: new Int32Array(128) }, { threads: 32 }).out).to.deep.equal(expected);
    });

    it("does not wait at a barrier for lanes that have returned, on a small grid or a large one", () => {
      const sums = (guard) =>
        kernelOf(
          device(),
          `kernel void sums(device uint* out, uint i [[thread_position_in_grid]], uint simd [[simdgroup_index_in_threadgroup]]) {
            for (int round = 0; round < 2; round++) {
              if (${guard}) return;
              const uint count = simd_sum(1u);
              threadgroup_barrier(mem_flags::mem_none);
              out[i] += count;
            }
          }`,
        );
      for (const threads of [64, 2 ** 16]) {
        const counts = (guard) =>
          run(sums(guard), { out: new Uint32Array(threads) }, { threads, threadgroup: 64 }).out.slice(-64);
        expect(counts("i % 64 >= 40")).to.deep.equal(range(64, (i) => (i < 32 ? 64 : i < 40 ? 16 : 0)));
        expect(counts("simd == 1")).to.deep.equal(range(64, (i) => (i < 32 ? 64 : 0)));
      }
    });

    it("keeps lanes in lockstep through volatile threadgroup memory", () => {
      const kernel = kernelOf(
        device(),
        `void fold(volatile threadgroup half* v, uint t) { v[t] += v[t + 32]; v[t] += v[t + 16]; v[t] += v[t + 8]; }
        kernel void k(device float2* out, uint t [[thread_index_in_threadgroup]]) {
          threadgroup half folded[64];
          threadgroup volatile float scanned[64];
          folded[t] = t;
          scanned[t] = t;
          threadgroup_barrier(mem_flags::mem_threadgroup);
          if (t >= 32) return;
          fold(folded, t);
          for (uint step = 1; step < 32; step *= 2) if (t >= step) scanned[t] += scanned[t - step];
          out[t] = float2(folded[t % 8], float(scanned[t]));
        }`,
      );
      expect(run(kernel, { out: new Float32Array(64) }, { threads: 64 }).out).to.deep.equal(
        range(32).flatMap((t) => [sum(range(8, (k) => (t % 8) + 8 * k)), (t * (t + 1)) / 2]),
      );
    });

    it("shares threadgroup memory across a SIMD-group barrier", () => {
      const kernel = kernelOf(
        device(),
        `kernel void flip(device uint* out, uint i [[thread_index_in_threadgroup]]) {
          threadgroup uint row[64];
          row[i] = i;
          simdgroup_barrier(mem_flags::mem_threadgroup);
          out[i] = row[i ^ 31];
        }`,
      );
      expect(run(kernel, { out: new Uint32Array(64) }, { threads: 64 }).out).to.deep.equal(range(64, (i) => i ^ 31));
    });

    for (const [type, dtype] of [
      ["float", "float32"],
      ["half", "float16"],
      ["bfloat", "bfloat16"],
    ]) {
      for (const peek of ["", "product.thread_elements()[0] += 0;"]) {
        it(`multiplies ${type} matrices${peek && " in Apple's layout"}`, () => {
          const kernel = kernelOf(
            device(),
            `kernel void multiply(device const ${type}* a, device const ${type}* b, device float* out) {
              simdgroup_matrix<${type}, 8, 8> left, right;
              simdgroup_float8x8 product(1);
              for (int k = 0; k < 16; k += 8) {
                simdgroup_load(left, a, 16, ulong2(k, 0));
                simdgroup_load(right, b + k, 16, ulong2(0), true);
                simdgroup_multiply_accumulate(product, left, right, product);
              }
              ${peek}
              simdgroup_store(product, out, 8);
            }`,
          );
          const [a, b] = [range(128, (i) => (i * 5) % 13), range(128, (i) => ((i * 3) % 7) - 3)];
          const args = { a: tensor(a, { dtype }), b: tensor(b, { dtype }), out: new Float32Array(64) };
          const element = (row, column) => sum(range(16, (k) => a[row * 16 + k] * b[column * 16 + k]));
          expect(run(kernel, args, { threads: 32 }).out).to.deep.equal(
            range(64, (i) => element(i >> 3, i & 7) + Number(i % 9 === 0)),
          );
        });
      }
    }

    it("gives each lane the two elements that it has on an Apple GPU", () => {
      const kernel = kernelOf(
        device(),
        `kernel void held(device const float* numbers, device float2* out, uint lane [[thread_index_in_simdgroup]]) {
          simdgroup_float8x8 m;
          simdgroup_load(m, numbers);
          out[lane] = reinterpret_cast<thread float2&>(m.thread_elements());
        }`,
      );
      const { out } = run(
        kernel,
        { numbers: Float32Array.from(range(64)), out: new Float32Array(64) },
        { threads: 32 },
      );
      // Four 4×4 quarters of eight lanes each, a lane holding two neighbours in a row.
      const first = range(
        32,
        (lane) => 32 * (lane >> 4) + 4 * ((lane >> 3) & 1) + 8 * ((lane >> 1) & 3) + 2 * (lane & 1),
      );
      expect(out).to.deep.equal(first.flatMap((element) => [element, element + 1]));
    });
  }));
