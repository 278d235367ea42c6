// What Apple's compiler refuses, though C++ would not, and the habits of other languages. Each error gives the fix.
import { expect } from "chai";
import { ShaderError } from "metalbook";
import { onEveryDevice } from "../support/devices.js";
import { PRELUDE, thrownBy } from "../support/shaders.js";

const HELPERS = `constant float table[2] = {1, 2};
constant uint size [[function_constant(0)]];
struct Box { float side; float area() const { return side * side; } float half_side() const constant { return side / 2; } };
void set(thread float& a) { a = 1; }
float first(device const float* a) { return a[0]; }`;
const PARAMETERS = `device float* o, device const float* x, constant float* c, constant Box& box, device uint* u,
  device atomic_uint* counts, device atomic_float* sums, device atomic_ulong* wide,
  texture2d<float, access::read_write> image, uint i [[thread_position_in_grid]]`;
const OPENING = `${PRELUDE}${HELPERS}\nkernel void k(${PARAMETERS}) {\n`;
const RELAXED = "memory_order_relaxed";

// Statements of a kernel. Each list is one compilation, which reports up to ten mistakes.
const STATEMENTS = {
  "address spaces": [
    ["set(o[0]);", /device memory, and a thread reference cannot bind/],
    ["first(table);", /constant memory, and cannot become a device pointer/],
    ["threadgroup float t[1]; o[0] = ((device float*)t)[0];", /threadgroup memory.*even by a cast/],
    ["float own[2]; device float* p = own;", /declare the pointer 'thread'/],
    ["o[0] = box.area();", /constant memory.*write 'constant' after its parameters/],
    ["c[0] += 1;", /constant memory is read-only/],
    ["constant float local = 1;", /cannot be 'constant': write 'const'/],
  ],
  "components and sizes": [
    ["float2 v = 1; set(v.x);", /component has no address, so no reference/],
    ["float2 v = 1; thread float* p = &v.y;", /component has no address/],
    ["float2 v; sincos(1.0f, v[0]);", /'sincos' cannot store there/],
    ["float2 v; v.xx = 1;", /names a component twice/],
    ["threadgroup float t[i];", /size must be a constant, and 'i' is not.*\{ bytes \}/],
    ["const uint n = 2 * size; float a[n];", /'size' is a function constant/],
  ],
  keywords: [
    ["uint half = i / 2;", /'half' is a keyword/],
    ["float kernel[3] = {1, 2, 1}; o[0] = kernel[1];", /'kernel' is a keyword/],
    ["int thread = 0;", /'thread' is a keyword/],
    ["device float* restrict p = o;", /write __restrict/],
    ["shared float tile[4];", /write 'threadgroup'/],
  ],
  habits: [
    ['printf("%f", x[0]);', /os_log_default\.log/],
    ["o[0] = M_PI;", /write M_PI_F/],
    ["o[0] = sqrtf(x[0]);", /write sqrt,/],
    ["__syncthreads();", /write threadgroup_barrier\(mem_flags::mem_threadgroup\)/],
    ["o[threadIdx.x] = 0;", /\[\[thread_position_in_threadgroup\]\]/],
    ["atomicAdd(counts, 1);", /atomic_fetch_add_explicit/],
    ["vec3 v;", /write float3/],
  ],
  "barriers and orders": [
    ["threadgroup_barrier();", /takes one argument.*mem_flags::mem_threadgroup/],
    ["threadgroup_barrier(banana);", /takes one argument.*mem_flags::mem_threadgroup/],
    ["simdgroup_barrier(mem_flags::mem_shared);", /takes one argument/],
    ["threadgroup_barrier(mem_device);", /write mem_flags::mem_device/],
    ["atomic_load_explicit(counts, memory_order_acquire);", /only memory_order_relaxed/],
    [`threadgroup atomic_float s; atomic_fetch_add_explicit(&s, 1, ${RELAXED});`, /only in device memory/],
  ],
  "ambiguous calls": [
    ["o[0] = clamp(x[2], 0, 1);", /ambiguous.*0\.0f/],
    ["o[1] = max(i, 1);", /ambiguous.*1u/],
    ["o[2] = min(half(x[1]), x[2]);", /ambiguous/],
    ["o[3] = max(int(i) - 1, i);", /ambiguous/],
    ["o[4] = sqrt(i);", /ambiguous.*float\(n\)/],
  ],
  "types that the library lacks": [
    [`atomic_fetch_max_explicit(sums, 1.0f, ${RELAXED});`, /loop on atomic_compare_exchange_weak_explicit/],
    [`atomic_fetch_add_explicit(wide, 1ul, ${RELAXED});`, /atomic_ulong has only/],
    [`atomic_fetch_add_explicit(&u[0], 1, ${RELAXED});`, /declare the memory atomic_uint/],
    ["o[0] = simd_sum(long(i));", /no bool, bfloat or 64-bit integer/],
    ["bfloat b = x[0];", /write bfloat\(x\)/],
    ["float3 v = 1; v.xy *= float2x2(2);", /write v\.xy = v\.xy \* m/],
    ["image.read(int2(0));", /uint or ushort coordinates/],
  ],
  "slips that only types reveal": [
    ["x[0] = 1;", /read-only, so declare a buffer 'device'/],
    ["if (float2(1) > 0) o[0] = 1;", /any\(\) or all\(\)/],
    ["o[0] = counts[0];", /atomic_load_explicit/],
    ["o[0] = x[x[0]];", /cast it, as in uint\(x\)/],
    ["counts[0]++;", /atomic_fetch_add_explicit/],
    ["uint votes = simd_ballot(i > 0);", /uint\(simd_vote::vote_t\(/],
    ["swap(o[0], o[1]);", /through a variable/],
  ],
};

const SOURCES = [
  ["kernel void k(uint2 p [[thread_position_in_grid]], uint l [[thread_position_in_threadgroup]]) {}", /both uint2/],
  ["kernel void k(uint2 l [[thread_index_in_threadgroup]]) {}", /is one number/],
  ["kernel void k(uint i [thread_position_in_grid]) {}", /two pairs of brackets/],
  ["kernel void k() [[max_total_threads_per_threadgroup(32)]] {}", /write it before 'kernel'/],
  ["kernel void main() {}", /cannot be called 'main'/],
  ["void k(device float* o, uint i [[thread_position_in_grid]]) {}", /write 'kernel void k'/],
  ["void sum() { threadgroup float s[4]; }", /only a kernel can declare threadgroup variables/],
  ["float twice(constant float a) { return 2 * a; }", /passed by value cannot be 'constant'/],
  ["float blend(float a); kernel void k(device float* o) { o[0] = blend(1); }", /'blend'.*never defined/],
  ["template <class T> T blend(T a); kernel void k(device float* o) { o[0] = blend(1); }", /'blend'.*never defined/],
  ["kernel void k(device float* o) { o[0] = one(); } float one() { return 1; }", /'one' is defined below/],
  ["#include <math.h>", /Metal has no <math\.h>/],
];

// Each is close to something above, and Apple's compiler takes it.
const VALID = `
  o[0] = clamp(x[0], 0.0, 1.0) + pow(x[0], 2) + max(i, 1u) + min(half(x[0]), 1.0h) + max(float2(1), 0).x;
  o[1] = fast::max(x[0], 0) + box.half_side() + Box{2}.area() + first(o) + first(&x[i]) + table[i];
  Box copy = box; o[2] = copy.area(); set(copy.side);
  packed_float2 packed = 1; set(packed[0]);
  float2 v = 1; const thread float& part = v.x; o[3] = part;
  constexpr uint n = 2; const uint m = n * sizeof(i); float a[m]; thread float* p = a; *p = 0;
  float lerp = 1, PI = 3, shared = 2, restrict = 1; o[4] = lerp * PI * shared * restrict;
  const mem_flags both = mem_flags::mem_device | mem_flags::mem_threadgroup; threadgroup_barrier(both);
  atomic_fetch_add_explicit(sums, 1, ${RELAXED}); atomic_max_explicit(wide, 1ul, ${RELAXED});
  atomic_thread_fence(mem_flags::mem_device, memory_order_seq_cst);
  u[0] = uint(simd_vote::vote_t(simd_ballot(i > 0)));
  bfloat b = bfloat(x[0]); b = 1; o[5] = b + image.read(ushort2(0)).x;`;

describe("what Metal refuses", () =>
  onEveryDevice((device) => {
    function diagnosticsOf(source) {
      const error = thrownBy(() => device().compile(source));
      expect(error).to.be.instanceOf(ShaderError);
      expect(error.message).not.to.match(/_mb|_MB|msl::|<stdin>|\.h:|anonymous|unnamed/);
      return error.diagnostics;
    }
    // On a Mac, Apple's compiler has the word.
    const whereWeCompile = (test) =>
      function () {
        return device().backend === "metal" ? this.skip() : test();
      };

    for (const [kind, cases] of Object.entries(STATEMENTS)) {
      it(
        `is named line by line: ${kind}`,
        whereWeCompile(() => {
          const found = diagnosticsOf(`${OPENING}${cases.map(([code]) => `{ ${code} }`).join("\n")}\n}`);
          const firstLine = OPENING.split("\n").length;
          cases.forEach(([code, message], i) => {
            const own = found.find(({ location }) => location.line === firstLine + i);
            expect(own?.message, code).to.match(message);
          });
        }),
      );
    }

    it(
      "is one error in a declaration",
      whereWeCompile(() => {
        for (const [source, message] of SOURCES) {
          const found = diagnosticsOf(PRELUDE + source);
          expect(found, source).to.have.length(1);
          expect(found[0].message).to.match(message);
          expect(found[0].location.line).to.equal(3);
        }
        const [forgotten] = diagnosticsOf(
          "#include <metal_stdlib>\nkernel void k(device float* o) { o[0] = exp(o[0]); }",
        );
        expect(forgotten.message).to.match(/'exp' needs 'using namespace metal;'/);
      }),
    );

    it("leaves alone the valid code beside each rule", () => {
      expect(device().compile(`${OPENING}${VALID}\n}`).functionNames).to.deep.equal(["k"]);
    });
  }));
