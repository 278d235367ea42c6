// Spells out everything that a graph's plan depends on. Buffers and scalars are left out, and listed instead.

import type { Buffer } from "../device/buffer.js";
import { DTYPES } from "./dtype.js";
import type { ScalarArgument } from "./live-scalar.js";
import { Memo } from "./shaders/memo.js";
import { styleOf } from "./shaders/style.js";
import { inputsInOnePass, inputsOf, type Constant, type Value, type View } from "./value.js";
import { keepHiddenClass } from "../base/hidden-classes.js";

const enum Tag {
  Stored = -1,
  Constant = -2,
  Zeros = -3,
  View = -4,
  Window = -5,
  Computed = -6,
  Applied = -7,
  Sibling = -8,
  Number = -9,
  List = -10,
  Record = -11,
  Other = -12,
}

/** Implementations may clear memory in place of writing these, so the plan depends on the scalar. */
export const isZeros = ({ shape }: Value, { scalar }: Constant): boolean => shape.length > 0 && Object.is(scalar, 0);

/** Whether the view is likely to start elsewhere next time, as a batch of a data set does. Its offset is a scalar. */
export function isWindow({ size }: Value, { base, offset }: View): boolean {
  if (!base) return offset !== 0;
  return base.form.kind === "stored" && (offset !== 0 || size * 2 <= base.size);
}

const [objectIds, otherIds] = [new WeakMap<object, number>(), new Map<unknown, number>()];
let nextId = 0;

/** A number that stands for the item, and keeps no object alive. */
export function idOf(item: unknown): number {
  const ids = (Object(item) === item ? objectIds : otherIds) as Map<unknown, number>;
  let id = ids.get(item);
  if (id === undefined) ids.set(item, (id = nextId++));
  return id;
}

export function addParams(memo: Memo<unknown>, item: unknown): void {
  if (typeof item === "number" && !Number.isNaN(item) && !Object.is(item, -0)) {
    memo.add(Tag.Number);
    memo.add(item);
  } else if (Array.isArray(item)) {
    memo.add(Tag.List);
    memo.add(item.length);
    for (const element of item) addParams(memo, element);
  } else if (typeof item === "object" && item !== null && Object.getPrototypeOf(item) === Object.prototype) {
    memo.add(Tag.Record);
    for (const name in item) {
      memo.add(idOf(name));
      addParams(memo, item[name as keyof object]);
    }
    memo.add(Tag.Record);
  } else {
    memo.add(Tag.Other);
    memo.add(idOf(item));
  }
}

let lastMark = 0;

export class GraphKey {
  /** What the roots depend on, in the order of their making. Each value's `step` is its place here. */
  readonly nodes: Value[] = [];
  /** In the order of the nodes that have them. */
  readonly buffers: Buffer[] = [];
  readonly scalars: ScalarArgument[] = [];

  /** Leaves the key in `memo`. `recorded` is in the order of making. */
  constructor(
    private readonly memo: Memo<unknown>,
    recorded: readonly Value[],
    roots: readonly Value[],
  ) {
    const [mark, inputsToMark] = [++lastMark, inputsInOnePass()];
    for (const root of roots) root.mark = mark;
    for (let at = recorded.length - 1; at >= 0; at--) {
      if (recorded[at].mark === mark) for (const input of inputsToMark(recorded[at].form)) input.mark = mark;
    }
    memo.begin();
    memo.add(roots.length > 0 && styleOf(roots[0].device) === "serial" ? 1 : 0);
    for (const value of recorded) if (value.mark === mark) this.#visit(value);
    for (const root of roots) this.#visit(root);
    for (const root of roots) memo.add(root.step);
  }

  #visit(value: Value): void {
    const { memo, nodes } = this;
    if (nodes[value.step] === value) return;
    const { form } = value;
    const lead = form.kind === "applied" ? form.call.lead : undefined;
    const isSibling = lead !== undefined && nodes[lead.step] === lead && lead.form.kind === "applied";
    const inputs = isSibling ? [lead] : inputsOf(form);
    for (const input of inputs) this.#visit(input);
    memo.add(DTYPES[value.dtype].id * 2 + (value.isKept && form.kind !== "stored" ? 1 : 0));
    memo.addList(value.shape);
    memo.add(inputs.length);
    for (const input of inputs) memo.add(input.step);
    switch (form.kind) {
      case "stored":
        memo.add(Tag.Stored);
        this.buffers.push(form.buffer);
        break;
      case "constant":
        memo.add(isZeros(value, form) ? Tag.Zeros : Tag.Constant);
        if (!isZeros(value, form)) this.scalars.push(form.scalar);
        break;
      case "view":
        memo.add(isWindow(value, form) ? Tag.Window : Tag.View);
        memo.addList(form.strides);
        if (isWindow(value, form)) this.scalars.push(form.offset);
        else memo.add(form.offset);
        break;
      case "computed":
        memo.add(Tag.Computed);
        memo.add(form.code.id);
        memo.add(form.operandDType ? DTYPES[form.operandDType].id : -1);
        break;
      case "applied":
        memo.add(isSibling ? Tag.Sibling : Tag.Applied);
        memo.add(form.index);
        if (isSibling) break;
        form.call.lead = value;
        memo.add(idOf(form.call.operation));
        addParams(memo, form.call.params);
    }
    value.step = nodes.push(value) - 1;
  }
}

keepHiddenClass(new GraphKey(new Memo(), [], []));
