import { inspect } from "node:util";
import { expect } from "chai";
import { ShaderError } from "metalbook";
import { onEveryDevice } from "../support/devices.js";
import { PRELUDE, run, thrownBy } from "../support/shaders.js";

const HEADER = `${PRELUDE}
struct Ray { float scale; float reach() const; };
enum Side { Left, Right };
constant float both [[function_constant(1)]];
extern constant float table[3];
extern float neverUsed();
template <typename T> T twice(T x) { return 2 * x; }
static float same() { return 1; }
inline Ray abs(Ray ray) { return { abs(ray.scale) }; }
float blend(float a, float b = 3);
float total(threadgroup float*, unsigned int);
float at(device const float* p, int i);
`;

/** Each source gives these names a meaning of its own. */
const own = (n) => `
#ifdef N
#error a macro came from another source
#endif
#define N ${n}
constant float scale = N;
struct Params { ${n > 1 ? "float pad;" : ""} float scale; };
static float base() { return scale; }
inline float derived(float) { return base(); }
${n > 1 ? "" : "inline float derived(int) { return base(); }"}
namespace { float hidden() { return N; } }
namespace space { enum Mode { Plain = N }; }
enum class Scoped { scale = N };
float all${n}() { return derived(0) + hidden() + space::Mode::Plain + int(Scoped::scale) + Ray{::scale}.scale; }
`;

const KERNELS = `${HEADER}${own(1)}
float all10();
float seven();
constant float first [[function_constant(0)]];
kernel void k(device float* out, constant Params& p, uint i [[thread_position_in_grid]]) {
  threadgroup float tile[4];
  tile[i] = i + 1;
  float sum = total(tile, i);
  if (i > 0) return;
  float all[] = { sum, blend(1), Ray{4}.reach(), table[1], all1(), all10(), p.scale, twice(same()) + Right + seven(), first + both };
  for (int j = 0; j < 9; j++) out[j] = all[j];
}`;

const HELPERS = `${HEADER}${own(10)}
constant float second [[function_constant(0)]];
inline Params abs(Params p) { return p; }
constant float table[3] = { 5, 6, 7 };
float Ray::reach() const { return twice(scale); }
float blend(float x, float y) { return min(x + 10 * y, INFINITY); }
float total(threadgroup float* tile, uint) {
  threadgroup_barrier(mem_flags::mem_threadgroup);
  return tile[0] + tile[1] + tile[2] + tile[3];
}
float at(const device float* p, const int i) { return p[i]; }
kernel void other(device float* out, constant Params& p, constant int& scale) {
  *out = p.scale + base() + second + at(out, scale);
}`;

// Without the library's namespace, so this is not an overload of its function.
const BARE = "static float min(float, float) { return 7; } float seven() { return min(1, 2); }";

const calling = (above) => `${above}\nkernel void k(device float* out) { *out = f({}); }`;

describe("several sources", () =>
  onEveryDevice((device) => {
    it("share what they declare, and keep their own macros, types and static names", () => {
      const library = device().compile([KERNELS, BARE, HELPERS]);
      expect(library.functionNames).to.deep.equal(["k", "other"]);
      const [k, other] = library.functionNames.map((name) => library.kernel(name, { constants: [100, 200] }));
      const { out } = run(k, { out: new Float32Array(9), p: { scale: 0.5 } }, { threads: 4 });
      expect(out).to.deep.equal([10, 31, 8, 6, 5, 50, 0.5, 10, 300]);
      const args = { out: Float32Array.of(0, 1000), p: { pad: 0, scale: 0.5 }, scale: 1 };
      expect(run(other, args, { threads: 1 }).out[0]).to.equal(1110.5);
      expect([k, other].map((kernel) => kernel.type("Params").size)).to.deep.equal([4, 8]);

      if (device().backend === "metal") return;
      const { location } = thrownBy(() => run(other, { ...args, scale: 2 }, { threads: 1 })).diagnostics[0];
      expect(`${location.file} ${location.source}`).to.match(/^shader\[2] .* at\(/);
    });

    it("get errors that name the source, the line and the column", () => {
      const mistakes = [
        [["", "\n/* é */ float g(float x) { return x + §nope; }", ""], /nope/],
        [["float g() §{ return 1;", "}"], /no matching/],
        [["struct A { int a; §}", "float g();"], /expected ';'/],
        [
          ["float g() { return 1; }", "\nfloat §g() { return 1; }"],
          /defined in two sources.*\n.*\n.*\nshader\[0]:1:7: note/,
        ],
        [["kernel void k(device int* a) {}", "kernel void §k(device int* b) {}"], /defined in two sources/],
        [["constant int n [[function_constant(0)]];", "§constant int n [[function_constant(1)]];"], /alike in both/],
        [[calling("float §f(int);"), "float g(int) { return 1; }"], /never defined/],
        [[calling("float §f(int);"), "static float f(int) { return 1; }"], /remove 'static'/],
        [[calling("float §f(int);"), "float f(uint) { return 1; }"], /other parameters/],
        [["float f(thread int* p) { return 1; }", calling("float §f(device int*);")], /other parameters/],
        [
          [calling("struct P { int a; }; float §f(P);"), "struct P { int b, a; }; float f(P p) { return p.a; }"],
          /depends on 'P', which the two sources define differently/,
        ],
      ];
      for (const [sources, message] of mistakes) {
        const error = thrownBy(() => device().compile(sources.map((source) => source.replace("§", ""))));
        const index = sources.findIndex((source) => source.includes("§"));
        const above = sources[index].split("§")[0].split("\n");
        expect(error).to.be.instanceOf(ShaderError).with.property("message").that.matches(message);
        const place = { file: `shader[${index}]`, line: above.length, column: above.at(-1).length + 1 };
        expect(error.diagnostics[0].location, message).to.include(place);
      }
    });

    it("are told apart by the checker, though their lines have one number", () => {
      const kernel = device()
        .compile([
          "void put(device int* p); kernel void k(device int* a, uint i [[thread_position_in_grid]]) { if (i) put(a); else a[0] = 1; }",
          "void put(device int* p) { p[0] = 2; }",
        ])
        .kernel("k");
      const result = kernel.check([device().buffer(4)], { threads: 2 });
      expect(inspect(result)).to.match(/^race, line 1 of shader\[1]: .* on line 1 of shader\[0] with no barrier/);
      expect(result.findings[0].fix).to.include("between the two lines");
    });

    it("come as an array of strings", () => {
      expect(() => device().compile([])).to.throw(RangeError, "from 1 to 256 sources, not 0");
      expect(() => device().compile(Array(257).fill(""))).to.throw(RangeError, "not 257");
      expect(() => device().compile(["", 3])).to.throw(TypeError, "sources[1] is");
      expect(() => device().compile("", "")).to.throw(TypeError, "compile([first, second])");
    });
  }));
