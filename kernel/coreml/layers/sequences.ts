// Dense, embedding and recurrent layers. A sequence is [steps, batch, features, 1, 1].

import { constant, type Value } from "../../graph/value.js";
import { concat } from "../../ops/shapes/concat.js";
import { add, clip } from "../../ops/elementwise/elementwise.js";
import { gather } from "../../ops/indexing/gather.js";
import { flip } from "../../ops/shapes/slice.js";
import { reshape, transpose } from "../../ops/shapes/views.js";
import type { Shape } from "../../graph/shape.js";
import type { Message } from "../format/message.js";
import { safeIndices } from "../ops/indexing.js";
import { linear } from "../ops/products.js";
import {
  gruCell,
  lstmCell,
  runCell,
  simpleCell,
  type Activation,
  type Cell,
  type CellWeights,
} from "../../ops/recurrent/cells.js";
import type { Args } from "../run/args.js";
import type { Op } from "../run/graph.js";
import { activationOf } from "./activations.js";
import { call, type Layer, type WeightReader } from "./layer.js";

/** A cell clips to this when the layer names no bound. */
const USUAL_CELL_LIMIT = 50;
/** The sums that go into a recurrent layer's gates are clipped to this. */
const GATE_LIMIT = 50;

function denseWeights(p: Message, read: WeightReader, outputs: string, inputs: string): [Value, Value | undefined] {
  const weight = read(p.child("weights"), [p.number(outputs), p.number(inputs)]);
  return [weight, p.flag("hasBias") ? read(p.child("bias"), [p.number(outputs)]) : undefined];
}

function embedding(size: string, vocabulary: string, shapeOf: (ids: Shape) => Shape): Layer {
  return (p, read) => {
    const [weight, bias] = denseWeights(p, read, size, vocabulary);
    return (a) => {
      const table = transpose(weight);
      const rows = gather(table, safeIndices(table, 0, reshape(a.x, [-1])), 0);
      return reshape(bias ? add(rows, bias) : rows, shapeOf(a.x.shape));
    };
  };
}

type CellMaker = (a: Args) => Cell;

/** Reads the gates' weights, to be stacked in the order given. */
function gates(
  p: Message,
  from: Message,
  read: WeightReader,
  hasBias: boolean,
  names: readonly (readonly string[])[],
): () => CellWeights {
  const [size, inputs] = [p.number("outputVectorSize"), p.number("inputVectorSize")];
  const shapes = [[size, inputs], [size, size], [size]].slice(0, hasBias ? 3 : 2);
  const [input, hidden, bias] = shapes.map((shape, kind) => names.map((gate) => read(from.child(gate[kind]), shape)));
  return () => ({ input: concat(input, 0), hidden: concat(hidden, 0), bias: bias && concat(bias, 0) });
}

const fieldsOfGate = (gate: string): string[] => [`${gate}WeightMatrix`, `${gate}RecursionMatrix`, `${gate}BiasVector`];

/** The third, which an LSTM applies to its cell, takes no gate's sum. */
function activations(list: readonly Message[], count: number, read: WeightReader): (a: Args) => Activation[] {
  const each = Array.from({ length: count }, (_, index) => activationOf(list[index], read, true));
  return (a) => each.map((activate, index) => (x) => activate(a, index < 2 ? clip(x, -GATE_LIMIT, GATE_LIMIT) : x));
}

/** `forgetBias` adds nothing: the Keras converter sets it beside a bias that already holds the 1. */
function lstm(p: Message, from: Message | undefined, activationField: string, read: WeightReader): CellMaker {
  if (!from) throw new Error("it has no weights");
  const options = p.child("params");
  const names = ["inputGate", "forgetGate", "outputGate", "blockInput"];
  const weights = gates(p, from, read, options.flag("hasBiasVectors"), names.map(fieldsOfGate));
  const activate = activations(p.children(activationField), 3, read);
  const peepholes = options.flag("hasPeepholeVectors")
    ? names.slice(0, 3).map((gate) => read(from.child(`${gate}PeepholeVector`), [p.number("outputVectorSize")]))
    : undefined;
  return (a) =>
    lstmCell(weights(), {
      activations: activate(a) as [Activation, Activation, Activation],
      peephole: peepholes && concat(peepholes, 0),
      limit: options.number("cellClipThreshold") || USUAL_CELL_LIMIT,
      couplesGates: options.flag("coupledInputAndForgetGate"),
    });
}

/** The layer's inputs from `first` on are the cell's memory, which starts at zero if they are absent. */
function recur(
  a: Args,
  p: Message,
  cell: Cell,
  way: { first: number; parts: number; reversed: boolean; keepsAll: boolean },
): Value[] {
  const [x, size] = [a.x, p.number("outputVectorSize")];
  const sequence = reshape(x, [x.shape[0], x.shape[1], -1]);
  const initial = Array.from({ length: way.parts }, (_, part) => {
    const given = a.tensors("values")[way.first + part];
    return given ? reshape(given, [-1, size]) : constant(a.device, "float32", [x.shape[1], size], 0);
  });
  const results = runCell(cell, way.reversed ? flip(sequence, [0]) : sequence, initial, way.keepsAll);
  return results.map((result) => reshape(result, [-1, x.shape[1], size, 1, 1]));
}

function oneWay(p: Message, cellFor: CellMaker, parts: number, keepsAll: boolean): ReturnType<Layer> {
  return (a) => recur(a, p, cellFor(a), { first: 1, parts, reversed: p.flag("reverseInput"), keepsAll });
}

/** Unlike NumPy's, it keeps the axis that makes a vector a row or a column. */
function product(a: Args, p: Message): ReturnType<Op> {
  const [x, y] = [a.x, a.tensor("y")];
  return call(a, "matmul", {
    x: x.shape.length === 1 ? reshape(x, [1, x.size]) : x,
    y: y.shape.length === 1 ? reshape(y, [y.size, 1]) : y,
    transpose_x: p.flag("transposeA") && x.shape.length > 1,
    transpose_y: p.flag("transposeB") && y.shape.length > 1,
  });
}

export const SEQUENCE_LAYERS: Record<string, Layer> = {
  innerProduct: (p, read) => {
    const [weight, bias] = denseWeights(p, read, "outputChannels", "inputChannels");
    return ({ x }) => {
      if (x.shape.length < 4) return linear(x, weight, bias);
      const lead = x.shape.slice(0, -3);
      return reshape(linear(reshape(x, [...lead, -1]), weight, bias), [...lead, -1, 1, 1]);
    };
  },
  batchedMatmul: (p, read) => {
    if (!p.child("weights").choice()) return (a) => product(a, p);
    const [weight, bias] = denseWeights(p, read, "weightMatrixSecondDimension", "weightMatrixFirstDimension");
    return (a) => linear(a.x, weight, bias);
  },
  embedding: embedding("outputChannels", "inputDim", (ids) => [...ids.slice(0, -3), -1, 1, 1]),
  embeddingND: embedding("embeddingSize", "vocabSize", (ids) => [...ids.slice(0, -1), -1]),
  simpleRecurrent: (p, read) => {
    const weights = gates(p, p, read, p.flag("hasBiasVector"), [["weightMatrix", "recursionMatrix", "biasVector"]]);
    const activate = activations([p.child("activation")], 1, read);
    return oneWay(p, (a) => simpleCell(weights(), activate(a)[0]), 1, p.flag("sequenceOutput"));
  },
  gru: (p, read) => {
    const weights = gates(
      p,
      p,
      read,
      p.flag("hasBiasVectors"),
      ["resetGate", "outputGate", "updateGate"].map(fieldsOfGate),
    );
    const activate = activations(p.children("activations"), 2, read);
    return oneWay(
      p,
      (a) => gruCell(weights(), ...(activate(a) as [Activation, Activation])),
      1,
      p.flag("sequenceOutput"),
    );
  },
  uniDirectionalLSTM: (p, read) =>
    oneWay(p, lstm(p, p.child("weightParams"), "activations", read), 2, p.child("params").flag("sequenceOutput")),
  biDirectionalLSTM: (p, read) => {
    const cells = ["activationsForwardLSTM", "activationsBackwardLSTM"].map((field, way) =>
      lstm(p, p.children("weightParams")[way], field, read),
    );
    const keepsAll = p.child("params").flag("sequenceOutput");
    return (a) => {
      const [[ahead, ...forward], [behind, ...backward]] = cells.map((cellFor, way) =>
        recur(a, p, cellFor(a), { first: 1 + 2 * way, parts: 2, reversed: way === 1, keepsAll }),
      );
      return [concat([ahead, flip(behind, [0])], 2), ...forward, ...backward];
    };
  },
};
