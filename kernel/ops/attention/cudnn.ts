// Attention and its gradients by cuDNN, for halves. It recognises these very patterns of operations, and fuses each.

import { isHalf } from "../../graph/dtype.js";
import { asStrided, copyOf, stored } from "../../graph/evaluate.js";
import { routineBackend } from "../../graph/routine.js";
import { contiguousStrides } from "../../graph/shape.js";
import { allocate, constant, scoped, type Value } from "../../graph/value.js";
import { swapLastTwo, type CudnnGraph, type Node } from "../libraries/cudnn-graph.js";
import { isAligned, runCudnn, type CudnnCall, type Operand } from "../libraries/cudnn.js";
import { slice } from "../shapes/slice.js";
import { FEW_QUERIES, type Attention, type AttentionGradient, type Kernel } from "./problem.js";

/** cuDNN compiles a kernel for each shape, which fewer multiplications than this would never repay. */
const LEAST_WORK = 2 ** 29;
/**
 * Its backward pass that has no atomics keeps a half for each score in its workspace. So it gets the batch in parts, each
 * of few scores, or else of just enough keys to fill a GPU.
 */
const FEW_SCORES = 2 ** 25;
const ENOUGH_KEYS = 2 ** 16;
const MOST_SCORES = 2 ** 28;

function suits({ queries, keys, values, mask, scale, diagonal = 0 }: Attention): boolean {
  if (routineBackend(queries.device) !== "cuda" || !isHalf(queries.dtype)) return false;
  const [batch, heads, queryCount, depth] = queries.shape;
  const [, , keyCount, width] = values.shape;
  const isLarge = queryCount > FEW_QUERIES && batch * heads * queryCount * keyCount * (depth + width) >= LEAST_WORK;
  return isLarge && !mask && diagonal === 0 && scale > 0 && [keys, values].every(({ shape }) => shape[3] % 8 === 0);
}

function operandOf(value: Value): Operand {
  const { shape } = value;
  const own = asStrided(value).strides;
  return {
    value,
    shape,
    strides: contiguousStrides(shape).map((usual, axis) => (shape[axis] === 1 ? usual : own[axis])),
  };
}

/** Copies the value, unless each of its rows is dense and aligned. */
function withDenseRows(value: Value): Value {
  const isDense = (step: number, axis: number): boolean =>
    axis === 3 ? step === 1 : step > 0 && isAligned(value, step);
  return isAligned(value) && operandOf(value).strides.every(isDense) ? value : copyOf(value);
}

const transposed = ({ value, shape, strides }: Operand): Operand => ({
  value,
  shape: swapLastTwo(shape),
  strides: swapLastTwo(strides),
});

function hideLaterKeys(graph: CudnnGraph, scores: Node, hidden: Node | undefined): Node {
  if (!hidden) return scores;
  const [row, column] = [2, 3].map((axis) => graph.pointwise("index", [scores], "int32", axis));
  return graph.pointwise("select", [scores, hidden, graph.pointwise("greaterOrEqual", [row, column], "bool")]);
}

export const attendByCudnn: Kernel<Attention> = (attention, newOutputs) => {
  if (!suits(attention)) return false;
  const { queries, keys, values, scale, diagonal } = attention;
  const [q, k, v] = [queries, keys, values].map(withDenseRows).map(operandOf);
  const outputs = newOutputs().map(operandOf);
  const isCausal = diagonal === 0;
  return runCudnn({
    inputs: [q, transposed(k), v],
    outputs,
    scalars: isCausal ? [scale, -Infinity] : [scale],
    settings: [1, Number(isCausal)],
    build(graph, [query, key, value, output, ...rest]) {
      const stats = outputs.length > 1 ? rest.shift() : undefined;
      const [factor, hidden] = rest;
      const products = graph.matmul(query, key, graph.virtual(queries.shape.with(3, keys.shape[2])));
      const scores = hideLaterKeys(graph, graph.pointwise("mul", [products, factor]), hidden);
      const greatest = graph.reduce("max", scores);
      const weights = graph.pointwise("exp", [graph.pointwise("sub", [scores, greatest])]);
      const total = graph.reduce("sum", weights);
      graph.pointwise("add", [greatest, graph.pointwise("log", [total])], stats);
      graph.matmul(graph.pointwise("div", [weights, total], graph.dataType), value, output);
    },
  });
};

function hidePadding(graph: CudnnGraph, scores: Node, counts: readonly Node[], hidden: Node): Node {
  const indices = [2, 3].map((axis) => graph.pointwise("index", [scores], "int32", axis));
  const isInside = indices.map((index, at) => graph.pointwise("less", [index, counts[at]], "bool"));
  return graph.pointwise("select", [scores, hidden, graph.pointwise("and", isInside, "bool")]);
}

function buildBackward(graph: CudnnGraph, nodes: readonly Node[], isPadded: boolean): void {
  const [q, k, v, result, ofResult, stats, ...rest] = nodes;
  const counts = rest.splice(0, isPadded ? 2 : 0);
  const [ofQueries, ofKeys, ofValues, means, one, factor, ...hidden] = rest;
  const [queries, keys] = counts;
  // NVIDIA's own front end refuses 9.10.0 and 9.10.1, and masks earlier releases in another way.
  graph.leastVersion = 91002;
  const multiplyRows = (left: Node, right: Node): Node =>
    graph.matmul(left, right, graph.virtual(q.shape.with(3, k.shape[3])), [queries, keys]);
  const sumOverQueries = (scores: Node, right: Node, total: Node): void => {
    const isShared = total.shape[1] < q.shape[1];
    const ofHeads = isShared ? graph.virtual(total.shape.with(1, q.shape[1]), graph.dataType) : total;
    graph.matmul(graph.transpose(scores), right, ofHeads, [keys, undefined, queries]);
    if (isShared) graph.reduce("sum", ofHeads, total);
  };

  graph.pointwise("mul", [graph.reduce("sum", graph.pointwise("mul", [ofResult, result])), one], means);
  let scores = graph.pointwise("mul", [multiplyRows(q, k), factor]);
  if (isPadded) scores = hidePadding(graph, scores, counts, hidden.pop()!);
  const logProbs = hideLaterKeys(graph, graph.pointwise("sub", [scores, stats]), hidden.pop());
  const probs = graph.pointwise("exp", [logProbs]);
  sumOverQueries(probs, ofResult, ofValues);
  const centred = graph.pointwise("sub", [multiplyRows(ofResult, v), means]);
  const ofProducts = graph.pointwise("mul", [graph.pointwise("mul", [centred, probs]), factor]);
  sumOverQueries(ofProducts, q, ofKeys);
  graph.matmul(ofProducts, graph.transpose(k), ofQueries, [queries, undefined, keys]);
}

/** The parts are equal, so that they share one plan. */
function greatestDivisor(count: number, most: number): number {
  let divisor = Math.max(Math.min(count, Math.floor(most)), 1);
  while (count % divisor !== 0) divisor--;
  return divisor;
}

export const gradientsByCudnn: Kernel<AttentionGradient> = (problem, newOutputs) => {
  if (!suits(problem)) return false;
  const { queries, keys, values, result, ofResult, stats, scale, diagonal } = problem;
  const [batch, heads, queryCount] = queries.shape;
  const [, keyHeads, keyCount] = keys.shape;
  const scoresOfPart = Math.min(Math.max(FEW_SCORES, ENOUGH_KEYS * queryCount), MOST_SCORES);
  const fitting = scoresOfPart / ((heads / keyHeads) * queryCount * keyCount);
  const [batchStep, headStep] = [greatestDivisor(batch, fitting / keyHeads), greatestDivisor(keyHeads, fitting)];
  const statsOfPart = batchStep * headStep * (heads / keyHeads) * queryCount;
  if (statsOfPart < stats.size && !isAligned(stats, statsOfPart)) return false;

  const inputs = [...[queries, keys, values, result, ofResult].map(withDenseRows), stats];
  const outputs = [...newOutputs(), allocate(stats.device, "float32", stats.shape)];
  // Up to 9.15.0, cuDNN has to be told where the keys end, unless they fill its tiles.
  const [isCausal, isPadded] = [diagonal === 0, keyCount % 128 !== 0];
  const counts = (isPadded ? [queryCount, keyCount] : []).map((count) =>
    operandOf(stored(constant(stats.device, "int32", [batchStep, 1, 1, 1], count))),
  );
  const scalars = [1, scale, ...[isCausal, isPadded].filter(Boolean).map(() => -Infinity)];
  for (let first = 0; first < batch; first += batchStep) {
    for (let head = 0; head < keyHeads; head += headStep) {
      const partOf = (value: Value): Operand => {
        const [start, stop] = [head, head + headStep].map((keyHead) => (keyHead * value.shape[1]) / keyHeads);
        return operandOf(
          slice(value, [
            [first, first + batchStep],
            [start, stop],
          ]),
        );
      };
      const [q, k, v, ...others] = inputs.map(partOf);
      const call: CudnnCall = {
        inputs: [q, transposed(k), transposed(v), ...others, ...counts],
        outputs: outputs.map(partOf),
        scalars,
        settings: [-1, Number(isCausal)],
        build: (graph, nodes) => buildBackward(graph, nodes, isPadded),
      };
      // The scope frees each part's workspace before the next takes one.
      if (!scoped(() => runCudnn(call))) return false;
    }
  }
  return true;
};
