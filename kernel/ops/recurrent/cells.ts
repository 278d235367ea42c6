// Recurrent layers, on sequences of [steps, batch, features]. They carry their memory in float32.

import { keep } from "../../graph/evaluate.js";
import { releaseWithScope, scoped, type Value } from "../../graph/value.js";
import { widen } from "../elementwise/apply.js";
import { add, clip, mul, sub } from "../elementwise/elementwise.js";
import { project } from "../matmul/project.js";
import { concat, split, stack } from "../shapes/concat.js";
import { flip, slice } from "../shapes/slice.js";
import { expandDims } from "../shapes/views.js";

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
  /** Where each of the cell's gates lies among the rows, if they are in another order. */
  readonly order?: readonly number[];
}

function gatesOf(sums: Value, count: number, axis: number, { order }: CellWeights): Value[] {
  const parts = split(sums, count, axis);
  return order?.map((place) => parts[place]) ?? parts;
}

export function simpleCell({ input, hidden, bias }: CellWeights, activate: Activation): Cell {
  const weight = widen(hidden);
  return {
    inputWeight: input,
    inputBias: bias,
    step: (x, [h]) => [activate(add(x, project({ x: h, layers: [{ weight }] })))],
  };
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
    const [given, recalled] = [x, project({ x: h, layers: [{ weight, bias: after?.hiddenBias }] })].map((sums) =>
      gatesOf(sums, 3, 1, weights),
    );
    const [reset, update] = [0, 2].map((index) => gate(add(given[index], recalled[index])));
    const kept = after
      ? mul(reset, recalled[1])
      : project({ x: mul(reset, h), layers: [{ weight: gatesOf(weight, 3, 0, weights)[1] }] });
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
    const sums = gatesOf(add(x, project({ x: h, layers: [{ weight }] })), 4, 1, weights);
    const peeping = (index: number, cell: Value): Value =>
      peeps ? add(sums[index], mul(cell, peeps[index])) : sums[index];
    const admit = gate(peeping(0, c));
    const retention = couplesGates ? sub(1, admit) : gate(peeping(1, c));
    const free = add(mul(retention, c), mul(admit, activateCell(sums[3])));
    const cell = limit === Infinity ? free : clip(free, -limit, limit);
    return [mul(gate(peeping(2, cell)), activateOutput(cell)), cell];
  };
  return { inputWeight: weights.input, inputBias: weights.bias, step };
}

/** Gives every step's output, or only the last one's, and then the final memory. */
export function runCell(cell: Cell, sequence: Value, initial: Memory, keepsAll: boolean): Value[] {
  const inputs = project({ x: widen(sequence), layers: [{ weight: cell.inputWeight, bias: cell.inputBias }] });
  const outputs: Value[] = [];
  let memory: Memory = initial.map(widen);
  for (let index = 0; index < sequence.shape[0]; index++) {
    const next = (): Memory => cell.step(slice(inputs, [index]), memory).map((part) => keep(part).retain());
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
