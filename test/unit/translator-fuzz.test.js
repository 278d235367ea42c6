// Whatever the source, reading and translating it ends, in code or in a ShaderError. METALBOOK_RUNS tries more.
import { readFileSync } from "node:fs";
import fc from "fast-check";
import { ShaderError } from "metalbook";
import { likelyForm } from "#kernel/device/arguments.js";
import { layOutArguments } from "#kernel/msl/argument-layout.js";
import { Shader } from "#kernel/msl/shader.js";
import { Translation } from "#kernel/msl/translate/translation.js";
import { randomKernel } from "../support/random-kernels.js";

const numRuns = Number(process.env.METALBOOK_RUNS ?? 600);

const LIBRARY = `#define MAKE(T, ...) template [[host_name("k_" #T)]] [[kernel]] decltype(k<T, ##__VA_ARGS__>) k<T>;
#if defined(__METAL__) && 1 << 2 > 3
namespace inner { typedef struct { union { struct { half a, b; }; half2 both; }; float4x4 m; int list[2][3]; } P; }
#endif
constant bool on [[function_constant(0)]];
struct Op { Op() thread = default; template <typename T> T operator()(T x) { return x; } template <> int operator()(int) { return 0; } };
float at(device const float* p) { return *p; } float at(threadgroup const float* p) { return p[1]; }
template <typename T, int N = 2> [[kernel]] void k(device T* out [[buffer(N)]], constant inner::P& p, texture2d<half> t,
    sampler s, threadgroup float* row [[threadgroup(0)]], uint2 i [[thread_position_in_grid]]) {
  float sums[N] = { [0 ... N - 1] = 0 }; uint3 v = {1, 2};
  do { switch (i.y) { case 1: out[i.x] <<= (uint)p.both.x; break; default: ++*out; } } while (on ? 0.5h : at(row));
}
MAKE(float)`;
const bench = readFileSync(new URL("../../bench/shaders/kernels.metal", import.meta.url), "utf8");
const SEEDS = [LIBRARY, LIBRARY, randomKernel(1)(), randomKernel(8)(), ...bench.split(/(?=kernel void)/).slice(3)];

const wordsOf = (source) => source.match(/\w+|\n|\[\[|\]\]|[-+<>=&|#.]{1,3}|\S/g);
const VOCABULARY = [
  ...new Set(SEEDS.flatMap(wordsOf)),
  '"',
  "'",
  "\\",
  "/*",
  "\0",
  "é",
  "operator",
  "else",
  "using",
  "enum",
  "()",
  "{}",
  "<>",
];

function translate(text) {
  try {
    const shader = new Shader({ name: "shader", text, firstLine: 1, folder: "." });
    const kernels = shader.kernelNames.map((name) => shader.signature(name));
    const translation = new Translation(shader);
    translation.whole();
    for (const kernel of kernels) {
      const layout = layOutArguments(kernel, kernel.arguments.map(likelyForm));
      translation.kernel({ kernel, layout, constants: new Map(), guarded: true });
      translation.kernelInPhases({ kernel, layout, constants: new Map(), guarded: true }, true);
    }
  } catch (error) {
    if (!(error instanceof ShaderError)) throw error;
  }
}

describe("the translator", () => {
  it("survives shaders with words added, changed and removed", () => {
    const edit = fc.tuple(
      fc.noBias(fc.nat(5000)),
      fc.nat(3),
      fc.array(fc.noBias(fc.constantFrom(...VOCABULARY)), { maxLength: 2 }),
    );
    const property = fc.property(
      fc.constantFrom(...SEEDS),
      fc.array(edit, { minLength: 1, maxLength: 3 }),
      (seed, edits) => {
        const words = wordsOf(seed);
        for (const [at, removed, added] of edits) words.splice(at % words.length, removed, ...added);
        translate(words.join(" ").replace(/(define \w+) \(/g, "$1("));
      },
    );
    fc.assert(property, { seed: 4, numRuns });
  });

  it("survives words in any order", () => {
    const soup = fc.array(fc.noBias(fc.constantFrom(...VOCABULARY)), { maxLength: 12 }).map((words) => words.join(" "));
    const places = [
      (text) => text,
      (text) => `kernel void k(${text}) {}`,
      (text) => `kernel void k(uint i [[thread_position_in_grid]]) { simd_sum(i); ${text} }`,
    ];
    fc.assert(
      fc.property(soup, (text) => places.forEach((place) => translate(place(text)))),
      { seed: 5, numRuns },
    );
  });

  it("is quick on deep and long input", () => {
    for (const part of [
      "(",
      "{",
      "if (i) ",
      "i ? 0.5h : ",
      "(uint)",
      "-",
      "a<",
      "i + ",
      "out[i] = 1; ",
      "uint(",
      "simd_sum(i); ",
    ]) {
      translate(`kernel void k(device uint* out, uint i [[thread_position_in_grid]]) { ${part.repeat(3000)} 1; }`);
    }
  });
});
