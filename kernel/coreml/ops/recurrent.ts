// The recurrent ops.

import type { Value } from "../../graph/value.js";
import { widen } from "../../ops/elementwise/apply.js";
import { add, clip, mul, relu, sigmoid, tanh } from "../../ops/elementwise/elementwise.js";
import { gruCell, lstmCell, runBothWays, runCell, simpleCell } from "../../ops/recurrent/cells.js";
import type { Activation, Cell, CellWeights, Memory } from "../../ops/recurrent/cells.js";
import { runWholeSequence, suitsWholeSequence, type Kind } from "../../ops/recurrent/sequence.js";
import { concat, split } from "../../ops/shapes/concat.js";
import { flip } from "../../ops/shapes/slice.js";
import { expandDims } from "../../ops/shapes/views.js";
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

/** Where each of PyTorch's gates lies among Core ML's. */
const GATES: Record<Kind, readonly number[]> = { LSTM: [0, 1, 3, 2], GRU: [0, 2, 1] };

/** For a cell that is PyTorch's, but for the order of its gates. */
function inOneSweep(a: Args, kind: Kind, initial: Memory, biases: readonly [string, string?]): Value[] {
  const direction = a.choice(
    "direction",
    { forward: [false], reverse: [true], bidirectional: [false, true] },
    "forward",
  );
  const [sequence, keepsAll] = [a.wide, a.flag("output_sequence")];
  const ways = direction.map((isReversed, way) => {
    const reordered = (name: string | undefined): Value | undefined => {
      const given = name && a.optional(way > 0 ? `${name}_back` : name);
      const gates = given && split(given, GATES[kind].length, 0);
      return gates
        ? concat(
            GATES[kind].map((place) => gates[place]),
            0,
          )
        : undefined;
    };
    const [weight_ih, weight_hh, bias_ih, bias_hh] = ["weight_ih", "weight_hh", ...biases].map(reordered);
    const weights = { weight_ih: weight_ih!, weight_hh: weight_hh!, bias_ih, bias_hh };
    const memory = initial.map((part) => split(part, direction.length, 1)[way]);
    const [all, ...final] = runWholeSequence(kind, weights, sequence, memory, isReversed);
    // A lone reversed layer gives its outputs in the order in which it made them.
    return [!keepsAll ? expandDims(final[0], 0) : isReversed && way === 0 ? flip(all, [0]) : all, ...final];
  });
  return ways.length === 1 ? ways[0] : ways[0].map((part, at) => concat([part, ways[1][at]], -1));
}

export const RECURRENT: Record<string, Op> = {
  rnn: (a) => oneWay(a, simpleCell(weightsOf(a), activation(a, "activation", "tanh")), [a.tensor("initial_h")]),
  gru: (a) => {
    const [gate, activate] = [activation(a, "recurrent_activation", "sigmoid"), activation(a, "activation", "tanh")];
    if (a.flag("reset_after") && gate === sigmoid && activate === tanh && suitsWholeSequence(a.x))
      return inOneSweep(a, "GRU", [a.tensor("initial_h")], ["input_bias", "bias"]);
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
    const isUsual = [sigmoid, tanh, tanh].every((usual, at) => usual === activations[at]);
    if (isUsual && !["peephole", "peephole_back", "clip"].some((name) => a.has(name)) && suitsWholeSequence(a.x))
      return inOneSweep(a, "LSTM", initial, ["bias"]);
    if (a.text("direction", "forward") !== "bidirectional") return oneWay(a, cellFor(""), initial);
    return runBothWays(["", "_back"].map(cellFor), a.x, initial, a.flag("output_sequence"));
  },
};
