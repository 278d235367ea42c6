// A GPU gives a large step's product to a library. That is too much work for `npm test`, or for a stand-in.
import { nn, tensor } from "metalbook";
import { forceStyle } from "#kernel/graph/shaders/style.js";
import { onEveryDevice } from "../support/devices.js";
import { expectClose, noise } from "../support/tensors.js";

onEveryDevice(() => {
  describe("a wide recurrent layer", () => {
    afterEach(() => forceStyle(undefined));

    it("gives the same results and gradients by a GPU's launches as by the CPU's routine", () => {
      const [layer, x] = [new nn.LSTM(3, 512, { bidirectional: true }), tensor(noise(384), { shape: [2, 64, 3] })];
      const numbers = () => {
        const [value, gradient] = tensor.valueAndGrad((input) => layer.forward(input)[0].sin().sum())(x);
        return [value.item(), ...gradient.data()];
      };
      const expected = numbers();
      forceStyle("cooperative");
      expectClose(numbers(), expected, 1e-4);
    }).timeout(120_000);
  });
}, ["cpu"]);
