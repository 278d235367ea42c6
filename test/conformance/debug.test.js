import { inspect } from "node:util";
import { expect } from "chai";
import { puzzles, tensor } from "metalbook";
import { draw } from "#kernel/display/views/draw.js";
import { onEveryDevice } from "../support/devices.js";
import { kernelOf, range, run, sum, thrownBy } from "../support/shaders.js";

/** The steps of the line that a comment marks. */
const stepsAt = (source, { steps }, mark) =>
  steps.filter(({ line }) => line === 3 + source.split("\n").findIndex((text) => text.endsWith(`// ${mark}`)));

const REDUCE = `
  kernel void reduce(device const float* a, device float* out, constant uint& n, threadgroup float* spare,
                     uint i [[thread_position_in_grid]], uint t [[thread_index_in_threadgroup]],
                     uint size [[threads_per_threadgroup]], uint group [[threadgroup_position_in_grid]]) {
    threadgroup float tile[256];
    tile[t] = i < n ? a[i] : 0;
    if (t == 1) spare[1] = 7;
    threadgroup_barrier(mem_flags::mem_threadgroup); // loaded
    for (uint s = size / 2; s > 0; s /= 2) {
      if (t < s) // test
        tile[t] += tile[t + s]; // add
      threadgroup_barrier(mem_flags::mem_threadgroup); // added
    }
    if (t == 0) out[group] = tile[0]; // write
  }`;

const KINDS = `
  struct Body { float3 at; half mass; int marks[2]; };
  struct Counter {
    int count;
    void add(int more) {
      count += more; // method
    }
  };
  constexpr int twice(int n) { return 2 * n; }
  template <int N, typename T> T power(T x) {
    if constexpr (N == 0) return T(1);
    else return x * power<N - 1>(x); // power
  }
  void push(thread Body& body, float by) {
    if (by > 1) return;
    body.at.x += by; // pushed
  }
  kernel void kinds(device float* out, device atomic_uint* total, uint i [[thread_position_in_grid]]) {
    if (i == 3) return; // guard
    Body body = {float3(i, 1, 2), 1.5h, {-1, int(i)}};
    float later;
    bool odd = i % 2;
    ulong big = (1ul << 60) + i;
    float2x2 m(1, 2, 3, i);
    device float* mine = out + i;
    int list[twice(1)] = {4, 5}; // declared
    push(body, i); // push
    later = power<2>(float(i + 1)); // powered
    Counter counter = {10};
    for (int each : list) counter.add(each);
    auto shifted = [&, one = 1](int by) {
      return i + by; // lambda
    };
    switch (i) {
      case 0: later = shifted(5); break;
      default: later = -1; // default
    }
    for (uint k = 0; ; k++) { // header
      if (k == 0) continue;
      if (k > i) break;
      later += 100; // round
    }
    { int i = 9; } // shadow
    float lanes = simd_sum(float(i)); // lanes
    atomic_fetch_add_explicit(total, 2, memory_order_relaxed); // atomic
    *mine = later + lanes + counter.count; // end
  }`;

const TROUBLE = `
  float root(float x) {
    return sqrt(x); // root
  }
  kernel void trouble(device float* out, constant int& mode, uint2 at [[thread_position_in_grid]]) {
    uint i = at.x;
    float total = 0;
    if (mode == 0) total = root(4.5f - i);
    if (mode == 1) out[i + 6] = 1; // stray
    for (uint k = 3; mode == 2 && k >= 0; k--) total += i; // endless
    if (mode == 3) { float unset; total = unset * 2; } // unset
    out[0] = total; // last
  }`;

onEveryDevice((device) => {
  describe("kernel.debug", () => {
    let reduce, kinds, trouble;
    before(() => ([reduce, kinds, trouble] = [REDUCE, KINDS, TROUBLE].map((source) => kernelOf(device(), source))));
    const reduceArguments = (n) => ({
      a: tensor.arange(n).astype("float32"),
      out: tensor.zeros([4]),
      n,
      spare: { bytes: 16 },
    });
    const debugTrouble = (mode, grid = { threads: 8 }, options = {}) =>
      trouble.debug({ out: tensor.zeros([8]), mode }, grid, options);

    it("follows a reduction in any threadgroup, with its memory at each barrier, and changes no data", () => {
      const args = reduceArguments(15);
      const debugged = reduce.debug(args, { threads: 16, threadgroup: 8 }, { threadgroup: 1 });
      const at = (mark) => stepsAt(REDUCE, debugged, mark);
      expect(debugged).to.deep.include({ threadgroup: 1, threads: range(8, (t) => 8 + t), truncated: false });
      expect(at("add").map(({ threads }) => threads)).to.eql([[8, 9, 10, 11], [8, 9], [8]]);
      expect(at("add").map(({ values }) => values["tile[t]"])).to.eql([[20, 22, 24, 11], [44, 33], [77]]);
      expect(at("add")[1].values).to.deep.include({ s: [2, 2], t: [0, 1], i: [8, 9], n: [15, 15] });
      expect(at("test")[0].outcomes).to.eql(range(8, (t) => t < 4));
      const [{ threadgroupMemory: loaded }] = at("loaded");
      expect(loaded.tile.slice(0, 9)).to.eql([8, 9, 10, 11, 12, 13, 14, 0, undefined]);
      expect(loaded.spare).to.eql([undefined, 7, undefined, undefined]);
      expect(at("added").map(({ threadgroupMemory }) => threadgroupMemory.tile[0])).to.eql([20, 44, 77]);
      expect(at("write").at(-1).values).to.not.have.property("s");
      expect(args.out.toArray()).to.eql([0, 0, 0, 0]);
      expect(inspect(at("add")[2])).to.include("DebugStep(line 13, thread 8) {\n  tile[t]: [77],");
    });

    it("shows every kind of value, in helpers, templates, methods and lambdas", () => {
      const args = { out: new Float32Array(4), total: new Uint32Array(1) };
      const buffers = { out: device().buffer(args.out), total: device().buffer(args.total) };
      const debugged = kinds.debug(buffers, { threads: 4 });
      const at = (mark) => stepsAt(KINDS, debugged, mark);
      const second = (values) => Object.fromEntries(Object.entries(values).map(([name, each]) => [name, each[1]]));
      expect(at("guard").map(({ threads }) => threads)).to.eql([[0, 1, 2, 3], [3]]);
      expect(second(at("declared")[0].values)).to.eql({
        out: "out",
        total: "total",
        i: 1,
        body: { at: [1, 1, 2], mass: 1.5, marks: [-1, 1] },
        later: undefined,
        odd: true,
        big: 2n ** 60n + 1n,
        m: [
          [1, 2],
          [3, 1],
        ],
        mine: "out + 1",
        list: [4, 5],
      });
      expect(at("pushed")[0]).to.deep.include({ function: "push", threads: [0, 1] });
      expect(at("push")[0].values.body.map((body) => body.at[0])).to.eql([0, 2, 2]);
      expect(at("power").map(({ values }) => values.return)).to.eql([
        [1, 2, 3],
        [1, 4, 9],
      ]);
      expect(at("method").map(({ values }) => values.this[0].count)).to.eql([14, 19]);
      expect(at("lambda")[0].values).to.eql({ i: [0], one: [1], by: [5], return: [5] });
      expect(at("default")[0].threads).to.eql([1, 2]);
      expect(at("round").map(({ threads }) => threads)).to.eql([[1, 2], [2]]);
      expect(at("shadow")[0].values.i).to.eql([9, 9, 9]);
      expect(at("lanes").map(({ values }) => values.lanes)).to.eql([[3, 3, 3]]);
      expect(at("atomic")[0].values["*total"].toSorted()).to.eql([2, 4, 6]);
      expect(at("end")[0].values["*mine"]).to.eql([27, 121, 221]);
      expect(run(kinds, args, { threads: 4 }).out).to.eql([27, 121, 221, 0]);
    });

    it("finds the first NaN, also one that comes of a variable with no value", () => {
      const debugged = debugTrouble(0);
      const { step, ...nan } = debugged.firstNaN;
      expect([debugged.steps[step], nan]).to.eql([
        stepsAt(TROUBLE, debugged, "root")[0],
        { line: 5, thread: 5, name: "return" },
      ]);
      expect(draw(debugged)["text/plain"]).to.include(
        "what `root` returns, on line 5, in thread 5. Before that line, `x = -0.5`",
      );
      expect(draw(debugTrouble(3))["text/plain"])
        .to.include("The first NaN is `total`")
        .and.include("that was never set. Before that line");
      expect(inspect(debugged)).to.include("the first NaN is return, on line 5, in thread 5");
      expect(debugTrouble(4).firstNaN).to.equal(undefined);
    });

    it("ends a thread that goes out of bounds, and goes on with the others", () => {
      const debugged = debugTrouble(1);
      const message = 'thread 2 accessed index 8 of "out", which is out of bounds: it has 8 elements';
      expect(debugged.fault).to.include({ line: 11, thread: 2, message });
      expect(stepsAt(TROUBLE, debugged, "last")[0].threads).to.eql([0, 1]);
      expect(draw(debugged)["text/plain"]).to.include(`On line 11, ${message}. 5 more threads faulted too.`);
    });

    it("cuts an endless run, with a note", () => {
      const debugged = debugTrouble(2, { threads: 256 });
      expect([debugged.truncated, debugged.steps.length]).to.eql([true, 8192]);
      const rounds = stepsAt(TROUBLE, debugged, "endless").filter(({ values }) => values.k?.[0] === 2 ** 32 - 1000);
      expect(rounds.at(-1).values.total).to.eql(range(256, (i) => 1004 * i));
      const { "text/plain": text, "text/html": html } = draw(debugged);
      expect(text).to.include("The run was cut short after 8,192 steps, on line 12.");
      expect(html.length).to.be.below(30_000);
      expect(debugTrouble(2, { threads: 2 }, { maxSteps: 20 }).steps).to.have.length(20);
    });

    it("finds a thread's threadgroup, which may be a smaller one at the grid's edge", () => {
      const grid = { threads: [5, 3], threadgroup: [4, 2] };
      const debugged = debugTrouble(4, grid, { thread: [4, 1] });
      expect(debugged).to.deep.include({ threadgroup: 1, threads: [4, 9] });
      expect(draw(debugged)["text/plain"]).to.match(/values of thread \(4, 1\)[^]*\| at\.y = 1\n/);
      expect(debugTrouble(4, grid, { threadgroup: [0, 1] }).steps[0].values.at).to.eql(range(4, (x) => [x, 2]));
    });

    it("refuses a threadgroup or a thread that the grid lacks, and other options", () => {
      const messageOf = (options, threads = 8) =>
        thrownBy(() => debugTrouble(4, { threads, threadgroup: 4 }, options)).message;
      expect(messageOf({ threadgroup: 2 })).to.equal("debug: threadgroup must be an integer from 0 to 1, but is 2.");
      expect(messageOf({ thread: [0, 1] })).to.include("thread[1] must be an integer from 0 to 0");
      expect(messageOf({ thread: 5, threadgroup: 0 })).to.include("thread 5 is in threadgroup 1, not 0");
      expect(messageOf({ group: 0 })).to.include('there is no option "group"');
      expect(messageOf({ maxSteps: 1e9 })).to.include("maxSteps must be an integer from 1 to");
      expect(messageOf({}, 0)).to.equal("debug: the grid has no threads.");
    });

    it("runs a graded kernel on the inputs that it got wrong", () => {
      const source =
        "kernel void k(device const float* a, device float* out, uint i [[thread_position_in_grid]]) { out[i] = -a[i]; }";
      const grade = puzzles.twice.grade(kernelOf(device(), source));
      expect(grade.debug().steps[0].values["out[i]"]).to.eql(grade.mistake.inputs.a.map((x) => -x));
    });

    it("draws numbers for a few threads and strips for many, with the source as text", () => {
      const [few, many] = [8, 256].map((threads) => draw(reduce.debug(reduceArguments(threads), { threads })));
      expect(few["text/html"]).to.include("tile[t] = i &#60; n").and.not.include("<img");
      expect(few["text/plain"]).to.match(/if \(t < s\).*\| true in 4 → 2 → 1 \(3 rounds\)/);
      expect(many["text/html"]).to.include(`alt="out[group] = ${sum(range(256))}"`);
      expect(many["text/plain"]).to.include(`out[group] = ${sum(range(256))} (in thread 0)`);
    });
  });
});
