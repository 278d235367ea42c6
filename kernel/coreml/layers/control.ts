// Runs a NeuralNetwork's branches and loops. The host decides each turn, as it does in an ML program.

import { evaluate } from "../../graph/evaluate.js";
import { releaseWithScope, scoped, Value } from "../../graph/value.js";
import { formatShape } from "../../graph/shape.js";
import { numbersOf } from "../run/args.js";
import { release, retain } from "../run/frame.js";
import type { Body, Op } from "../run/graph.js";
import { Texts, valuesIn, type Item, type Numeric } from "../run/items.js";

/** How a turn of a loop has ended so far. */
export const [GOES_ON, CONTINUES, BREAKS] = [0, 1, 2];

/** A blob that nothing has written holds its own name. */
export function checkWritten(item: Item): Numeric {
  if (!(item instanceof Texts)) return item as Numeric;
  throw new RangeError(`it reads "${item.data[0]}", which only a branch or a loop that did not run would have made`);
}

function scalarOf(item: Item): number {
  const { shape } = checkWritten(item);
  if (shape.every((length) => length === 1)) return numbersOf(item)[0];
  throw new RangeError(`it needs one number to decide by, but has ${formatShape(shape)}`);
}

const isTrue = (item: Item): boolean => Math.abs(scalarOf(item)) > 1e-6;

export const branch: Op = (a) => a.scope.runBlock(a.node.blocks[isTrue(a.item("x")) ? 0 : 1], []);

/** Each of its two blocks takes the loop's variables, and gives a verdict before their new values. */
export function loop(statedTurns: number): Op {
  return (a) => {
    const [condition, body] = a.node.blocks;
    const turns = a.has("x") ? Math.trunc(scalarOf(a.item("x"))) : statedTurns;
    let variables = a.items("variables").map(retain);
    const run = <T>(block: Body, judge: (verdict: Item) => T): T =>
      scoped(() => {
        const [verdict, ...next] = a.scope.runBlock(block, variables);
        // Left lazy, each turn would be computed again within the next.
        for (const item of next) if (item instanceof Value && item.form.kind === "computed") evaluate(item);
        const previous = variables;
        variables = next.map(retain);
        previous.forEach(release);
        return judge(verdict);
      });
    try {
      for (let turn = 0; run(condition, isTrue) && turn < turns; turn++) if (run(body, scalarOf) === BREAKS) break;
      return variables;
    } finally {
      for (const variable of variables) valuesIn(variable).forEach(releaseWithScope);
    }
  };
}
