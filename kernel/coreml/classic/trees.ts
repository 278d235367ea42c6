// Decision trees, forests and boosted trees.

import type { Description } from "../format/description.js";
import { labelsOf } from "../format/labels.js";
import type { Message } from "../format/message.js";
import type { Features } from "../predictor.js";
import {
  checkWidth,
  classified,
  joinInputs,
  logistic,
  regressed,
  sharesOf,
  softmax,
  total,
  type Stage,
} from "./stage.js";

type Test = (x: number, threshold: number) => boolean;

/** By node behaviour. The last is a leaf. */
const TESTS: (Test | null)[] = [
  (x, t) => x <= t,
  (x, t) => x < t,
  (x, t) => x >= t,
  (x, t) => x > t,
  (x, t) => x === t,
  (x, t) => x !== t,
  null,
];

interface TreeNode {
  readonly test: Test | null;
  readonly feature: number;
  readonly threshold: number;
  readonly missingIsTrue: boolean;
  /** When the test fails, and when it holds. */
  children: TreeNode[];
  readonly adds: readonly (readonly [index: number, value: number])[];
}

/** Each node has at most one parent, so no walk from a root can loop. */
function rootsOf(messages: readonly Message[], dimensions: number): { roots: TreeNode[]; width: number } {
  const keyOf = (node: Message, field: string): string => `${node.number("treeId")} ${node.number(field)}`;
  const nodes = new Map<string, TreeNode>();
  let width = 0;
  for (const node of messages) {
    const adds = node
      .children("evaluationInfo")
      .map((add) => [add.number("evaluationIndex"), add.number("evaluationValue")] as const);
    if (adds.some(([index]) => index >= dimensions) || nodes.has(keyOf(node, "nodeId")))
      throw new Error("one of its trees is damaged");
    const [test, feature] = [node.member("nodeBehavior", TESTS), node.number("branchFeatureIndex")];
    if (test) width = Math.max(width, feature + 1);
    const [threshold, missingIsTrue] = [node.number("branchFeatureValue"), node.flag("missingValueTracksTrueChild")];
    nodes.set(keyOf(node, "nodeId"), { test, feature, threshold, missingIsTrue, children: [], adds });
  }
  const roots = new Set(nodes.values());
  for (const node of messages) {
    const parent = nodes.get(keyOf(node, "nodeId"))!;
    if (!parent.test) continue;
    parent.children = ["falseChildNodeId", "trueChildNodeId"].map((field) => nodes.get(keyOf(node, field))!);
    if (!parent.children.every((child) => roots.delete(child)))
      throw new Error("one of its trees has a missing or a shared node");
  }
  const reached = [...roots];
  for (const node of reached) reached.push(...node.children);
  const trees = new Set(messages.map((node) => node.number("treeId")));
  if (roots.size !== trees.size || reached.length !== nodes.size)
    throw new Error("one of its trees has no single root");
  return { roots: [...roots], width: checkWidth(width) };
}

function ensemble(params: Message, description: Description): (inputs: Features) => number[] {
  const trees = params.child("treeEnsemble");
  const [dimensions, base] = [
    checkWidth(trees.number("numPredictionDimensions")),
    trees.numbers("basePredictionValue"),
  ];
  const { roots, width } = rootsOf(trees.children("nodes"), dimensions);
  const transform = params.member<(sums: number[]) => number[]>("postEvaluationTransform", [
    (sums) => sums,
    softmax,
    (sums) => sums.map(logistic),
    (sums) => softmax([0, ...sums]),
  ]);
  return (inputs) => {
    const x = joinInputs(description, inputs, width, true);
    const sums = Array.from({ length: dimensions }, (_, index) => base[index] ?? 0);
    for (let node of roots) {
      while (node.test) {
        const value = x[node.feature];
        node = node.children[Number(Number.isNaN(value) ? node.missingIsTrue : node.test(value, node.threshold))];
      }
      for (const [index, value] of node.adds) sums[index] += value;
    }
    return transform(sums);
  };
}

export const treeEnsembleRegressor: Stage = (params, description) => {
  const evaluate = ensemble(params, description);
  return (inputs) => regressed(description, evaluate(inputs));
};

export const treeEnsembleClassifier: Stage = (params, description) => {
  const [evaluate, labels] = [ensemble(params, description), labelsOf(params)];
  return (inputs) => {
    const probs = evaluate(inputs);
    if (probs.length === 1 && labels.length === 2) return classified(description, labels, [1 - probs[0], probs[0]]);
    // A forest of several classes adds up its trees' votes.
    const areVotes = probs.every((prob) => prob >= 0) && total(probs) > 1;
    return classified(description, labels, areVotes ? sharesOf(probs) : probs);
  };
};
