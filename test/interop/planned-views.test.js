// Random chains of views inside a gradient, against the positions that the same views pick outside one.
import { expect } from "chai";
import { tensor } from "metalbook";
import { onEveryDevice } from "../support/devices.js";
import { inBothStyles, sizeOf } from "../support/tensors.js";
import { chooser } from "../support/torch.js";

const SHAPE = [4, 6, 4];
const CASES = 16;

function randomView({ int, one }, shape) {
  const [axis, other, size] = [int(0, shape.length - 1), int(0, shape.length - 1), sizeOf(shape)];
  const before = Array(axis).fill(null);
  const [start, divisor] = [int(0, shape[axis] - 1), one(...[1, 2, 3, 4, 6].filter((each) => size % each === 0))];
  const range = [start, int(start + 1, shape[axis]), one(1, 1, 2)];
  return one(
    (t) => t.swapAxes(axis, other),
    (t) => t.flip(axis),
    (t) => t.slice(...before, range),
    (t) => t.slice(...before, range),
    (t) => t.reshape([size / divisor, divisor]),
    (t) => t.reshape([divisor, 1, size / divisor]),
    (t) => t.slice(...before, start).expandDims(0),
  );
}

function randomChain(draw, shape) {
  const views = [];
  for (let count = draw.int(1, 3), probe = tensor.zeros(shape); count > 0; count--) {
    views.push(randomView(draw, probe.shape));
    probe = views.at(-1)(probe);
  }
  return (t) => views.reduce((viewed, view) => view(viewed), t);
}

onEveryDevice(() =>
  inBothStyles(() => {
    it("views of elementwise work give the right values and gradients", () => {
      for (let seed = 0; seed < CASES; seed++) {
        const draw = chooser(seed);
        const places = tensor.arange(sizeOf(SHAPE)).reshape(SHAPE);
        const trunk = randomChain(draw, SHAPE);
        const branches = Array.from({ length: draw.int(1, 3) }, () => randomChain(draw, trunk(places).shape));
        const factorOf = (place) => (Math.floor(place / 4) % 6) + 1;
        const [loss, gradient] = tensor.valueAndGrad((x) => {
          const shared = trunk(x.mul(tensor.arange(1, 7).reshape([6, 1])));
          const parts = branches.map((branch) => branch(shared));
          const weighed = parts.map((part) => part.mul(tensor.arange(part.size).reshape(part.shape)).sum());
          return weighed.reduce((total, each) => total.add(each));
        })(places);

        const wanted = Array(places.size).fill(0);
        for (const branch of branches) {
          branch(trunk(places))
            .data()
            .forEach((place, weight) => (wanted[place] += weight * factorOf(place)));
        }
        expect(Array.from(gradient.data()), `seed ${seed}`).to.deep.equal(wanted);
        expect(loss.item(), `seed ${seed}`).to.equal(wanted.reduce((total, each, place) => total + each * place, 0));
      }
    });
  }),
);
