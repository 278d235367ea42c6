// Gives an operand the precision of its product. A plan stores each such copy once, for all the products that need it.

import { recorder } from "../../graph/commands.js";
import { Draft } from "../../graph/draft.js";
import type { DType } from "../../graph/dtype.js";
import { stored } from "../../graph/evaluate.js";
import { Recording } from "../../graph/recording.js";
import { Value } from "../../graph/value.js";
import { astype } from "../elementwise/apply.js";

const copies = new WeakMap<Recording, Map<Value, Value>>();

function storedAs(value: Value, dtype: DType): Value {
  const plan = recorder.current;
  // In a draft, the program's own code may change a value between two products.
  if (!(plan instanceof Recording) || plan instanceof Draft) return stored(astype(value, dtype));
  if (!copies.has(plan)) copies.set(plan, new Map());
  const known = copies.get(plan)!;
  // Holding the value keeps anything from writing to it.
  if (known.get(value)?.dtype !== dtype) known.set(value.retain(), stored(astype(value, dtype)).retain());
  return known.get(value)!;
}

export function rounded(value: Value, dtype: DType): Value {
  const { device, shape, form, size } = value;
  if (value.dtype === dtype) return value;
  if (form.kind !== "view" || !form.base || form.base.size > size) return storedAs(value, dtype);
  // A transposed weight is converted as it lies.
  const base = storedAs(form.base, dtype);
  return new Value(device, dtype, shape, { ...form, base }, value.checks);
}
