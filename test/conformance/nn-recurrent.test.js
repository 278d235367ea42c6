// Whole sequences against one step at a time, which takes separate operations. test/interop has PyTorch's word on both.
import { expect } from "chai";
import { nn, tensor } from "metalbook";
import { onEveryDevice } from "../support/devices.js";
import { expectClose, noise, sizeOf, withEachDispatchTwice } from "../support/tensors.js";

const noisy = (...shape) => tensor(noise(sizeOf(shape), sizeOf(shape) + shape[0]), { shape });
const whole = (layer, x, state) => layer.forward(x, state).flat();

function stepByStep(layer, x, first) {
  const outputs = [];
  let state = first;
  for (let step = 0; step < x.shape[0]; step++)
    [outputs[step], state] = layer.forward(x.slice([step, step + 1]), state);
  return [tensor.concat(outputs, 0), state].flat();
}

/** The results, and the gradients of the parameters, the input and the state. */
function numbersOf(run, layer, x, state) {
  const loss = ([own, input, first]) => {
    const results = run(own, input, first);
    return [results.map((each) => each.sin().sum()).reduce((a, b) => a.add(b)), ...results];
  };
  const [results, [ofLayer, ...others]] = tensor.valueAndGrad(loss)([layer, x, state]);
  return [...results.slice(1), ...Object.values(ofLayer), ...others.flat()].flatMap((each) => [...each.data()]);
}

onEveryDevice((device) => {
  describe("a recurrent layer", () => {
    // One launch takes every step of the first size. The second has a launch for each, and ragged tiles.
    for (const [kind, batch, hidden] of [
      ["LSTM", 2, 40],
      ["GRU", 3, 301],
    ]) {
      it(`gives the ${kind}'s results and gradients for ${batch} rows of ${hidden}, even if launches run twice`, () => {
        const [layer, x, h] = [new nn[kind](5, hidden), noisy(3, batch, 5), noisy(1, batch, hidden)];
        const state = kind === "LSTM" ? [h, h.mul(-2)] : h;
        const once = numbersOf(whole, layer, x, state);
        expectClose(once, numbersOf(stepByStep, layer, x, state), 1e-4);
        // A profile has a plan dispatch its commands one by one.
        withEachDispatchTwice(device(), () =>
          tensor.profile(() => expectClose(numbersOf(whole, layer, x, state), once, 0)),
        );
      }).timeout(60_000);
    }

    it("takes at most one more launch for each step", () => {
      const launches = (hidden, steps) => {
        const [layer, x] = [new nn.LSTM(5, hidden), noisy(steps, 1, 5)];
        return tensor.profile(() => whole(layer, x)).operations.find(({ name }) => name === "recurrent").launches;
      };
      expect([launches(40, 9) - launches(40, 6), launches(320, 9) - launches(320, 6)]).to.deep.equal([0, 3]);
    });
  });
});
