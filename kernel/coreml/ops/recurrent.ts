// Recurrent layers, on sequences of [steps, batch, features]. They carry their memory in float32.

import { evaluate } from "../../graph/evaluate.js";
import { releaseWithScope, scoped, type Value } from "../../graph/value.js";
import { widen } from "../../ops/elementwise/apply.js";
import { concat, split, stack } from "../../ops/shapes/concat.js";
import { add, clip, mul, relu, sigmoid, sub, tanh } from "../../ops/elementwise/elementwise.js";
import { flip, slice } from "../../ops/shapes/slice.js";
import { expandDims } from "../../ops/shapes/views.js";
import type { Args } from "../run/args.js";
import type { Op } from "../run/graph.js";
import { linear } from "./products.js";

export type Activation = (x: Value) => Value;

/** What a cell remembers. The first is its output. */
export type Memory = readonly Value[];

export interface Cell {
  readonly inputWeight: Value;
  readonly inputBias: Value | undefined;
  /** Given the step's input, already weighed. */
  step(input: Value, memory: Memory): Memory;
}

export interface CellWeights {
  readonly input: Value;
  readonly hidden: Value;
  readonly bias: Value | undefined;
}

export function simpleCell({ input, hidden, bias }: CellWeights, activate: Activation): Cell {
  const weight = widen(hidden);
  return { inputWeight: input, inputBias: bias, step: (x, [h]) => [activate(add(x, linear(h, weight, undefined)))] };
}

/** Its gates are in the order reset, output, update. With `hiddenBias`, it resets after the product, as PyTorch does. */
export function gruCell(
  weights: CellWeights,
  gate: Activation,
  activate: Activation,
  after?: { hiddenBias: Value | undefined },
): Cell {
  const weight = widen(weights.hidden);
  const step: Cell["step"] = (x, [h]) => {
    const [given, recalled] = [x, linear(h, weight, after?.hiddenBias)].map((sums) => split(sums, 3, 1));
    const [reset, update] = [0, 2].map((index) => gate(add(given[index], recalled[index])));
    const kept = after ? mul(reset, recalled[1]) : linear(mul(reset, h), split(weight, 3, 0)[1], undefined);
    return [add(mul(sub(1, update), activate(add(given[1], kept))), mul(update, h))];
  };
  return { inputWeight: weights.input, inputBias: weights.bias, step };
}

export interface LstmSettings {
  readonly activations: readonly [gate: Activation, cell: Activation, output: Activation];
  readonly peephole: Value | undefined;
  /** A bound on the cell. */
  readonly limit: number;
  readonly couplesGates?: boolean;
}

/** Its gates are in the order input, forget, output, cell. */
export function lstmCell(weights: CellWeights, settings: LstmSettings): Cell {
  const [gate, activateCell, activateOutput] = settings.activations;
  const { peephole, limit, couplesGates } = settings;
  const [weight, peeps] = [widen(weights.hidden), peephole && split(peephole, 3, 0)];
  const step: Cell["step"] = (x, [h, c]) => {
    const sums = split(add(x, linear(h, weight, undefined)), 4, 1);
    const peeping = (index: number, cell: Value): Value =>
      peeps ? add(sums[index], mul(cell, peeps[index])) : sums[index];
    const admit = gate(peeping(0, c));
    const keep = couplesGates ? sub(1, admit) : gate(peeping(1, c));
    const cell = clip(add(mul(keep, c), mul(admit, activateCell(sums[3]))), -limit, limit);
    return [mul(gate(peeping(2, cell)), activateOutput(cell)), cell];
  };
  return { inputWeight: weights.input, inputBias: weights.bias, step };
}

/** Gives every step's output, or only the last one's, and then the final memory. */
export function runCell(cell: Cell, sequence: Value, initial: Memory, keepsAll: boolean): Value[] {
  const inputs = linear(widen(sequence), cell.inputWeight, cell.inputBias);
  const outputs: Value[] = [];
  let memory: Memory = initial.map(widen);
  for (let index = 0; index < sequence.shape[0]; index++) {
    const next = (): Memory => cell.step(slice(inputs, [index]), memory).map((part) => (evaluate(part), part.retain()));
    memory = scoped(next).map(releaseWithScope);
    outputs.push(memory[0]);
  }
  return [keepsAll ? stack(outputs, 0) : expandDims(memory[0], 0), ...memory];
}

/** As `runCell`, with the two directions side by side along the features, and their outputs lined up in time. */
export function runBothWays(cells: readonly Cell[], sequence: Value, initial: Memory, keepsAll: boolean): Value[] {
  const [forward, backward] = [sequence, flip(sequence, [0])].map((ordered, way) =>
    runCell(
      cells[way],
      ordered,
      initial.map((part) => split(part, 2, 1)[way]),
      keepsAll,
    ),
  );
  return forward.map((part, index) => concat([part, index === 0 ? flip(backward[0], [0]) : backward[index]], -1));
}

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
