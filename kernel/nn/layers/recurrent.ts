// PyTorch's LSTM and GRU, with its names for their parameters.

import { checkFlag, checkInteger, quote } from "../../base/validate.js";
import { checkSameDevice } from "../../graph/compute.js";
import { promote } from "../../graph/dtype.js";
import { request } from "../../graph/evaluate.js";
import { planned } from "../../graph/graph.js";
import { formatShape, sameShape, type Shape } from "../../graph/shape.js";
import { constant, openGraph, scoped, type Value } from "../../graph/value.js";
import { astype, widen } from "../../ops/elementwise/apply.js";
import { add, sigmoid, tanh } from "../../ops/elementwise/elementwise.js";
import { project } from "../../ops/matmul/project.js";
import { gruCell, lstmCell, runCell, type Cell } from "../../ops/recurrent/cells.js";
import { runWholeSequence, suitsWholeSequence, type Kind } from "../../ops/recurrent/sequence.js";
import { concat, stack } from "../../ops/shapes/concat.js";
import { flip, slice } from "../../ops/shapes/slice.js";
import { expandDims, reshape, squeeze, swapAxes } from "../../ops/shapes/views.js";
import { Tensor, type TensorLike } from "../../tensor/tensor.js";
import { beside, checkFraction } from "../arguments.js";
import { dropped } from "../functions.js";
import { checkTraining } from "./calls.js";
import { checkLayer, uniform, type Placement } from "./initial.js";
import { Module } from "./module.js";
import { skipPrivateFields } from "./private-fields.js";

export interface RecurrentOptions extends Placement {
  /** How many layers, each of which reads the one before; 1 by default. */
  readonly numLayers?: number;
  /** Whether to have biases. */
  readonly bias?: boolean;
  /** Sequences are [batch, steps, features], and not [steps, batch, features]. A state is the same either way. */
  readonly batchFirst?: boolean;
  /** The probability of dropping each output of every layer but the last, while training. */
  readonly dropout?: number;
  /** Each layer also runs from the end, and the two outputs lie side by side. */
  readonly bidirectional?: boolean;
}

export interface LSTMOptions extends RecurrentOptions {
  /** Project each output down to so many features. */
  readonly projSize?: number;
}

type Role = "weight_ih" | "weight_hh" | "bias_ih" | "bias_hh" | "weight_hr";

/** Those of one layer in one direction. */
type Parameters = Record<"weight_ih" | "weight_hh", Value> & Partial<Record<Role, Value>>;

const OPTIONS = ["numLayers", "bias", "batchFirst", "dropout", "bidirectional"];
const MAX_LAYERS = 1024;

abstract class Recurrent extends Module {
  [parameter: `${Role}_l${string}`]: Tensor;
  /** Whether sequences are [batch, steps, features], and not [steps, batch, features]. */
  batchFirst: boolean;
  /** The probability of dropping each output of every layer but the last, while training. */
  dropout: number;
  readonly #name: Kind;
  readonly #inputs: number;
  readonly #layers: number;
  readonly #directions: readonly string[];
  readonly #roles: readonly Role[];
  /** The features of each part of the state. */
  readonly #widths: readonly number[];

  constructor(name: Kind, inputs: number, hidden: number, options: LSTMOptions) {
    super();
    const isLstm = name === "LSTM";
    const placement = checkLayer(name, { inputs, hidden }, options, isLstm ? [...OPTIONS, "projSize"] : OPTIONS);
    const projected = checkInteger(name, "projSize", options.projSize ?? 0, 0, hidden - 1);
    this.#name = name;
    this.#inputs = inputs;
    this.#layers = checkInteger(name, "numLayers", options.numLayers ?? 1, 1, MAX_LAYERS);
    this.#directions = checkFlag(name, "bidirectional", options.bidirectional) ? ["", "_reverse"] : [""];
    this.#widths = isLstm ? [projected || hidden, hidden] : [hidden];
    this.batchFirst = checkFlag(name, "batchFirst", options.batchFirst);
    this.dropout = checkFraction(name, "dropout", options.dropout ?? 0);
    if (this.dropout > 0 && this.#layers === 1) {
      throw new RangeError(`${name}: dropout comes between layers, so it needs a numLayers of 2 or more.`);
    }
    const [gates, outputs] = [(isLstm ? 4 : 3) * hidden, this.#widths[0]];
    const shapes: Partial<Record<Role, Shape>> = {
      weight_ih: [gates, inputs],
      weight_hh: [gates, outputs],
      ...(checkFlag(name, "bias", options.bias, true) && { bias_ih: [gates], bias_hh: [gates] }),
      ...(projected > 0 && { weight_hr: [projected, hidden] }),
    };
    this.#roles = Object.keys(shapes) as Role[];
    for (let layer = 0; layer < this.#layers; layer++) {
      for (const direction of this.#directions) {
        for (const role of this.#roles) {
          this[`${role}_l${layer}${direction}`] = uniform(shapes[role]!, hidden ** -0.5, placement);
        }
      }
      shapes.weight_ih = [gates, outputs * this.#directions.length];
    }
  }

  protected abstract cell(parameters: Parameters): Cell;

  /** Gives the outputs, and then each part of the final state. */
  protected run(x: TensorLike, state: readonly TensorLike[] | undefined): Tensor[] {
    const name = this.#name;
    // A plan queues all the steps at once. A graph that is open already computes only the results that it needs.
    const wanted = openGraph.current ? (value: Value): Value => value : request;
    const work = (): Tensor[] => {
      const weight = Tensor.valueFor(name, this.weight_ih_l0);
      const given = beside(name, weight, x);
      const isSingle = given.shape.length === 2;
      const reordered = (value: Value): Value => (this.batchFirst ? swapAxes(value, 0, 1) : value);
      const fits = (isSingle || given.shape.length === 3) && given.shape.at(-1) === this.#inputs;
      const sequence = fits && (isSingle ? expandDims(given, 1) : reordered(given));
      if (!sequence || sequence.shape[0] === 0) {
        throw new RangeError(
          `${name}: expected [${this.batchFirst ? "batch, steps" : "steps, batch"}, ${this.#inputs}] or ` +
            `[steps, ${this.#inputs}], with at least one step, but got ${formatShape(given.shape)}.`,
        );
      }
      const initial = this.#widths.map((width, part) => {
        const shape = [this.#layers * this.#directions.length, sequence.shape[1], width];
        if (!state) return constant(weight.device, "float32", shape, 0);
        const [value, wanted] = [beside(name, weight, state[part]), isSingle ? shape.toSpliced(1, 1) : shape];
        if (sameShape(value.shape, wanted)) return reshape(value, shape);
        throw new RangeError(
          `${name}: for an input of ${formatShape(given.shape)}, the state's ${"hc"[part]} must be ` +
            `${formatShape(wanted)}, with a row for each layer and direction, but is ${formatShape(value.shape)}.`,
        );
      });
      checkSameDevice(name, [weight, given, ...initial]);
      const [outputs, ...final] = this.#runLayers(sequence, initial);
      const results = isSingle ? [outputs, ...final].map((part) => squeeze(part, [1])) : [reordered(outputs), ...final];
      return results.map((part) => Tensor.of(wanted(astype(part, promote(name, given.dtype, weight.dtype)))));
    };
    return planned(() => scoped(work));
  }

  #runDirection(parameters: Parameters, sequence: Value, memory: readonly Value[], isReversed: boolean): Value[] {
    if (!parameters.weight_hr && suitsWholeSequence(sequence))
      return runWholeSequence(this.#name, parameters, sequence, memory, isReversed);
    const ordered = (value: Value): Value => (isReversed ? flip(value, [0]) : value);
    const [output, ...final] = runCell(this.cell(parameters), ordered(sequence), memory, true);
    return [ordered(output), ...final];
  }

  #runLayers(first: Value, initial: readonly Value[]): Value[] {
    const probability = this.training ? checkFraction(this.#name, "dropout", this.dropout) : 0;
    if (probability > 0) checkTraining(this);
    const finals: Value[][] = [];
    let sequence = first;
    for (let layer = 0; layer < this.#layers; layer++) {
      const input = layer > 0 ? dropped(sequence, probability) : sequence;
      const outputs = this.#directions.map((direction) => {
        const valueOf = (role: Role): Value => Tensor.valueFor(this.#name, this[`${role}_l${layer}${direction}`]);
        const parameters = Object.fromEntries(this.#roles.map((role) => [role, valueOf(role)])) as Parameters;
        const memory = initial.map((part) => slice(part, [finals.length]));
        const [output, ...final] = this.#runDirection(parameters, input, memory, direction !== "");
        finals.push(final);
        return output;
      });
      sequence = outputs.length > 1 ? concat(outputs, -1) : outputs[0];
    }
    return [
      sequence,
      ...initial.map((_, part) =>
        stack(
          finals.map((final) => final[part]),
          0,
        ),
      ),
    ];
  }
}

/** Long short-term memory: `const [output, [h, c]] = lstm.forward(x, state)`. */
export class LSTM extends Recurrent {
  constructor(inputs: number, hidden: number, options: LSTMOptions = {}) {
    super("LSTM", inputs, hidden, options);
  }

  /** Gives the last layer's output at each step, and the final state. The state starts as zeros by default. */
  forward(x: TensorLike, state?: readonly [h: TensorLike, c: TensorLike] | null): [Tensor, [h: Tensor, c: Tensor]] {
    if (state !== undefined && state !== null && !(Array.isArray(state) && state.length === 2)) {
      throw new TypeError(`LSTM: the state must be [h, c], but is ${quote(state)}.`);
    }
    const [output, h, c] = this.run(x, state ?? undefined);
    return [output, [h, c]];
  }

  protected cell({ weight_ih, weight_hh, bias_ih, bias_hh, weight_hr }: Parameters): Cell {
    const cell = lstmCell(
      { input: weight_ih, hidden: weight_hh, bias: bias_ih && add(widen(bias_ih), bias_hh!), order: [0, 1, 3, 2] },
      { activations: [sigmoid, tanh, tanh], peephole: undefined, limit: Infinity },
    );
    if (!weight_hr) return cell;
    const weight = widen(weight_hr);
    const step: Cell["step"] = (input, memory) => {
      const [h, c] = cell.step(input, memory);
      return [project({ x: h, layers: [{ weight }] }), c];
    };
    return { ...cell, step };
  }
}

/** Gated recurrent units: `const [output, h] = gru.forward(x, state)`. */
export class GRU extends Recurrent {
  constructor(inputs: number, hidden: number, options: RecurrentOptions = {}) {
    super("GRU", inputs, hidden, options);
  }

  /** Gives the last layer's output at each step, and the final state. The state starts as zeros by default. */
  forward(x: TensorLike, state?: TensorLike | null): [output: Tensor, h: Tensor] {
    const [output, h] = this.run(x, state === undefined || state === null ? undefined : [state]);
    return [output, h];
  }

  protected cell({ weight_ih, weight_hh, bias_ih, bias_hh }: Parameters): Cell {
    const weights = { input: weight_ih, hidden: weight_hh, bias: bias_ih, order: [0, 2, 1] };
    return gruCell(weights, sigmoid, tanh, { hiddenBias: bias_hh });
  }
}

skipPrivateFields(Recurrent);
