// test/interop/numpy-whole-numbers.test.js has the wide comparison with NumPy.
import { expect } from "chai";
import { tensor } from "metalbook";
import { onEveryDevice } from "../support/devices.js";
import { expectClose, inBothStyles } from "../support/tensors.js";

const int32 = (data) => tensor(data, { dtype: "int32" });
const int64 = (data) => tensor(data, { dtype: "int64" });
const gives = (result, expected) => expect(result.toArray()).to.deep.equal(expected);

onEveryDevice(() => {
  describe("whole numbers", () => {
    const ids = () => int32([20240131, 20240132]);

    it("stay whole in a list beside integers", () => {
      gives(ids().eq([20240132]), [false, true]);
      gives(int64([123456789]).mod([10]), [9]);
      gives(tensor([100], { dtype: "uint8" }).sub([123]), [-23]);
      gives(tensor.concat([ids(), [20240133]]), [20240131, 20240132, 20240133]);
      gives(tensor.where([true, false], ids(), [0, 20240133]), [20240131, 20240133]);
      gives(ids().sliceUpdate([20240135], [0, 1]), [20240135, 20240132]);
    });

    it("compare exactly with what no one dtype holds", () => {
      gives(ids().eq(tensor([20240132])), [false, true]);
      gives(ids().lt(20240131.5), [true, false]);
      gives(ids().lt(2 ** 40), [true, true]);
      gives(ids().lt(NaN), [false, false]);
      gives(ids().lt([20240131.5, 20240131.5]), [true, false]);
      gives(tensor([-1n, 5n]).lt(tensor([2n ** 64n - 1n, 5n], { dtype: "uint64" })), [true, false]);
      gives(tensor([16777216, 16777218]).lt(16777217), [true, false]);
    });

    it("leave a measurement to round as the tensor did", () => {
      for (const x of [0.1, 1e12, -1e30]) gives(tensor([x, 0]).eq(x), [true, false]);
    });

    it("keep their gaps in a spread, a mean, a softmax and a difference", () => {
      expectClose(int32([1700000001, 1700000003, 1700000005]).std().data(), [Math.sqrt(8 / 3)]);
      gives(int64([2 ** 40 + 1, -(2 ** 40)]).mean(), 0.5);
      expectClose(ids().softmax().data(), [1 / (1 + Math.E), 1 / (1 + 1 / Math.E)]);
      gives(ids().sub(20240130.5), [0.5, 1.5]);
    });

    it("give fractions for a negative power", () => gives(int32([2, 4]).pow(-1), [0.5, 0.25]));

    inBothStyles(() => {
      it("are reported if a float operand would round them", () => {
        const floats = tensor([10, 10]);
        const results = [
          ids().mod(floats),
          floats.add(ids()),
          ids().clip(0, Infinity),
          tensor.concat([ids(), floats]),
          floats.sliceUpdate(ids()),
        ];
        for (const result of results) expect(() => result.data()).to.throw(/past 16,777,216.*astype\("int32"\)/);
        gives(floats.add(int32([-(2 ** 24), 5])), [10 - 2 ** 24, 15]);
      });
    });

    it("count past 2^53 in bigints", () => {
      gives(tensor.arange(2n ** 62n + 1n, 2n ** 62n - 4n, -2), [2n ** 62n + 1n, 2n ** 62n - 1n, 2n ** 62n - 3n]);
    });
  });

  describe("round", () => {
    it("takes decimals, and sends halves to even", () => {
      gives(tensor([1.234, 0.125, 0.375, 1e30, NaN]).round(2), [1.23, 0.12, 0.38, 1e30, NaN].map(Math.fround));
      gives(tensor([1250, 1350, 49, Infinity]).round(-2), [1200, 1400, 0, Infinity]);
      gives(tensor([3e38, 1]).round(-50), [0, 0]);
      gives(int32([1700000050, 1700000150, -1251]).round(-2), [1700000000, 1700000200, -1300]);
      gives(int32([20240131]).round(2), [20240131]);
    });
  });
});
