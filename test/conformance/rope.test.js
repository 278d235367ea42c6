import { expect } from "chai";
import { nn, tensor } from "metalbook";
import { onEveryDevice } from "../support/devices.js";
import { coordinates, expectClose, inBothStyles, noise, positionOf, sizeOf } from "../support/tensors.js";

/** Each pair as a complex number, times e^(i × angle). */
function turned(data, shape, positionAt, frequencies, { interleaved = false, scale = 1 } = {}) {
  const pairs = frequencies.length;
  return coordinates(shape).map((place) => {
    const [column, at] = [place.at(-1), (other) => data[positionOf(place.with(-1, other), shape)]];
    if (column >= 2 * pairs) return at(column);
    const [pair, isImaginary] = interleaved ? [column >> 1, column % 2] : [column % pairs, column >= pairs];
    const [real, imaginary] = interleaved ? [at(2 * pair), at(2 * pair + 1)] : [at(pair), at(pairs + pair)];
    const angle = Math.atan2(imaginary, real) + Math.fround(positionAt(place) * Math.fround(frequencies[pair]));
    return scale * Math.hypot(real, imaginary) * (isImaginary ? Math.sin(angle) : Math.cos(angle));
  });
}

const shape = [2, 5, 3, 8];
const data = noise(sizeOf(shape));
const usual = [1, 0.1, 0.01, 0.001];

onEveryDevice(() => {
  describe("nn.rope", () => {
    inBothStyles(() => {
      it("turns heads that were cut from a projection, far into a text", () => {
        const x = tensor(data, { shape }).swapAxes(1, 2).add(0).evaluate().swapAxes(1, 2);
        const expected = turned(data, shape, (place) => 100_000 + place[2], usual);
        expectClose(nn.rope(x, { offset: 100_000 }).data(), expected);
      });

      it("takes each row's positions, neighbouring pairs, a scale, and fewer frequencies than pairs", () => {
        const positions = [
          [0, 0, 7],
          [3, 4, 5],
        ];
        const options = { interleaved: true, scale: 1.5 };
        const actual = nn.rope(tensor(data, { shape }), { ...options, positions, frequencies: [0.5, 0.25, 2] });
        expectClose(
          actual.data(),
          turned(data, shape, ([b, , t]) => positions[b][t], [0.5, 0.25, 2], options),
        );
      });
    });

    it("turns a gradient back", () => {
      const weights = tensor(data, { shape });
      const gradient = tensor.grad((x) => nn.rope(x, { offset: 2 }).mul(weights).sum())(tensor.ones(shape));
      expectClose(
        gradient.data(),
        turned(data, shape, (place) => -2 - place[2], usual),
      );
    });

    it("says what is wrong with its arguments", () => {
      const x = tensor.zeros(shape);
      expect(() => nn.rope(tensor.zeros([2, 3]))).to.throw("not of pairs");
      expect(() => nn.rope(x, { positions: [0, 1, 2, 3, 4] })).to.throw("needs [3] or [2, 3]");
      expect(() => nn.rope(x, { frequencies: [1, 1, 1, 1, 1] })).to.throw("has 4 pairs");
      expect(() => nn.rope(x, { frequencies: [1], base: 2 })).to.throw("only one");
      expect(() => tensor.grad((frequencies) => nn.rope(x, { frequencies }).sum())(tensor([1]))).to.throw(
        "no gradient",
      );
    });
  });
});
