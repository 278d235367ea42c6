import { request } from "../../graph/evaluate.js";
import { planned } from "../../graph/graph.js";
import { scoped } from "../../graph/value.js";
import { astype } from "../../ops/elementwise/apply.js";
import { add, div, minimum, mul, sqrt } from "../../ops/elementwise/elementwise.js";
import { sumOfSquares } from "../../ops/foreach/totals.js";
import { inheritOrigin, origins, type Origin } from "../../tensor/parameters/origins.js";
import { homesOf } from "../../tensor/parameters/owners.js";
import { Tensor } from "../../tensor/tensor.js";
import { leavesOf, mapTree, type Tree } from "../../tensor/tree.js";
import { checkNotNegative } from "../arguments.js";

/** Gradients whose clipped copies no step has taken. PyTorch clips in place, so the result is easily dropped. */
const unclipped = new WeakMap<Origin, Tensor>();

export function checkClipped(gradients: Iterable<Tensor>): void {
  for (const gradient of gradients) {
    const origin = origins.get(gradient);
    if (!origin) continue;
    if (unclipped.get(origin) === gradient) {
      throw new Error(
        "step: these gradients are not clipped, because clipGradNorm gives new ones. " +
          "Write optimizer.step(nn.clipGradNorm(gradients, maxNorm)).",
      );
    }
    unclipped.delete(origin);
  }
}

/** Scales gradients down, if need be, so that their Euclidean length as one vector is at most `maxNorm`. */
export function clipGradNorm<Gradients extends Tree>(gradients: Gradients, maxNorm: number): Gradients {
  checkNotNegative("clipGradNorm", "maxNorm", maxNorm);
  const leaves = [...leavesOf("clipGradNorm", gradients).values()];
  if (leaves.length === 0) return gradients;
  if (leaves.every((leaf) => !origins.has(leaf) && homesOf(leaf).length > 0)) {
    throw new TypeError(
      "clipGradNorm: got a layer's parameters, which hold no gradients. " +
        "Write optimizer.step(nn.clipGradNorm(gradients, maxNorm)).",
    );
  }
  // A tied weight's gradient counts once.
  const distinct = new Map(leaves.map((leaf, index) => [origins.get(leaf)?.homes[0]?.tensor ?? index, leaf]));
  // Within a graph, taking the value of an expression would store it.
  const values = Array.from(distinct.values(), (leaf) => Tensor.valueFor("clipGradNorm", leaf));
  return scoped(() => {
    const factor = planned(() =>
      request(minimum(div(maxNorm, add(sqrt(sumOfSquares("clipGradNorm", values)), 1e-6)), 1)),
    );
    return mapTree("clipGradNorm", gradients, (leaf) => {
      const origin = origins.get(leaf);
      if (origin) unclipped.set(origin, leaf);
      return inheritOrigin(Tensor.of(astype(mul(Tensor.valueFor("clipGradNorm", leaf), factor), leaf.dtype)), leaf);
    });
  });
}
