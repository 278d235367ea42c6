import { expect } from "chai";
import { nn, tensor } from "metalbook";
import { onEveryDevice } from "../support/devices.js";
import { checkProjections } from "../support/projections.js";
import { expectClose, noise } from "../support/tensors.js";

const [INPUTS, OUTPUTS] = [70, 19];

function layerOf(numbers, weights) {
  const layer = new nn.Linear(INPUTS, OUTPUTS);
  layer.weight = tensor(numbers, { shape: [OUTPUTS, INPUTS] });
  return nn.quantize(layer, { weights });
}

/** The weights that the buffers stand for, without their padding. */
function decode(layer) {
  const [levels, scales, padded] = [layer.levels.data(), layer.scales.data(), 32 * layer.scales.shape[1]];
  const levelAt = (at) => (layer.levels.dtype === "int8" ? levels[at] : (levels[at >> 1] << (at % 2 ? 24 : 28)) >> 28);
  const weights = Array.from({ length: OUTPUTS * padded }, (_, at) => levelAt(at) * scales[at >> 5]);
  return weights.filter((_, at) => at % padded < INPUTS);
}

/** With no search: the extreme of each block takes the lowest level. */
function roundPlainly(numbers, bits) {
  const lowest = -(2 ** (bits - 1));
  return numbers.map((x, at) => {
    const [start, end] = [at - ((at % INPUTS) % 32), at - (at % INPUTS) + INPUTS];
    const block = numbers.subarray(start, Math.min(start + 32, end));
    const scale = block.reduce((most, each) => (Math.abs(each) > Math.abs(most) ? each : most)) / lowest;
    return Math.min(Math.round(x / scale), -lowest - 1) * scale;
  });
}

const distance = (a, b) => Math.hypot(...Array.from(a, (x, at) => x - b[at]));

class Tied extends nn.Module {
  table = new nn.Embedding(OUTPUTS, INPUTS);
  hidden = new nn.Linear(INPUTS, INPUTS);
  head = new nn.Linear(INPUTS, OUTPUTS, { bias: false });
  positions = new nn.Embedding(8, INPUTS);

  constructor() {
    super();
    this.head.weight = this.table.weight;
  }

  forward(ids) {
    return this.head.forward(this.hidden.forward(this.table.forward(ids)));
  }
}

describe("nn.quantize", () => {
  onEveryDevice(() => {
    for (const bits of [8, 4]) {
      it(`rounds to ${bits} bits with less error than the plain scale gives`, () => {
        const numbers = noise(OUTPUTS * INPUTS);
        const layer = layerOf(numbers, `int${bits}`);
        expect(distance(decode(layer), numbers)).to.be.below(0.97 * distance(roundPlainly(numbers, bits), numbers));
        expectClose(layer.weight.data(), decode(layer), 0);
      });
    }

    it("keeps zeros, and lets a NaN spoil only its own block", () => {
      const weights = decode(
        layerOf(
          noise(OUTPUTS * INPUTS)
            .fill(0, 0, 32)
            .fill(NaN, 40, 41),
          "int4",
        ),
      );
      expect(weights.slice(0, 32).every((each) => each === 0)).to.equal(true);
      expect(weights.flatMap((each, at) => (Number.isNaN(each) ? at : [])).join()).to.equal(
        [...weights.keys()].slice(32, 64).join(),
      );
    });

    it("multiplies by the rounded weights, and passes gradients to the input and the bias", () => {
      const layer = layerOf(noise(OUTPUTS * INPUTS), "int4");
      const [weights, bias] = [decode(layer), layer.bias.data()];
      // These inputs are exact in eight bits.
      const [x, slopes] = [
        noise(2 * INPUTS, 5).map((each, at) => ((at % INPUTS) % 32 ? Math.round(each * 127) : 127)),
        noise(2 * OUTPUTS, 9),
      ];
      const [y, ofX] = [Array.from(slopes, (_, at) => bias[at % OUTPUTS]), Array(x.length).fill(0)];
      for (const row of [0, 1]) {
        weights.forEach((weight, at) => {
          const [output, input] = [row * OUTPUTS + Math.floor(at / INPUTS), row * INPUTS + (at % INPUTS)];
          y[output] += weight * x[input];
          ofX[input] += weight * slopes[output];
        });
      }
      const [input, slope] = [tensor(x, { shape: [2, INPUTS] }), tensor(slopes, { shape: [2, OUTPUTS] })];
      expectClose(layer.forward(input).data(), y, 1e-4);
      const gradients = tensor.grad((given) => given.layer.forward(given.input).mul(slope).sum())({ layer, input });
      expectClose(gradients.input.data(), ofX);
      expectClose(
        gradients.layer.bias.data(),
        bias.map((_, at) => slopes[at] + slopes[OUTPUTS + at]),
      );
    });

    it("keeps a head tied at eight bits, leaves a small table, and loads what it saved", () => {
      const [model, other] = [new Tied(), new Tied()].map((each) => nn.quantize(each, { weights: "int4" }));
      expect(model.head.levels).to.equal(model.table.levels);
      expect([model.table.levels.dtype, model.hidden.levels.dtype]).to.deep.equal(["int8", "uint8"]);
      expect(Object.keys(model.parameters())).to.deep.equal(["hidden.bias", "positions.weight"]);
      const table = decode(model.table);
      expectClose(model.table.forward([18, 0]).data(), [...table.slice(18 * INPUTS), ...table.slice(0, INPUTS)], 0);
      other.load(model.state());
      expect(other.head.levels).to.equal(other.table.levels);
      expect(other.forward([3]).toArray()).to.deep.equal(model.forward([3]).toArray());
      expect(model.astype("bfloat16").table.dtype).to.equal("bfloat16");
    });
  });

  it("takes only its targets, and refuses what it cannot do", () => {
    const model = nn.quantize(new Tied(), { targets: "hidden" });
    expect(Object.keys(model.parameters())).to.deep.equal(["table.weight", "hidden.bias", "positions.weight"]);
    expect(() => nn.quantize(model.hidden)).to.throw("QuantizedLinear has no weight to quantise");
    expect(() => nn.quantize(model, { targets: "nothing" })).to.throw("matches none");
    expect(() => nn.quantize(model, { weights: "int2" })).to.throw('weights must be "int8" or "int4"');
    expect(() => nn.quantize(tensor([1]))).to.throw("expected an nn.Module");
    expect(() => (model.hidden.weight = model.table.weight)).to.throw("cannot be assigned");
    expect(() => model.hidden.forward([1, 2])).to.throw("does not suit a layer of 70 inputs");
    expect(() => nn.quantize(model).table.forward([OUTPUTS])).to.throw("from 0 to 18");
    model.hidden.levels = model.table.levels;
    expect(() => model.hidden.weight).to.throw("do not go with scales");
  });
});

describe("a quantised projection", () => {
  onEveryDevice(() => {
    it("matches plain JavaScript, for few rows and for many", () =>
      checkProjections({ dtype: "float32", bits: 4, rounds: true }, [3, 17]));
  }, ["cpu"]);
});
