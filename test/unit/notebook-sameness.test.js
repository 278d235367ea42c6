import { inspect } from "node:util";
import { expect } from "chai";
import { tensor } from "metalbook";
import { compareCells } from "#kernel/notebook/compare-cells.js";
import { Comparison } from "#kernel/notebook/comparison.js";
import { difference, fingerprint } from "../support/fingerprints.js";
import { codeCell } from "../support/runs.js";

describe("a fingerprint", () => {
  class Pass {
    n = 3;
  }
  class Fail {
    n = 3;
  }
  class Boxed {
    #inner;
    constructor(inner) {
      this.#inner = inner;
    }
    get inner() {
      return this.#inner;
    }
  }
  class Money {
    constructor(cents) {
      this.cents = cents;
    }
    [inspect.custom]() {
      return "Money";
    }
  }
  const long = (x) => tensor(Array.from({ length: 300 }, (_, at) => (at === 150 ? x : 0.5)));
  const rejected = (reason) => {
    const promise = Promise.reject(reason);
    promise.catch(() => {});
    return promise;
  };
  const either = (first, second) => (n) => (n === 1 ? first : second)();
  const key = Symbol("key");

  /** Each makes one value from 1 and another from 2. */
  const makers = {
    "a class": (n) => (n === 1 ? new Pass() : new Fail()),
    "a class, far down a list": (n) =>
      Array.from({ length: 500 }, (_, at) => (at === 200 * n ? new Fail() : new Pass())),
    "an id in a long float64 tensor": (n) =>
      tensor(new Float64Array(2 ** 17).fill(2 ** 40).fill(2 ** 40 + n, 70_000, 70_001), {
        dtype: "float64",
        device: "cpu",
      }),
    "an imaginary part": (n) => tensor.complex(1, long(n)),
    "the last imaginary part of many": (n) => tensor.complex(0.5, tensor.concat([tensor.full([2 ** 17], 0.5), [n]])),
    "no prototype": (n) => Object.assign(n === 1 ? {} : Object.create(null), { a: 1 }),
    "a set for a list": (n) => (n === 1 ? ["a"] : new Set(["a"])),
    "a map for a list": (n) => (n === 1 ? [["a", "b"]] : new Map([["a", "b"]])),
    "the order of keys": (n) => (n === 1 ? { a: 1, b: 1 } : { b: 1, a: 1 }),
    "the order of a set": (n) => new Set([n, 3 - n]),
    "a dot in a key": (n) => (n === 1 ? { "a.b": 1 } : { a: { b: 1 } }),
    "a promise's tensor": (n) => Promise.resolve({ x: long(n) }),
    "a rejection's tensor": (n) => rejected(long(n)),
    "a promise's state": (n) => (n === 1 ? Promise.resolve(1) : rejected(1)),
    "an error's tensor": (n) => Object.assign(new Error("a"), { x: long(n) }),
    "an error's cause": (n) => new Error("a", { cause: new Error("b", { cause: long(n) }) }),
    "an error's errors": (n) => new AggregateError([long(n)]),
    "an error's class": (n) => new (n === 1 ? TypeError : RangeError)("a"),
    "an error's message": (n) => new Error(`count ${n}`),
    "a proxy's target": (n) => new Proxy({ x: long(n) }, {}),
    "an iterator's items": (n) => new Map([["x", long(n)]]).values(),
    "a weak reference": (n) => new WeakRef(long(n)),
    "a private tensor": (n) => new Boxed([long(n)]),
    "a field that inspect hides": (n) => new Money(n),
    "what inspect shows": (n) => ({ [inspect.custom]: () => `shown ${n}` }),
    "a boxed number": (n) => Object.assign(Object(n), { unit: "m" }),
    "a symbol": (n) => [Symbol(n)],
    "a symbol's value": (n) => ({ a: 1, [key]: n }),
    "a setter": (n) =>
      Object.defineProperty({}, "a", { enumerable: true, get: () => 1, set: n === 1 ? () => {} : undefined }),
    "a function's name": (n) => [n === 1 ? Math.sin : Math.cos],
    "a function's kind": either(
      () => [function f() {}],
      () => [async function f() {}],
    ),
    "a function's tensor": (n) => Object.assign(() => {}, { x: long(n) }),
    "a date with a field": (n) => Object.assign(new Date(n), { a: 1 }),
    "a pattern with a field": (n) => Object.assign(new RegExp("a".repeat(n)), { a: 1 }),
    "a Buffer for bytes": (n) => (n === 1 ? Uint8Array.of(1) : Buffer.of(1)),
    "a view for a buffer": (n) => (n === 1 ? new ArrayBuffer(2) : new DataView(new ArrayBuffer(2))),
    "a typed array's kind": (n) => (n === 1 ? Int32Array : Uint32Array).of(1),
    "a dtype": (n) => tensor([1], { dtype: n === 1 ? "float32" : "float16" }),
    "a shape": (n) => tensor([1, 2], { shape: [n, 3 - n] }),
    "a zero's sign": (n) => [n === 1 ? 0 : -0, 1],
    "a NaN": (n) => [0.5, n === 1 ? NaN : 0],
    "a list's field": (n) => Object.assign([1, 2], { total: n }),
    "a long list's field": (n) => Object.assign(Array(1000).fill("a"), { total: n }),
    "a long typed array's field": (n) => Object.assign(new Float32Array(1000), { total: n }),
    "a map's field": (n) => Object.assign(new Map([[1, 1]]), { total: n }),
    "a hole": (n) => Object.assign(Array(2), n === 1 ? { 1: "a" } : { 0: undefined, 1: "a" }),
  };
  for (const [name, make] of Object.entries(makers)) {
    it(`sees ${name}`, () => {
      expect(difference(make(1), make(1))).to.equal("same");
      expect(difference(make(1), make(2), 1e-4, false)).to.not.be.oneOf(["same", "close"]);
    });
  }

  it("does not save what is private, or where an error was made", () => {
    expect(JSON.stringify(fingerprint([new Money("secret"), new Error("a")]))).to.not.match(/secret|sameness/);
  });

  it("overlooks when a timer was set", () => {
    const [first, second] = [1, 2].map((at) =>
      Object.assign(
        setTimeout(() => {}),
        { _idleStart: at },
      ),
    );
    expect(difference(first, second)).to.equal("same");
  });
});

describe("whole numbers among floats", () => {
  const ids = (length) => Float32Array.from({ length }, (_, at) => 50000 + (at % 257));
  const bumped = (floats, at) => floats.with(at, floats[at] + 1);
  const table = (rows) => Float32Array.from({ length: 2 * rows }, (_, at) => (at % 2 ? 250000.25 : 1e6 + at));

  it("are compared exactly, at any length", () => {
    expect(difference(tensor([50256, 464]), tensor([50257, 464]))).to.include("[0] was 50256 and is now 50257");
    for (const length of [5000, 200_000]) {
      expect(difference(tensor(ids(length)), tensor(bumped(ids(length), length - 3)))).to.include("whole numbers");
    }
  });

  it("are compared exactly beside fractions", () => {
    expect(difference([50256, 0.5, 99999.5], [50257, 0.5, 99999.5])).to.include("differs");
    expect(difference([1700000001, 0.1], [1700000002, 0.1])).to.include("differs");
    for (const rows of [3, 5000]) {
      const [was, now] = [table(rows), bumped(table(rows), 4)].map((data) => tensor(data, { shape: [rows, 2] }));
      expect(difference(was, now), rows).to.match(/differs|whole numbers in column 0/);
    }
    const pairs = (id) => Array.from({ length: 3000 }, (_, at) => [at === 2500 ? id : 50000, at + 0.5]);
    expect(difference(pairs(50256), pairs(50257))).to.include("the rest");
  });

  it("leave true floats their tolerance", () => {
    const close = {
      "past 2^24": [Float32Array.of(3e9), Float32Array.of(3e9 + 256)],
      "among others of their size": [Float32Array.of(4000000, 4100000.25), Float32Array.of(4000001, 4100000.25)],
      "whole in one run": [Float32Array.of(1, 1), Float32Array.of(1, 0.99999994)],
      "long, and whole in the new run": [new Float32Array(5000).fill(0.99999994), new Float32Array(5000).fill(1)],
      "long, and past 2^24": [new Float32Array(5000).fill(3e9), new Float32Array(5000).fill(3e9).with(9, 3e9 + 256)],
      "a zero's sign": [Float32Array.of(0), Float32Array.of(-0)],
    };
    for (const [name, [was, now]] of Object.entries(close)) expect(difference(was, now), name).to.equal("close");
    const rows = (last) => Array.from({ length: 500 }, (_, at) => ({ accuracy: at === 499 ? last : at / 500 }));
    expect(difference(rows(1), rows(0.99999994))).to.equal("close");
  });
});

describe("printed text", () => {
  function agrees(was, now, { code = "", ...observed } = {}) {
    const cell = (text) => ({ ...codeCell(code), outputs: [{ output_type: "stream", name: "stdout", text }] });
    const comparison = Object.assign(new Comparison(1e-4, "/home/b/project"), { ignoresTimings: false }, observed);
    return compareCells(cell(was), cell(now), comparison) === undefined;
  }
  const added =
    "npm warn deprecated a@1: no\n\nadded 3 packages, and audited 4 packages in 2s\n\nfound 0 vulnerabilities\n";
  const current = "\nup to date in 301ms\n\n1 package is looking for funding\n  run `npm fund` for details\n";
  const withCode = { code: "%npm install a\nconsole.log(n)" };
  const overflow = (count) => `(${count} more messages did not fit in the shader log's 1 MiB)\n`;

  const alike = {
    "npm's words": [added, current, { code: "%npm install a" }],
    "npm's words before a result": [`${added}1\n`, `${current}1\n`, withCode],
    "a process's id": ["(node:12) Warning: a\n", "(node:3456) Warning: a\n"],
    "a stack's places": [
      "    at f (file:///a/m.ts?version=2:1:5)\n    at In [7]:1:1\n",
      "    at f (file:///b/c/m.ts:1:5)\n    at In [2]:1:1\n",
    ],
    "Node's frames": ["E\n    at Object.statSync (node:fs:1:2)\n    at In [1]:1:1", "E\n    at In [1]:1:1"],
    "the notebook's folder": ["no '/Users/a/work/x.csv'", "no '/home/b/project/x.csv'"],
    "a temporary folder": ["/tmp/run-aB3dE9/x", "/tmp/run-ZZ01qq/x", { temporary: ["run-"] }],
    "a log's order": ["a\n> 10\n2\n1\nb\n", "a\n> 2\n1\n10\nb\n", { logs: ["2\n1\n10\n"] }],
    "what a full log kept": [`1\n2\n${overflow(7)}b\n`, `9\n${overflow(8)}b\n`, { logs: [`9\n${overflow(8)}`] }],
    "a magic's times": ["Wall time: 1 ms, kernel CPU time: 2 s\n", "Wall time: 3 µs, kernel CPU time: 4 ms\n"],
    "an imaginary part's last digit": ["[1.5-2.34567i]", "[1.5-2.34568i]"],
    "a rounded zero": ["0.000", "-0.000"],
  };
  const unlike = {
    "a result after npm's words": [`${added}1\n`, `${current}2\n`, withCode],
    "npm's words from other code": ["added 3 rows in 2 tables\n", "added 4 rows in 2 tables\n"],
    "a stack's file": ["    at f (/a/m.ts:1:5)\n", "    at f (/a/n.ts:1:5)\n"],
    "a file in the notebook's folder": ["/Users/a/work/x.csv", "/home/b/project/y.csv"],
    "a file's move within it": ["/home/b/project/old/x.csv", "/home/b/project/x.csv"],
    "a file beside temporary folders": ["/tmp/first1.npy", "/tmp/other2.npy", { temporary: ["tmp/"] }],
    "a log's message": ["1\n2\n", "3\n1\n", { logs: ["3\n1\n"] }],
    "a log's length": ["1\n2\n3\n", "2\n1\n", { logs: ["2\n1\n"] }],
    "the order of other lines": ["1\na\nb\n", "1\nb\na\n", { logs: ["1\n"] }],
    "a duration beside a magic's": ["2 s\nWall time: 1 ms\n", "3 s\nWall time: 1 ms\n"],
    "an imaginary part's sign": ["[1.5-2.5i]", "[1.5+2.5i]"],
    "a whole number with a point": ["50256.0", "50257.0"],
  };
  for (const [name, pair] of Object.entries(alike))
    it(`passes ${name}`, () => void expect(agrees(...pair)).to.equal(true));
  for (const [name, pair] of Object.entries(unlike))
    it(`fails ${name}`, () => void expect(agrees(...pair)).to.equal(false));
});
