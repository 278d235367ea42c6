// Branches, loops and lists. The host decides each turn, so a condition that only the device knows costs a wait.

import { constant, releaseWithScope, scoped, type Value } from "../../graph/value.js";
import { stack } from "../../ops/shapes/concat.js";
import { slice } from "../../ops/shapes/slice.js";
import { checkShape } from "../../graph/shape.js";
import { numbersOf, type Args } from "../run/args.js";
import { release, retain } from "../run/frame.js";
import type { Op } from "../run/graph.js";
import { Known, List, Texts, valuesIn, type Item } from "../run/items.js";
import { dtypeNamed } from "./elementwise.js";

const MAX_LIST_LENGTH = 2 ** 24;

function checkBlocks({ node }: Args): void {
  if (node.blocks.length !== 2) throw new RangeError(`it has ${node.blocks.length} blocks, not 2`);
}

const whileLoop: Op = (a) => {
  checkBlocks(a);
  const [condition, body] = a.node.blocks;
  let variables = a.items("loop_vars").map(retain);
  while (scoped(() => numbersOf(a.scope.runBlock(condition, variables)[0])[0])) {
    const previous = variables;
    variables = scoped(() => a.scope.runBlock(body, previous).map(retain));
    previous.forEach(release);
  }
  for (const variable of variables) valuesIn(variable).forEach(releaseWithScope);
  return variables;
};

function listIn(a: Args): List {
  const list = a.item("ls");
  if (list instanceof List) return list;
  throw new TypeError('its "ls" is not a list');
}

function checkIndex(index: number, length: number): number {
  if (Number.isInteger(index) && index >= 0 && index < length) return index;
  throw new RangeError(`${index} is not an index into a list of at most ${length}`);
}

function read(a: Args, index: number): Value {
  const { elements, dtype, elementShape } = listIn(a);
  const shape = elementShape ?? elements.find((element) => element)?.shape;
  const element = elements[checkIndex(index, elements.length)] ?? (shape && constant(a.device, dtype, shape, 0));
  if (!element) throw new RangeError(`element ${index} of the list was never written`);
  return element;
}

function write(a: Args, indices: readonly number[], valueAt: (position: number) => Value): Item {
  const { elements, dtype, elementShape, grows } = listIn(a);
  const changed = [...elements];
  indices.forEach((index, at) => (changed[checkIndex(index, grows ? MAX_LIST_LENGTH : elements.length)] = valueAt(at)));
  return new List(changed, dtype, elementShape, grows);
}

export const CONTROL: Record<string, Op> = {
  cond: (a) => {
    checkBlocks(a);
    return a.scope.runBlock(a.node.blocks[a.flag("pred") ? 0 : 1], []);
  },
  while_loop: whileLoop,
  make_list: (a) => {
    const isFixed = !a.items("elem_shape").some((length) => length instanceof Texts);
    const shape = isFixed ? checkShape("elem_shape", a.numbers("elem_shape", [])) : undefined;
    const elements = Array(checkIndex(a.number("init_length", 1), MAX_LIST_LENGTH)).fill(undefined);
    return new List(elements, dtypeNamed(a.text("dtype", "fp32")), shape, a.flag("dynamic_length", true));
  },
  list_length: (a) => new Known("int32", [], [listIn(a).elements.length]),
  list_read: (a) => read(a, a.number("index")),
  list_gather: (a) =>
    stack(
      a.numbers("indices").map((index) => read(a, index)),
      0,
    ),
  list_write: (a) => write(a, [a.number("index")], () => a.tensor("value")),
  list_scatter: (a) => write(a, a.numbers("indices"), (at) => slice(a.tensor("value"), [at])),
};
