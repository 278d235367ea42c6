import { expect } from "chai";
import { tensor } from "metalbook";
import { onEveryDevice } from "../support/devices.js";
import { coordinates, expectClose, inBothStyles, noise, positionOf, sizeOf } from "../support/tensors.js";

onEveryDevice((device) => {
  const make = (data, options) => tensor(data, { device: device(), ...options });

  describe("elementwise operations", () => {
    const xs = [-60, -2.5, -1, -0.25, 0, 0.5, 1.5, 3, 60, Infinity, NaN];
    const unary = {
      neg: (x) => -x,
      abs: Math.abs,
      sign: Math.sign,
      square: (x) => x * x,
      sqrt: Math.sqrt,
      rsqrt: (x) => 1 / Math.sqrt(x),
      exp: Math.exp,
      log: Math.log,
      log2: Math.log2,
      sin: Math.sin,
      cos: Math.cos,
      tan: Math.tan,
      tanh: Math.tanh,
      sigmoid: (x) => 1 / (1 + Math.exp(-x)),
      relu: (x) => Math.max(x, 0),
      floor: Math.floor,
      ceil: Math.ceil,
      round: (x) => (Math.abs(x % 1) === 0.5 ? 2 * Math.round(x / 2) : Math.round(x)),
      isNaN: Number.isNaN,
      isFinite: Number.isFinite,
      not: (x) => x === 0,
    };
    const binary = {
      add: (a, b) => a + b,
      sub: (a, b) => a - b,
      mul: (a, b) => a * b,
      div: (a, b) => a / b,
      pow: (a, b) => a ** b,
      mod: (a, b) => ((a % b) + b) % b,
      maximum: Math.max,
      minimum: Math.min,
      eq: (a, b) => a === b,
      ne: (a, b) => a !== b,
      lt: (a, b) => a < b,
      le: (a, b) => a <= b,
      gt: (a, b) => a > b,
      ge: (a, b) => a >= b,
      and: (a, b) => a !== 0 && b !== 0,
      or: (a, b) => a !== 0 || b !== 0,
    };

    /** Row i holds result i. Choosing among them fuses several operations into a shader, which saves compiling. */
    function expectRows(names, input, run, reference) {
      for (let first = 0; first < names.length; first += 4) {
        const batch = names.slice(first, first + 4);
        const row = make(batch.map((_, index) => [index]));
        const spread = make(batch.map(() => input));
        const chosen = batch.reduce(
          (rest, name, index) => tensor.where(row.eq(index), run(name, spread), rest),
          spread,
        );
        chosen.toArray().forEach((actual, index) => expectClose(actual, reference(batch[index])));
      }
    }

    it("match JavaScript's math on one operand", () => {
      expectRows(
        Object.keys(unary),
        xs,
        (name, x) => x[name](),
        (name) => xs.map(unary[name]),
      );
    });

    it("match JavaScript's math on two", () => {
      const ys = [2, 3, -1, 4, 0, -2, NaN, -2, 0.5, 1, 1];
      const reference = (name) => xs.map((x, index) => binary[name](x, ys[index]));
      expectRows(Object.keys(binary), xs, (name, x) => x[name](make(ys)), reference);
    });

    it("keep integers exact", () => {
      const n = make([-7, 7, 2, -2147483648], { dtype: "int32" });
      expect(n.mod(make([3, -3, 0, -1], { dtype: "int32" })).toArray()).to.deep.equal([2, -2, 0, 0]);
      expect(make([3n, -2n]).pow(39).abs().add(1).toArray()).to.deep.equal([3n ** 39n + 1n, 2n ** 39n + 1n]);
      expect(make([250, 3], { dtype: "uint8" }).add(10).toArray()).to.deep.equal([4, 13]);
      expect(make([250, 3], { dtype: "uint8" }).lt(300).toArray()).to.deep.equal([true, true]);
    });

    it("choose the result's dtype", () => {
      const of = (dtype) => tensor.ones([1], { dtype, device: device() });
      const pairs = [
        ["int8", "uint8", "int16"],
        ["uint32", "int32", "int64"],
        ["int64", "float16", "float16"],
        ["float16", "bfloat16", "float32"],
        ["bool", "uint16", "uint16"],
        ["bool", "bool", "int32"],
      ];
      for (const [a, b, result] of pairs) expect(of(a).add(of(b)).dtype).to.equal(result);
      expect([of("int8").mul(2), of("int8").mul(0.5), of("int8").div(2)].map((t) => t.dtype)).to.deep.equal([
        "int8",
        "float32",
        "float32",
      ]);
      expect(() => of("uint8").add(300)).to.throw("300 does not fit in uint8");
      expect(() => of("uint64").add(of("int8"))).to.throw("uint64 and int8");
    });

    it("round half precision at each step, fused or not", () => {
      expect(make([2048], { dtype: "float16" }).add(1).add(1).item()).to.equal(2048);
      expect(make([256], { dtype: "bfloat16" }).add(1).add(1).item()).to.equal(256);
    });

    it("saturate floats on their way to integers", () => {
      const x = make([-1.9, 2.9, 1e30, -Infinity, NaN]);
      expect(x.astype("int32").toArray()).to.deep.equal([-1, 2, 2147483647, -2147483648, 0]);
      expect(x.astype("uint8").toArray()).to.deep.equal([0, 2, 255, 0, 0]);
      expect(x.astype("uint64").toArray()).to.deep.equal([0n, 2n, 2n ** 64n - 1n, 0n, 0n]);
    });

    it("name the operation and both shapes, at the call", () => {
      expect(() => make([[1, 2, 3]]).mul(make([1, 2]))).to.throw("mul: shapes [1, 3] and [2] do not broadcast");
    });

    inBothStyles(() => {
      it("broadcast", () => {
        const cases = [
          [[40001], [40001]],
          [[5, 1], [7]],
          [
            [2, 1, 3, 1],
            [4, 1, 5],
          ],
          [[], []],
          [[0, 3], [3]],
        ];
        for (const [left, right] of cases) {
          const [a, b] = [noise(sizeOf(left), 1), noise(sizeOf(right), 2)];
          const result = make(a, { shape: left }).sub(make(b, { shape: right }));
          const expected = coordinates(result.shape).map((at) => a[positionOf(at, left)] - b[positionOf(at, right)]);
          expect(result.shape).to.have.length(Math.max(left.length, right.length));
          expectClose(result.data(), expected);
        }
      });

      it("read and write through strides", () => {
        const t = make([
          [1, 2, 3],
          [4, 5, 6],
        ]);
        expect(t.transpose().toArray()).to.deep.equal([
          [1, 4],
          [2, 5],
          [3, 6],
        ]);
        expect(t.slice([null, null, -1], [null, null, -2]).toArray()).to.deep.equal([
          [6, 4],
          [3, 1],
        ]);
        expect(tensor.concat([t, t.slice(null, [1])], 1).toArray()).to.deep.equal([
          [1, 2, 3, 2, 3],
          [4, 5, 6, 5, 6],
        ]);
      });

      it("gather along any axis", () => {
        const t = make([
          [1, 2, 3],
          [4, 5, 6],
        ]);
        expect(t.gather([1, 0, -1]).toArray()).to.deep.equal([
          [4, 5, 6],
          [1, 2, 3],
          [4, 5, 6],
        ]);
        expect(t.gather(make([[-1, 0]], { dtype: "int32" }), 1).toArray()).to.deep.equal([[[3, 1]], [[6, 4]]]);
        expect(() => t.gather([2])).to.throw("2 is not an index into axis 0 of shape [2, 3]");
        const bad = t.gather(make([0, 3, -4], { dtype: "int32" }), 1);
        expect(() => bad.reshape([-1]).data()).to.throw("index at position 1 is out of range for axis 1");
      });
    });
  });
});
