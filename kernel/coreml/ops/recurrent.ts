// The recurrent ops.

import type { Value } from "../../graph/value.js";
import { widen } from "../../ops/elementwise/apply.js";
import { add, clip, mul, relu, sigmoid, tanh } from "../../ops/elementwise/elementwise.js";
import { gruCell, lstmCell, runBothWays, runCell, simpleCell } from "../../ops/recurrent/cells.js";
import type { Activation, Cell, CellWeights, Memory } from "../../ops/recurrent/cells.js";
import { flip } from "../../ops/shapes/slice.js";
import type { Args } from "../run/args.js";
import type { Op } from "../run/graph.js";

const hardSigmoid: Activation = (x) => clip(add(mul(x, 0.2), 0.5), 0, 1);
const ACTIVATIONS: Record<string, Activation> = {
  sigmoid,
  tanh,
  relu,
  linear: (x) => x,
  hard_sigmoid: hardSigmoid,
  sigmoid_hard: hardSigmoid,
  scaled_tanh: tanh,
};

const activation = (a: Args, name: string, otherwise: string): Activation => a.choice(name, ACTIVATIONS, otherwise);

function weightsOf(a: Args, suffix: string = ""): CellWeights {
  return {
    input: a.tensor(`weight_ih${suffix}`),
    hidden: a.tensor(`weight_hh${suffix}`),
    bias: a.optional(`bias${suffix}`),
  };
}

function oneWay(a: Args, cell: Cell, initial: Memory): Value[] {
  const isReversed = a.choice("direction", { forward: false, reverse: true }, "forward");
  return runCell(cell, isReversed ? flip(a.x, [0]) : a.x, initial, a.flag("output_sequence"));
}

export const RECURRENT: Record<string, Op> = {
  rnn: (a) => oneWay(a, simpleCell(weightsOf(a), activation(a, "activation", "tanh")), [a.tensor("initial_h")]),
  gru: (a) => {
    const [gate, activate] = [activation(a, "recurrent_activation", "sigmoid"), activation(a, "activation", "tanh")];
    const [weights, inputBias] = [weightsOf(a), a.optional("input_bias")];
    const total = inputBias && weights.bias ? add(widen(inputBias), weights.bias) : (inputBias ?? weights.bias);
    const cell = a.flag("reset_after")
      ? gruCell({ ...weights, bias: inputBias }, gate, activate, { hiddenBias: weights.bias })
      : gruCell({ ...weights, bias: total }, gate, activate);
    return oneWay(a, cell, [a.tensor("initial_h")]);
  },
  lstm: (a) => {
    const activations = [
      activation(a, "recurrent_activation", "sigmoid"),
      activation(a, "cell_activation", "tanh"),
      activation(a, "activation", "tanh"),
    ] as const;
    const cellFor = (suffix: string): Cell =>
      lstmCell(weightsOf(a, suffix), {
        activations,
        peephole: a.optional(`peephole${suffix}`),
        limit: a.number("clip", Infinity),
      });
    const initial = [a.tensor("initial_h"), a.tensor("initial_c")];
    if (a.text("direction", "forward") !== "bidirectional") return oneWay(a, cellFor(""), initial);
    return runBothWays(["", "_back"].map(cellFor), a.x, initial, a.flag("output_sequence"));
  },
};
