import { expect } from "chai";
import fc from "fast-check";
import { compareCells } from "#kernel/notebook/compare-cells.js";
import { compareText } from "#kernel/notebook/compare-text.js";
import { Comparison } from "#kernel/notebook/comparison.js";
import { hashOf } from "#kernel/notebook/fingerprint/format.js";
import { difference, fingerprint } from "../support/fingerprints.js";
import { codeCell } from "../support/runs.js";

describe("comparing values", () => {
  const wave = (length, size = 1) => Float32Array.from({ length }, (_, i) => size * Math.sin(i));

  it("finds any one element that is past the tolerance, at any length and size", () => {
    const cases = fc.record({
      length: fc.integer({ min: 2, max: 40_000 }),
      at: fc.nat(),
      power: fc.integer({ min: -25, max: 25 }),
    });
    const isFound = ({ length, at, power }) => {
      const was = wave(length, 10 ** power);
      const x = was[at % length];
      return /differs/.test(
        difference(was, was.with(at % length, x + 1.1e-4 * (Math.abs(x) + Math.min(10 ** power, 1)))),
      );
    };
    fc.assert(fc.property(cases, isFound), { seed: 1, numRuns: 60 });
  });

  for (const length of [100, 100_000]) {
    it(`tells rounding from change among ${length} floats`, () => {
      const was = wave(length, 0.5);
      const rounded = was.map((x, i) => x * (1 + (i % 3) * 1e-7));
      expect([difference(was, was.slice()), difference(was, rounded)]).to.deep.equal(["same", "close"]);
      expect(difference(was, rounded, 0)).to.include("differs");
      const changes = {
        swapped: was.with(50, was[51]).with(51, was[50]),
        doubled: was.map((x) => 2 * x),
        negated: was.with(7, -was[7]),
        cancelling: was.with(3, was[3] + 0.25).with(4, was[4] - 0.25),
        nan: was.with(9, NaN),
      };
      for (const [name, now] of Object.entries(changes)) expect(difference(was, now), name).to.include("differs");
      const masked = was.with(0, -1e30).with(1, -Infinity).with(2, NaN);
      expect(difference(masked, masked.with(3, 0.08))).to.include("differs");
      expect(difference(masked, masked.with(1, Infinity))).to.include("differs");
      expect(difference(masked, masked.with(3, rounded[3] + 1e-7))).to.equal("close");
    });

    it(`holds ${length} integers to every bit`, () => {
      const ids = Array.from({ length }, (_, i) => 1e9 + i);
      for (const make of [
        (list) => list,
        (list) => Int32Array.from(list),
        (list) => BigInt64Array.from(list, BigInt),
      ]) {
        expect(difference(make(ids), make(ids.with(70, 1e9 + 71)))).to.match(/differs|other elements/);
      }
    });
  }

  it("names the place", () => {
    expect(difference({ runs: [{ loss: [1, 0.5] }] }, { runs: [{ loss: [1, 0.25] }] })).to.include(
      "the result's runs[0].loss (array [2]) differs in 1 of 2 elements: [1] was 0.5 and is now 0.25",
    );
    expect(difference([1, 2], [1, 2, 3])).to.match(/array \[2\][^]*array \[3\]/);
  });

  it("sees what an output does not show, but does not save it", () => {
    const rows = (last) =>
      Array.from({ length: 3000 }, (_, i) => ({ loss: 1 / (i + 2), name: "a", ...(i === 2000 && last) }));
    expect(difference(rows(), rows({ name: "b" }))).to.include("the rest");
    expect(difference(rows(), rows({ loss: 0.3 }))).to.include("the other numbers");
    const deep = (token) => ({ a: { b: { c: { d: { e: { token } } } } } });
    expect(difference(deep("secret"), deep("other"))).to.include("differs");
    expect(JSON.stringify(fingerprint(deep("secret")))).to.not.include("secret");
    expect(difference(new Map([[1, new Set([2])]]), new Map([[1, new Set([3])]]))).to.include("differs");
  });

  it("ignores what is named as a timing, and nothing else", () => {
    for (const key of ["ms", "medianMs", "elapsed", "tokens a second", "time (s)", "GFLOP/s", "total_seconds"]) {
      expect(difference({ [key]: 1.5 }, { [key]: 2.5 }), key).to.equal("same");
    }
    for (const key of ["items", "rms", "sums", "params", "m/s", "s", "time"]) {
      expect(difference({ [key]: 1.5 }, { [key]: 2.5 }), key).to.include("differs");
    }
  });

  it("compares those too where no clock was read, however many there are", () => {
    const rows = (at, delayMs) =>
      Array.from({ length: 3000 }, (_, i) => ({ delayMs: i === at ? delayMs : i + 0.5, tapsMs: [i, 1] }));
    for (const at of [0, 70, 2000]) {
      expect(difference(rows(), rows(at, 0.25)), at).to.equal("same");
      expect(difference(rows(), rows(at, 0.25), 1e-4, false), at).to.include("differs");
      expect(difference(rows(), rows(at, (at + 0.5) * (1 + 1e-7)), 1e-4, false), at).to.equal("close");
    }
  });

  it("calls no getter, ends on cycles, and says when it gave up", () => {
    const value = { proxy: Proxy.revocable({}, {}).proxy, bytes: new ArrayBuffer(8) };
    structuredClone(value.bytes, { transfer: [value.bytes] });
    Object.defineProperty(value, "trap", { enumerable: true, get: () => expect.fail("called") });
    value.self = value;
    expect(fingerprint(value).isPartial).to.equal(undefined);
    expect(fingerprint(Array.from({ length: 300 }).reduce((inner) => [inner], "end")).isPartial).to.equal(true);
  });
});

describe("comparing text", () => {
  const agrees = (was, now) => compareText(was, now, new Comparison(1e-4)) === undefined;
  const alike = [
    ["loss 0.123456789", "loss 0.123456801"],
    ["[  1, 2.5]", "[0.99999, 2.5]"],
    ["Wall time: 980 µs, kernel CPU time: 1.2 s", "Wall time: 1.01 ms, kernel CPU time: 12 ms"],
    [
      "1 ms ± 3 µs per loop (mean ± std. dev. of 7 runs, 1,000 loops each)",
      "2 s ± 4 ms per loop (mean ± std. dev. of 3 runs, 1 loop each)",
    ],
    ["train: 59.321s", "train: 1:02.345 (m:ss.mmm)"],
    ["40 tokens, 113 a second, 2.1 GB/s", "40 tokens, 9.5 a second, 800 MB/s"],
    ["{ medianMs: 1.5 }", "{ medianMs: 22 }"],
    ["Tensor float32 [] on cpu: 1", "Tensor float32 [] on cuda: 1"],
  ];
  const unlike = [
    ["count 1000000", "count 1000001"],
    ["1e-9", "2e-9"],
    ["0.51", "0.52"],
    ["3 steps in 1 s", "4 steps in 1 s"],
    ["5 m/s", "6 m/s"],
    ["5 sheep", "6 sheep"],
    ["rms: 1.5", "rms: 2.5"],
    ["v1.10000.1", "v1.10001.1"],
    ["a b", "ab"],
    ["one\n", "one\ntwo\n"],
  ];
  for (const pair of alike) it(`passes ${JSON.stringify(pair)}`, () => void expect(agrees(...pair)).to.equal(true));
  for (const pair of unlike) it(`fails ${JSON.stringify(pair)}`, () => void expect(agrees(...pair)).to.equal(false));
});

describe("comparing cells", () => {
  const stream = (name, text) => ({ output_type: "stream", name, text });
  const shown = (data, metadata = {}) => ({ output_type: "display_data", data, metadata });
  const compare = (was, now, comparison = new Comparison(1e-4)) =>
    compareCells({ ...codeCell(""), outputs: was }, { ...codeCell(""), outputs: now }, comparison);

  it("overlooks how streams were cut, rewritten lines, type warnings and downloads", () => {
    const warning = "Type warning: No. (TS1)\n  More.\n     2 | const p\n       |       \x1b[31m^\x1b[0m\n";
    const download = shown({ "text/plain": "1 MB" }, { metalbook: { incidental: true } });
    const was = [stream("stdout", ["a\n", "10%\r"]), stream("stderr", warning), download, stream("stdout", "99%\n")];
    expect(compare(was, [stream("stdout", "a\n99%\n")])).to.equal(undefined);
  });

  it("compares stderr, errors, and bundles that are not ours", () => {
    expect(compare([stream("stderr", "a")], [stream("stderr", "b")])).to.include("stderr");
    expect(compare([{ output_type: "error", ename: "Error", evalue: "x" }], [])).to.include("no error");
    expect(compare([shown({ "image/png": "AAAA\n" })], [shown({ "image/png": "AAAA" })])).to.equal(undefined);
    expect(compare([shown({ "image/png": "AAAA" })], [shown({ "image/png": "AAAB" })])).to.include("image/png");
    expect(
      compare([shown({ "application/json": { a: 1, b: 2 } })], [shown({ "application/json": { b: 2, a: 1 } })]),
    ).to.equal(undefined);
    expect(compare([], [shown({ "text/plain": "1" })])).to.include("now has 1");
  });

  it("ignores the bytes and the size of a picture that Metalbook painted, but not its text", () => {
    const painted = (png, width, text) => [
      shown({ "image/png": png, "text/plain": text }, { "image/png": { width }, metalbook: { painted: true } }),
    ];
    expect(compare(painted("AAAA", 640, "Chart"), painted("AAAB", 641, "Chart"))).to.equal(undefined);
    expect(compare(painted("AAAA", 640, "Chart"), painted("AAAA", 640, "Map"))).to.include("stored: Chart");
  });

  it("goes by the fingerprint and not the picture, unless the text has been edited", () => {
    const metalbook = { fingerprint: JSON.stringify(fingerprint([1])), textHash: hashOf("[ 1 ]") };
    const drawn = (text, html) => [shown({ "text/plain": text, "text/html": html }, { metalbook })];
    expect(compare(drawn("[ 1 ]", "old"), drawn("[1]", "new"))).to.equal(undefined);
    expect(compare(drawn("[ 2 ]", "old"), drawn("[ 1 ]", "old"))).to.include("stored: [ 2 ]");
  });

  it("says when the notebook holds only some of a value", () => {
    const isPartial = (text) => {
      const comparison = new Comparison(1e-4);
      compare([stream("stdout", text)], [stream("stdout", text)], comparison);
      return comparison.isPartial;
    };
    const [long, short] = ["[1000] on cpu\n[0, 1, 2, …, 997, 998, 999]\n", "[2] on cpu\n[0, 1]\n"];
    const abridged = [`Tensor float32 ${long}`, "{ x: Tensor int8 [2, 2] on cuda }", "[ 1, ... 5 more items ]"];
    for (const text of abridged) expect(isPartial(text), text).to.equal(true);
    for (const text of [`Tensor float32 ${short}`, "Tensor float32 [1] on cpu: [3]"])
      expect(isPartial(text), text).to.equal(false);
  });
});
