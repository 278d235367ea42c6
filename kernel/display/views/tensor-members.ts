// What a debugger lists under a tensor.

import { formatCount } from "../../base/numbers.js";
import { ShaderVariable } from "../../base/shader-debugger.js";
import { formatShape } from "../../graph/shape.js";
import { Tensor } from "../../tensor/tensor.js";

/** Along each axis. */
const MOST_LISTED = 100;

/** The elements on one line, which open along the first axis. A row is read only when its parent is opened. */
function valuesOf(tensor: Tensor, index: readonly number[]): ShaderVariable {
  const part = tensor.slice(...index);
  const text = String(part)
    .replace(/^.*?(\n|: )/, "")
    .replace(/\s+/g, " ");
  const [length = 0] = part.shape;
  const members = (): [string, ShaderVariable][] => {
    const count = Math.min(length, MOST_LISTED);
    const listed = Array.from({ length: count }, (_, at): [string, ShaderVariable] => [
      String(at),
      valuesOf(tensor, [...index, at]),
    ]);
    return count < length ? [...listed, ["…", new ShaderVariable(`${formatCount(length - count)} more`)]] : listed;
  };
  return new ShaderVariable(text, part.size > 0 && length > 0 ? members : undefined);
}

/** Undefined for anything but a tensor. */
export function tensorMembers(value: object): [name: string, value: unknown][] | undefined {
  if (!(value instanceof Tensor) || value.disposed) return undefined;
  const facts = { shape: formatShape(value.shape), dtype: value.dtype, device: value.device.backend };
  const members = Object.entries(facts).map(([name, text]): [string, unknown] => [name, new ShaderVariable(text)]);
  try {
    return [...members, ["values", valuesOf(value, [])]];
  } catch (error) {
    // A tensor whose work has failed still has a shape.
    return [...members, ["values", new ShaderVariable(String(error))]];
  }
}
