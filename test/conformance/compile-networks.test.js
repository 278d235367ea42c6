// Networks that are deep enough for a replay to reuse memory, and for a CUDA graph to have branches.
import { expect } from "chai";
import { nn, tensor } from "metalbook";
import { onEveryDevice } from "../support/devices.js";

const repeat = (count, make) => Array.from({ length: count }, make).flat();

const NETWORKS = {
  MLP: [[4, 8], () => repeat(12, () => [new nn.Linear(8, 8), nn.tanh])],
  ResNet: [[2, 8, 4, 4], () => [...repeat(3, () => new nn.ResidualBlock(8)), (x) => x.mean([2, 3])]],
  transformer: [[2, 4, 8], () => [...repeat(2, () => new nn.TransformerEncoderLayer(8, 1)), (x) => x.mean(1)]],
};

function train([shape, layers], dtype, wrap) {
  tensor.seed(5);
  const model = new nn.Sequential(...layers());
  const optimizer = new nn.AdamW(model, { lr: 0.01 });
  const gradientsOf = tensor.grad((net, x, y) => nn.autocast(dtype, () => nn.crossEntropy(net.forward(x), y)));
  const step = wrap((x, y) => void optimizer.step(gradientsOf(model, x, y)));
  for (let at = 0; at < 6; at++) step(tensor.randn(shape), tensor.randint(0, 8, [shape[0]]));
  return Object.values(model.state()).map((value) => value.toArray());
}

onEveryDevice((device) => {
  describe("a compiled network", () => {
    for (const [name, network] of Object.entries(NETWORKS)) {
      it(`trains to the bits of the plain one: ${name}`, () => {
        const dtype = device().backend === "cpu" ? "float32" : "bfloat16";
        expect(train(network, dtype, tensor.compile)).to.deep.equal(train(network, dtype, (f) => f));
      });
    }
  });
});
