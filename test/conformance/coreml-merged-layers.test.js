import { expect } from "chai";
import fc from "fast-check";
import { tensor } from "metalbook";
import { prefersAnyLayout } from "#kernel/graph/shaders/any-layout.js";
import { ints, useModels } from "../support/coreml.js";
import { onEveryDevice } from "../support/devices.js";
import { compilations, noise } from "../support/tensors.js";

describe("a Core ML model's merged layers", () => {
  const { program } = useModels();

  onEveryDevice(() => {
    it("round to float16 after the convolution and after the sum, and let NaN through a clip", async () => {
      const IMAGE = "tensor<fp16, [1, 1, 1, 9]>";
      const body = `
        ${IMAGE} made = conv(x = x, weight = tensor<fp16, [1, 1, 1, 1]>([2]), bias = tensor<fp16, [1]>([1]));
        ${IMAGE} sum = add(x = other, y = made);
        ${IMAGE} y = clip(x = sum, alpha = fp16(-4), beta = fp16(8192));`;
      const model = await program(`${IMAGE} x, ${IMAGE} other`, body, "y");
      const image = (...numbers) => tensor(numbers, { shape: [1, 1, 1, 9], dtype: "float16" });
      const x = image(32768, 1024, NaN, -8, 1, 0, 0, 0, 5000);
      const other = image(-65504, -2048, 0, 0, 0.5, -Infinity, NaN, 0, 0);
      // 65,537 is past the greatest half, and 2,049 rounds to 2,048.
      expect(model.predict({ x, other }).y.toArray().flat(3)).to.deep.equal([8192, 0, NaN, -4, 3.5, -4, NaN, 1, 8192]);
    });
  });

  onEveryDevice(() => {
    it("compile nothing for a new length", async () => {
      const [ROWS, SQUARE] = ["tensor<fp16, [?, 1]>", "tensor<fp16, [?, ?]>"];
      const body = `
        tensor<fp16, [1, ?]> across = transpose(x = x, perm = ${ints(1, 0)});
        ${SQUARE} gaps = sub(x = x, y = across);
        ${SQUARE} y = concat(values = (gaps, x), axis = int32(1));`;
      const model = await program(`${ROWS} x`, body, "y");
      const check = (length) => {
        const numbers = Array.from({ length }, (_, at) => at);
        const x = tensor(numbers, { shape: [length, 1], dtype: "float16" });
        expect(model.predict({ x }).y.toArray()).to.deep.equal(numbers.map((a) => [...numbers.map((b) => a - b), a]));
      };
      check(20);
      expect(compilations(() => [1, 3, 50, 300].forEach(check))).to.equal(0);
    });

    it("give the usual shaders' elements in any layout", () => {
      const layout = fc.array(fc.constantFrom(1, 2, 3, 9, 70), { minLength: 1, maxLength: 7 });
      const cases = layout
        .filter((shape) => shape.reduce((size, length) => size * length) <= 20_000)
        .chain((shape) => {
          const [axes, all] = [[...shape.keys()], { minLength: shape.length }];
          return fc.tuple(fc.constant(shape), fc.shuffledSubarray(axes, all), fc.constantFrom(...axes));
        });
      const check = ([shape, order, axis]) => {
        const size = shape.reduce((count, length) => count * length);
        const x = tensor(noise(size), { shape, dtype: "float16" }).transpose(order).flip(axis);
        const first = x.gather(tensor([0], { dtype: "int32" }), axis);
        const [elements, firsts] = [x, first.broadcastTo(x.shape)].map((each) => [...each.astype("float32").data()]);
        const [larger, joined] = prefersAnyLayout.during(true, () =>
          [x.maximum(first).astype("float32"), tensor.concat([x, x], axis)].map((each) => each.evaluate()),
        );
        expect([...larger.data()]).to.deep.equal(elements.map((each, at) => Math.max(each, firsts[at])));
        expect([...joined.split(2, axis)[1].astype("float32").data()]).to.deep.equal(elements);
      };
      fc.assert(fc.property(cases, check), { seed: 1, numRuns: 8 });
    });
  }, ["cpu"]);
});
