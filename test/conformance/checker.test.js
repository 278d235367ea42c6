import { expect } from "chai";
import { tensor } from "metalbook";
import { onEveryDevice } from "../support/devices.js";
import { kernelOf, range, sum } from "../support/shaders.js";

const SYNC = "threadgroup_barrier(mem_flags::mem_threadgroup);";
const RELAXED = "memory_order_relaxed";
const grid = { threads: 128, threadgroup: 64 };

// Each is one line of a kernel over 128 floats in two threadgroups.
const BUGS = {
  "out-of-bounds": [
    "out[i] = in[i + 1];",
    "out[i + 1] = in[i];",
    "out[i] = in[i - 1];",
    "out[i] = *(in + int(i) - 1);",
    "out[i] = ((device const float4*)in)[i].w;",
    "s[t + 1] = 0;",
    `s[t] = 1; ${SYNC} out[i] = s[t - 1];`,
    "given[t * 2] = 0;",
    `atomic_fetch_add_explicit(&counts[i], 1, ${RELAXED});`,
    "for (uint k = 0; k <= 128; k++) out[i] += in[k];",
    "if (i == 0) for (uint k = 0; k <= 128; k++) out[k] = 1.5f;",
  ],
  race: [
    "s[t] = in[i]; out[i] = s[63 - t];",
    "s[t] = in[i]; out[i] = s[0];",
    "out[0] += in[i];",
    "out[t] = i;",
    "out[i / 2] = i;",
    "out[i] = out[127 - i] + 1;",
    `out[i] = i; threadgroup_barrier(mem_flags::mem_device); if (t == 0) out[i] = out[127 - i];`,
    `s[t] = in[i]; ${SYNC} for (uint d = 32; d > 0; d /= 2) if (t < d) s[t] += s[t + d];`,
    `s[t] = in[i]; ${SYNC} if (t > 0) s[t] += s[t - 1];`,
    `for (int k = 0; k < 2; k++) { s[t] = in[i] + k; ${SYNC} out[i] += s[63 - t]; }`,
    "s[t] = in[i]; simdgroup_barrier(mem_flags::mem_threadgroup); out[i] = s[t ^ 32];",
    `if (t == 0) *(device uint*)counts = 0; atomic_fetch_add_explicit(counts, 1, ${RELAXED});`,
    "((device uchar*)out)[i] = 1; if (i == 100) out[0] = 7;",
    "if (t == 0) out[0] = i;",
    "struct Row { float a[40]; }; if (t == 0) *(device Row*)out = ((device const Row*)in)[i / 64];",
    "if (i < 2) for (uint k = 0; k < 60 + i; k++) out[k] = i ? 0.0f : 1.5f;",
    // All in one SIMD group, whose lanes are promised no order.
    `s[t] = in[i]; ${SYNC} if (t < 8) s[t] = s[t + 1];`,
    "if (t == 0) s[0] = 1; if (t < 32) out[i] = s[0];",
    `threadgroup atomic_uint n; if (t == 0) atomic_store_explicit(&n, 0, ${RELAXED}); atomic_fetch_add_explicit(&n, 1, ${RELAXED});`,
    `s[t] = in[i]; ${SYNC} float x = s[0]; if (t == 0) s[0] = x + 1; out[i] = x;`,
  ],
  uninitialized: [
    "out[i] = s[t];",
    `if (t < 60) s[t] = 1; ${SYNC} out[i] = s[63 - t];`,
    "given[t] += in[i];",
    `if (i < 64) s[t] = 1; ${SYNC} out[i] = s[t];`,
    `threadgroup atomic_uint total; atomic_fetch_add_explicit(&total, 1, ${RELAXED});`,
  ],
  "divergent-barrier": [
    `if (t < 32) ${SYNC}`,
    `if (i >= 100) return; ${SYNC}`,
    `if (t % 2) { ${SYNC} out[i] = 1; } else { out[i] = 2; ${SYNC} }`,
    `for (uint k = 0; k < t % 3; k++) ${SYNC}`,
    `for (uint k = 0; k < 2; k++) if (k == t % 2) ${SYNC}`,
    "if (t < 32) out[i] = synced(1); else out[i] = synced(2);",
    "out[i] = t < 32 ? synced(1) : synced(2);",
    "switch (t / 32) { case 0: synced(1); break; default: synced(2); }",
    `auto sync = [] { ${SYNC} }; if (t < 32) sync(); else sync();`,
  ],
};

const CORRECT = [
  "out[i] = in[i] + in[127 - i];",
  "((device uchar*)out)[i] = i; ((device half*)out)[64 + i] = in[i];",
  "if (in[i] > 3) out[0] = 1;",
  `s[t] = in[i]; for (uint d = 32; d > 0; d /= 2) { ${SYNC} if (t < d) s[t] += s[t + d]; } if (t == 0) out[i] = s[0];`,
  "s[t] = in[i]; simdgroup_barrier(mem_flags::mem_threadgroup); out[i] = s[t ^ 31];",
  `float total = simd_sum(in[i]); if (t % 32 == 0) given[t / 32] = total; ${SYNC} out[i] = given[0] + given[1];`,
  `threadgroup atomic_uint n; if (t == 0) atomic_store_explicit(&n, 0, ${RELAXED}); ${SYNC} atomic_fetch_add_explicit(&n, 1, ${RELAXED}); atomic_fetch_max_explicit(counts, atomic_load_explicit(&n, ${RELAXED}), ${RELAXED});`,
  `uint seen = 0; while (!atomic_compare_exchange_weak_explicit(counts, &seen, seen + 1, ${RELAXED}, ${RELAXED}));`,
  `threadgroup float3 v[64]; v[t].x = 1; v[t].y = 2; v[t].z = 3; ${SYNC} float3 copy = v[63 - t]; out[i] = copy.z;`,
  `if (i >= 64) return; out[i] = 1; threadgroup_barrier(mem_flags::mem_device); out[64 + i] = out[63 - i];`,
  "simdgroup_float8x8 m; if (i < 64) { simdgroup_load(m, in); simdgroup_store(m * m, out + t / 32 * 64); }",
  `os_log_default.log("%u", i); out[i] = i;`,
  // Compilers copy each of these barriers into the branches round it.
  `if (t == 0) s[0] = in[1]; ${SYNC} if (t == 0) out[i] = s[0];`,
  `if (t == 0) s[0] = in[1]; synced(0); if (t == 0) out[i] = s[0]; else s[t] = 1; synced(0); if (t == 0) out[i] = s[1];`,
  `for (uint k = 0; k < 3; k++) { if (t == k) s[k] = 1; ${SYNC} if (t != k) continue; out[i] = s[0]; }`,
  `for (uint k = 0; k < t % 3; k++) out[i] += synced(1, false); ${SYNC}`,
  // A read is over at any barrier, as MLX's matrix products rely on.
  `s[t] = in[i]; ${SYNC} out[i] = s[63 - t]; threadgroup_barrier(mem_flags::mem_none); s[t] = 0;`,
  `s[t] = in[i]; ${SYNC} float x = s[t / 32]; if (t % 32 == 0) s[t / 32] = x + 1; out[i] = x;`,
  "auto both = mem_flags::mem_device | mem_flags::mem_threadgroup; s[t] = out[i] = i; threadgroup_barrier(both); given[t] = s[63 - t] + out[i ^ 63];",
];

// Each with the flag that it lacks.
const UNFENCED = [
  ["s[t] = in[i]; threadgroup_barrier(mem_flags::mem_none); out[i] = s[63 - t];", "threadgroup"],
  [
    "given[t] = in[i]; threadgroup_barrier(mem_flags::mem_device | mem_flags::mem_texture); out[i] = given[63 - t];",
    "threadgroup",
  ],
  [`out[i] = i; ${SYNC} s[t] = out[i ^ 63];`, "device"],
  [
    "mem_flags flags = in[1] > 0 ? mem_flags::mem_device : mem_flags::mem_threadgroup; s[t] = 1; threadgroup_barrier(flags); out[i] = s[0];",
    "threadgroup",
  ],
  ["s[t] = in[i]; simdgroup_barrier(mem_flags::mem_none); out[i] = s[t ^ 1];", "threadgroup"],
  ["out[i] = i; simdgroup_barrier(mem_flags::mem_threadgroup); s[t] = out[i ^ 1];", "device"],
  [
    `threadgroup atomic_uint n; if (t == 0) atomic_store_explicit(&n, 0, ${RELAXED}); ${SYNC} atomic_fetch_add_explicit(&n, 1, ${RELAXED}); threadgroup_barrier(mem_flags::mem_none); out[i] = atomic_load_explicit(&n, ${RELAXED});`,
    "threadgroup",
  ],
];

describe("the checker", () =>
  onEveryDevice((device) => {
    function check(line) {
      const parameters = `device const float* in, device float* out, device atomic_uint* counts, threadgroup float* given,
        uint i [[thread_position_in_grid]], uint t [[thread_index_in_threadgroup]]`;
      const helper = `float synced(float x, bool waits = true) { if (waits) ${SYNC} return x; }`;
      const kernel = kernelOf(
        device(),
        `${helper} kernel void k(${parameters}) { threadgroup float s[64];\n${line}\n}`,
      );
      const [input, out] = [tensor(range(128)), tensor.zeros([128])];
      const result = kernel.check({ in: input, out, counts: device().buffer(16), given: { bytes: 256 } }, grid);
      expect(sum(out.toArray())).to.equal(0);
      return result;
    }

    for (const [kind, lines] of Object.entries(BUGS)) {
      for (const line of lines) {
        it(`finds ${kind}: ${line}`, () => {
          const { ok, findings } = check(line);
          expect([ok, ...new Set(findings.map((finding) => `${finding.kind} ${finding.line}`))]).to.deep.equal([
            false,
            `${kind} ${line.includes("synced") ? 3 : 5}`,
          ]);
        });
      }
    }

    for (const line of CORRECT) it(`passes ${line}`, () => expect(check(line).findings).to.deep.equal([]));

    for (const [line, space] of UNFENCED) {
      it(`asks for mem_${space}: ${line}`, () => {
        const [{ kind, message, fix }, ...rest] = check(line).findings;
        expect([kind, rest]).to.deep.equal(["race", []]);
        expect(message).to.include(`The barrier between, on line 5, does not order ${space} memory.`);
        expect(fix).to.include(`_barrier on line 5 the flag mem_flags::mem_${space}.`);
      });
    }

    it("orders a texture only at a barrier with mem_texture", () => {
      const kernel = kernelOf(
        device(),
        `kernel void k(texture2d<float, access::read_write> image, device float* out, constant bool& right, uint i [[thread_position_in_grid]]) {
          image.write(i, uint2(i, 0));
          threadgroup_barrier(right ? mem_flags::mem_texture : mem_flags::mem_device);
          out[i] = image.read(uint2(63 - i, 0)).x;
        }`,
      );
      const [image, out] = [device().texture({ width: 64, height: 1, format: "r32Float" }), device().buffer(256)];
      const fixes = (right) => kernel.check({ image, out, right }, { threads: 64 }).findings.map(({ fix }) => fix);
      expect(fixes(true)).to.deep.equal([]);
      expect(fixes(false).join()).to.include("mem_flags::mem_texture");
    });

    it("names the threads, the element and both lines, and folds repeats", () => {
      const [race, ...rest] = check("s[t] = in[i];\nout[i] = s[(t + 1) % 64];").findings;
      expect(rest).to.deep.equal([]);
      expect(race).to.deep.include({ kind: "race", line: 5, thread: [1], count: 128 });
      expect(race.other).to.deep.include({ line: 6, thread: [0] });
      expect(race.message).to.equal("Thread 1 writes s[1], and thread 0 reads it on line 6 with no barrier between.");
      expect(race.fix).to.contain("threadgroup_barrier");
      expect(check("out[i] = in[i + 3];").findings[0]).to.deep.include({
        count: 3,
        message: 'Thread 125 reads in[128], but "in" has 128 elements.',
      });
    });

    it("sees a race when one buffer is both input and output", () => {
      const shift = kernelOf(
        device(),
        "kernel void shift(device const float* a, device float* b, uint i [[thread_position_in_grid]]) { b[i] = a[i + 1]; }",
      );
      const [a, b] = [device().buffer(1024), device().buffer(1024)];
      expect([shift.check({ a, b }, grid).ok, shift.check({ a, b: a }, grid).ok]).to.deep.equal([true, false]);
    });

    it("traces each access, with its phase, its counts and how well it coalesces", () => {
      const kernel = kernelOf(
        device(),
        `kernel void k(device const float4* in, device float* out, uint i [[thread_position_in_grid]], uint t [[thread_index_in_threadgroup]]) {
          threadgroup float s[64];
          s[t] = length(in[i].xyzw);
          ${SYNC}
          out[i * 8] = s[63 - t] + s[0];
        }`,
      );
      const { memories, accesses, counts, coalescing, truncated } = kernel.trace(
        { in: device().buffer(2048), out: device().buffer(4096) },
        grid,
      );
      const steps = accesses
        .filter(({ thread }) => thread === 70)
        .map(
          ({ group, phase, kind, memory, index, line }) =>
            `${group} ${phase} ${kind} ${memories[memory].name}[${index}] ${line}`,
        );
      expect(steps).to.have.members([
        "1 0 read in[70] 5",
        "1 0 write s[6] 5",
        "1 1 read s[57] 7",
        "1 1 read s[0] 7",
        "1 1 write out[560] 7",
      ]);
      expect(memories[2]).to.deep.equal({ name: "s", space: "threadgroup", elementSize: 4, length: 64 });
      expect([truncated, ...Object.values(counts).map((each) => sum([...each]))]).to.deep.equal([
        false,
        128,
        128,
        256,
        128,
      ]);
      expect(coalescing.map(({ efficiency }) => efficiency)).to.deep.equal([1, 1 / 8]);
    });

    it("counts a vector's lanes as one access in any order, and a lane that is read again as another", () => {
      const readsIn = (statements) => {
        const kernel = kernelOf(
          device(),
          `kernel void k(device const float4* in, device float* out) { ${statements} }`,
        );
        const { accesses } = kernel.trace({ in: device().buffer(32), out: device().buffer(8) }, { threads: 1 });
        return accesses.filter(({ kind }) => kind === "read").map(({ index }) => index);
      };
      expect(readsIn("*out = length(in[1].wzyx);")).to.deep.equal([1]);
      expect(readsIn("*out = in[0].x * in[1].w + in[0].z * in[1].y;")).to.have.members([0, 1]);
      expect(readsIn("volatile device const float* x = (device const float*)in; *out = *x + *x;")).to.deep.equal([
        0, 0,
      ]);
    });

    it("benchmarks on copies, and gives more work more time", () => {
      const kernel = kernelOf(
        device(),
        "kernel void k(device float* data, uint i [[thread_position_in_grid]]) { data[i] += 1; }",
      );
      const data = device().buffer(4 << 24);
      const [small, large] = [256, 1 << 24].map((threads) => kernel.benchmark({ data }, { threads }));
      expect(small.medianMs).to.be.above(0).and.below(large.minMs);
      expect(large.bandwidth).to.be.closeTo(((4 << 24) / large.medianMs) * 1000, 1);
      expect(large.peakBandwidth).to.be.within(1e8, 1e14);
      expect(data.read(Float32Array, { byteLength: 4 })[0]).to.equal(0);
    });
  }));
