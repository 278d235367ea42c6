import { inspect } from "node:util";
import { expect } from "chai";
import { metal, puzzles, tensor } from "metalbook";
import { compileCell } from "#kernel/jupyter/metal-cells.js";
import { draw } from "#kernel/display/views/draw.js";
import { expectSafe, HOSTILE, textOf } from "../support/displays.js";

function attempt(body, parameters = "device const float* a, device float* out") {
  const source = `#include <metal_stdlib>
    using namespace metal;
    kernel void attempt(${parameters}, uint i [[thread_position_in_grid]]) {\n${body}\n}`;
  return metal.compile(source).kernel("attempt");
}

const failures = (grade) => grade.verdicts.filter(({ ok }) => !ok).map(({ name }) => name);

describe("puzzles", () => {
  const shared = (barrier) =>
    attempt(`threadgroup float t[8]; t[i] = a[i];\n${barrier}\nout[i] = t[(i + 1) % 8] - t[i];`);

  it("pass a right answer, and fail it without its barrier", () => {
    const solved = puzzles.differences.grade(shared("threadgroup_barrier(mem_flags::mem_threadgroup);"));
    expect([solved.ok, failures(solved)]).to.deep.equal([true, []]);
    const racing = puzzles.differences.grade(shared(""));
    expect([racing.ok, failures(racing)]).to.deep.equal([false, ["checker"]]);
    expect(textOf(draw(racing)))
      .to.include("not solved yet")
      .and.include("Race");
  });

  it("fail a barrier with the wrong flag, and name the right one", () => {
    for (const flag of ["mem_none", "mem_device"]) {
      const grade = puzzles.differences.grade(shared(`threadgroup_barrier(mem_flags::${flag});`));
      expect(failures(grade)).to.deep.equal(["checker"]);
      expect(inspect(grade)).to.include("on line 5 the flag mem_flags::mem_threadgroup");
    }
  });

  describe("in %%metal cells", () => {
    let count = 0;
    const cell = (name, body = "out[i] = 2 * a[i];", parameters = "device const float* a, device float* out") =>
      compileCell(`kernel void ${name}(${parameters}, uint i [[thread_position_in_grid]]) { ${body} }`, {
        name: `In [${++count}]`,
        firstLine: 1,
      })[name];

    for (const [what, ...edit] of [
      ["an unknown name", "twice", "out[i] = b[i];"],
      ["an open bracket", "twice", "out[i = 1;"],
      ["a parameter with no address space", "twice", "", "float* other"],
      ["a misspelt name too", "twcie", "out[i = 1;", "device float* other"],
      ["a new name too", "doubled", "out[i = 1;"],
    ]) {
      it(`do not grade the old kernel after an edit with ${what}`, () => {
        const old = cell("twice");
        expect(() => cell(...edit)).to.throw("error");
        expect(() => puzzles.twice.grade(old)).to.throw(
          `the last attempt, In [${count}], did not compile, so "twice" is still the kernel of In [${count - 1}]`,
        );
        expect(puzzles.twice.grade(cell("twice")).ok).to.equal(true);
      });
    }

    it("point out a name that an edit changed, and mind no other kernel's failure", () => {
      const old = cell("twice");
      expect(() => cell("other", "x[i = 1;", "device float* x")).to.throw("error");
      expect(inspect(puzzles.twice.grade(old))).to.include("✓ answers: Right on 5 random inputs.\n");
      cell("twice2");
      expect(inspect(puzzles.twice.grade(old))).to.include(`This is "twice", not the newer "twice2" of In [${count}]`);
      cell("twise");
      expect(() => puzzles.twice.grade(old)).to.throw(`In [${count}], spells it "twise"`);
      const again = cell("twice");
      compileCell("void twice(device float* out) {}", { name: "In [0]", firstLine: 1 });
      expect(() => puzzles.twice.grade(again)).to.throw("In [0], declares no kernel");
    });
  });

  it("fail a constant, and show it beside the right answer", () => {
    const grade = puzzles.twice.grade(attempt("out[i] = 100;", "device float* out"));
    expect(failures(grade)).to.deep.equal(["answers"]);
    expect(inspect(grade)).to.match(/out\[0\] should be -?[\d.]+, but is 100\. 8 of 8 wrong/);
    expect(textOf(draw(grade))).to.match(/wanted( -?[\d.]+){8} yours( 100){8}/);
  });

  it("fail an answer that leaves an element unwritten, even where 0 is right", () => {
    const grade = puzzles.guarded.grade(attempt("if (i < 11) { float x = a[i]; if (x > 0) out[i] = x; }"));
    expect(inspect(grade)).to.include("should be 0, but was never written");
  });

  it("fail a right answer that reads too much, or does not coalesce", () => {
    const greedy = puzzles.differences.grade(attempt("out[i] = a[(i + 1) % 8] - a[i];"));
    expect(failures(greedy)).to.deep.equal(["budget"]);
    expect(inspect(greedy)).to.include("device reads 2 (limit 1)");
    const runs = attempt("for (uint k = 4 * i; k < 4 * i + 4; k++) { float x = a[k]; out[k] = x * x; }");
    expect(failures(puzzles.strided.grade(runs))).to.deep.equal(["coalescing"]);
  });

  describe("over budget", () => {
    const WAIT = "threadgroup_barrier(mem_flags::mem_threadgroup);";
    const advice = (puzzle, ...source) =>
      puzzle
        .grade(attempt(...source))
        .verdicts.filter(({ ok, name }) => !ok && /budget|coalescing/.test(name))
        .map(({ detail }) => detail)
        .join("\n");

    for (const [mistake, name, body, expected, parameters] of [
      [
        "reads an element twice",
        "differences",
        `threadgroup float t[8]; t[i] = a[i]; ${WAIT}\nout[i] = t[(i + 1) % 8] - a[i];`,
        /reads `a\[0\]` twice, on lines 4 and 5.*a variable/,
      ],
      [
        "builds its output in place",
        "twice",
        "out[i] = 0; for (int k = 0; k < 4; k++) out[i] += a[i] / 2;",
        /`out\[0\]`, which it also writes.*store it once\.$/,
      ],
      [
        "reads its neighbour's element",
        "differences",
        "out[i] = a[(i + 1) % 8] - a[i];",
        /2 threads of one group each read.*`threadgroup` array/,
      ],
      [
        "makes two passes",
        "logSumExp",
        "for (int p = 0; p < 2; p++) for (int k = 0; k < 24; k++) if (a[i * 24 + k] > 999 + p) out[i] = 0;",
        /the same 24 elements.*one pass/,
      ],
      [
        "reads every key, and its query again for each",
        "causal",
        "float x = 0; for (uint j = 0; j < 64; j++) x += q[i * 4 + j % 2] * k[j]; out[i * 4] = x;",
        /8 threads of one group each read `k\[0\]`/,
        "device const float* q, device const float* k, device float* out",
      ],
      [
        "leaves all to one thread",
        "total",
        "if (i > 0) return; float x = 0; for (int k = 0; k < 64; k++) x += a[k]; *out = x;",
        /reads 64 elements.*63 of the 64.*Share the work/,
      ],
      [
        "adds up a tile alone",
        "total",
        `threadgroup float t[64]; t[i] = a[i]; ${WAIT} if (i > 0) return; float x = 0; for (int k = 0; k < 64; k++) x += t[k]; *out = x;`,
        /64 elements by itself.*in rounds/,
      ],
      [
        "uses memory that it may not",
        "rowMax",
        "threadgroup float t[32]; t[i % 32] = a[i];",
        /writes `t\[0\]` on line 4.*SIMD function/,
      ],
      [
        "uses an atomic for each element",
        "tally",
        "for (uint k = i; k < 128; k += 32) atomic_fetch_add_explicit(counts + a[k], 1, memory_order_relaxed);",
        /4 atomics.*threadgroup memory/,
        "device const uint* a, device atomic_uint* counts",
      ],
      [
        "gives each thread a run",
        "strided",
        "for (uint k = 4 * i; k < 4 * i + 4; k++) { float x = a[k]; out[k] = x * x; }",
        /threads 0 and 1 touch `a\[0\]` and `a\[4\]`/,
      ],
    ]) {
      it(`advise a kernel that ${mistake}`, () => {
        const text = advice(puzzles[name], body, parameters);
        expect(text).to.match(expected);
        expect(text.split("variable").length - 1).to.equal(Number(/variable|store it/.test(expected.source)));
      });
    }
  });

  it("show a wrong matrix as one, with its inputs, and what the thread had read", () => {
    const seen = [];
    const { definition } = puzzles.outer;
    const outer = puzzles.define({ ...definition, solve: (given) => (seen.push(given), definition.solve(given)) });
    const kernel = metal
      .compile(
        `kernel void k(device const float* a, device const float* b, device float* out, uint2 at [[thread_position_in_grid]]) {
      if (at.x < 5 && at.y < 3) out[at.y * 5 + at.x] = a[at.y] * b[at.x] + (at.y == 1 && at.x == 2); }`,
      )
      .kernel("k");
    const grade = outer.grade(kernel);
    expect(inspect(grade)).to.match(
      /out\[7\], in row 1 and column 2, should be .* 1 of 15 wrong\. Thread \(2, 1\) wrote it on line 2, after reading (a\[1\] and b\[2\]|b\[2\] and a\[1\])\./,
    );
    const text = textOf(draw(grade));
    for (const name of ["a", "b"])
      expect(text).to.include(`${name} ${seen[0][name].map((x) => +x.toFixed(2)).join(" ")}`);
    for (const name of ["wanted", "yours"])
      expect(text).to.match(new RegExp(`${name} \\[3, 5\\] 0 1 2 3 4( [012]( \\S+){5}){3}`));
  });

  it("tell an element that was never written from one that was added to, or overflowed", () => {
    const add = "float x = simd_sum(a[i]); if (i % 32 == 0) atomic_fetch_add_explicit(out, x, memory_order_relaxed);";
    expect(inspect(puzzles.total.grade(attempt(add, "device const float* a, device atomic_float* out")))).to.include(
      "is NaN. 1 of 1 wrong. It starts as NaN, and line 4 builds on that",
    );
    expect(inspect(puzzles.softmax.grade(attempt("float x = exp(a[i]); out[i] = x / simd_sum(x);")))).to.match(
      /but is NaN.*after reading a\[0\]\. Look for an overflow/,
    );
  });

  it("give memory to threadgroup parameters, whatever their names", () => {
    const kernel = attempt(
      "t[i] = u[i] = a[i]; threadgroup_barrier(mem_flags::mem_threadgroup); out[i] = t[(i + 1) % 8] - u[i];",
      "device const float* a, device float* out, threadgroup float* t, threadgroup float* u",
    );
    expect(failures(puzzles.differences.grade(kernel))).to.deep.equal([]);
  });

  describe("of a teacher's own", () => {
    const negate = attempt("out[i] = -a[i];");
    const definition = {
      title: HOSTILE,
      task: `Negate \`${HOSTILE}\``,
      hint: HOSTILE,
      inputs: { a: [4] },
      outputs: { out: [4] },
      grid: { threads: 4 },
      solve: ({ a }) => ({ out: a.map((x) => -x) }),
    };

    it("get new inputs for each trial, and keep their text as text", () => {
      const seen = new Set();
      const puzzle = puzzles.define({
        ...definition,
        solve: (inputs) => (seen.add(`${inputs.a}`), definition.solve(inputs)),
      });
      const grade = puzzle.grade(negate);
      expect([grade.ok, seen.size]).to.deep.equal([true, 5]);
      for (const value of [puzzle, grade]) expectSafe(draw(value));
    });

    it("get inputs that follow the seed, and use up none of the tensors' random numbers", () => {
      function inputsFor(seed) {
        const seen = [];
        const inputs = { a: [4], b: { shape: [2000], fill: (random) => random() } };
        tensor.seed(seed);
        puzzles
          .define({ ...definition, inputs, solve: (given) => (seen.push(given), definition.solve(given)) })
          .grade(negate);
        return seen;
      }
      const first = inputsFor(1);
      expect(tensor.rand([3]).toArray()).to.deep.equal(tensor.rand([3], { seed: 1 }).toArray());
      expect(inputsFor(1)).to.deep.equal(first);
      expect(inputsFor(2)[0].a).to.not.deep.equal(first[0].a);
      const tenths = Array(10).fill(0);
      for (const x of first.flatMap(({ b }) => b)) tenths[Math.floor(10 * x)]++;
      expect(tenths).to.have.length(10);
      for (const count of tenths) expect(count).to.be.closeTo(1000, 120);
    });

    it("give solve the constants, and show a budget as it was written", () => {
      const solve = ({ a, by }) => ({ out: a.map((x) => by * x) });
      const puzzle = puzzles.define({ ...definition, constants: { by: -1 }, budget: { coalescing: 0.55 }, solve });
      expect(failures(puzzle.grade(negate))).to.deep.equal(["coalescing"]);
      expect(textOf(draw(puzzle))).to.include("coalescing ≥ 55%");
    });

    it("judge small answers by their own size, unless they are given a tolerance", () => {
      const small = { ...definition, solve: ({ a }) => ({ out: a.map((x, i) => x * (i < 2 ? 1e-7 : 1)) }) };
      const zeros = attempt("out[i] = i < 2 ? 0 : a[i];");
      expect(failures(puzzles.define(small).grade(zeros))).to.deep.equal(["answers"]);
      expect(puzzles.define(small).grade(attempt("out[i] = a[i] / (i < 2 ? 1e7 : 1);")).ok).to.equal(true);
      expect(puzzles.define({ ...small, tolerance: { absolute: 1e-5 } }).grade(zeros).ok).to.equal(true);
      const cancels = { ...definition, solve: ({ a }) => ({ out: a.map((x) => x + 0.1 - x - 0.1) }) };
      expect(puzzles.define(cancels).grade(attempt("out[i] = a[i] + 0.1 - a[i] - 0.1;")).ok).to.equal(true);
    });

    it("say when a counter is taken for zero, but has no fill", () => {
      const counting = (body, fill) =>
        puzzles
          .define({
            ...definition,
            outputs: { out: [4], count: { shape: [1], dtype: "uint32", fill } },
            solve: () => ({ out: [1, 1, 1, 1], count: [4] }),
          })
          .grade(body);
      const parameters = "device float* out, device atomic_uint* count";
      const next = "atomic_fetch_add_explicit(count, 1, memory_order_relaxed)";
      const [placed, tallied] = [`out[${next}] = 1;`, `out[i] = 1; ${next};`].map((body) => attempt(body, parameters));
      tensor.seed(1);
      for (const kernel of [placed, tallied])
        expect(counting(kernel).verdicts[0].detail).to.match(/`count` starts as random numbers.*line 4/);
      expect(counting(placed, 0).ok).to.equal(true);
      expect(counting(tallied, 1).verdicts[0].detail).to.include("should be 4").and.not.include("random numbers");
    });

    it("say what is wrong with the definition, or with the attempt", () => {
      const changed = (changes) => () => puzzles.define({ ...definition, ...changes }).grade(negate);
      expect(changed({ solve: undefined })).to.throw("solve must be a function");
      expect(changed({ budget: { read: 1 } })).to.throw('no option "read"');
      expect(() => puzzles.define({ ...definition, grid: { thread: 8 } })).to.throw('Did you mean "threads"?');
      expect(changed({ grid: { threads: 0 } })).to.throw("the grid has no threads");
      expect(changed({ hint: 5 })).to.throw("hint must be a string");
      expect(changed({ constants: { n: "4" } })).to.throw("the constant n must be a number");
      expect(changed({ tolerance: { abs: 1 } })).to.throw('no option "abs"');
      expect(changed({ inputs: { a: { shape: [4], fill: "1" } } })).to.throw("fill must give numbers");
      expect(changed({ outputs: { out: { shape: [4], dtype: "uint32", fill: -1 } } })).to.throw("that uint32 holds");
      expect(changed({ solve: ({ a }) => ({ out: a, sum: [1] }) })).to.throw(
        'solve gave too much: there is no output "sum"',
      );
      expect(changed({ inputs: { a: [0] } })).to.throw("a: expected a shape");
      expect(changed({ inputs: { out: [4] } })).to.throw('two arguments are called "out"');
      expect(changed({ inputs: { b: [4] } })).to.throw('the puzzle has no argument "a"');
      expect(changed({ inputs: { a: { shape: [4], dtype: "int32" } } })).to.throw('"a" are of type int. Declare it so');
      for (const [solve, message] of [
        [() => ({ out: [1] }), "solve must give 4 finite numbers for out, one for each element, but gave 1."],
        [({ a }) => ({ out: a.map((_, i) => a[i + 1]) }), "but out[3] is undefined"],
        [({ a }) => a, "as in (inputs) => ({ out: [...] })"],
        [() => {}, "but gave undefined"],
        [() => ({ out: 3 }), "in an array, but gave 3"],
        [({ a }) => ({ out: [a] }), "nested arrays"],
        [({ a }) => ({ out: tensor(a) }), "Call its data()"],
        [async ({ a }) => ({ out: a }), "cannot be async"],
      ])
        expect(changed({ solve })).to.throw(message);
      expect(() => puzzles.twice.grade("out[i] = 1")).to.throw("grade takes a kernel");
    });
  });
});
