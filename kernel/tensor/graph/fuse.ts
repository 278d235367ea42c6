import { DTYPES, isHalf, type DType } from "../dtype.js";
import type { Shader } from "../shaders/shader.js";
import { broadcastStrides, contiguousStrides } from "../shape.js";
import type { Stored, Value } from "./value.js";

/** The MSL for one element of a value, with all of its unevaluated operations inlined. */
export interface Fused {
  /** For each array that it reads, the strides over the value's shape. */
  readonly strides: readonly (readonly number[])[];
  /** The variable that holds the element. */
  readonly result: string;
  /** `position` gives what to add to each array's offset. */
  statements(position: (array: number) => string): string;
}

/** Adds the buffers and scalars that `root` needs to `shader`. */
export function fuse(shader: Shader, root: Value): Fused {
  const names = new Map<Value, string>();
  const strides: number[][] = [];
  const steps: ((position: (array: number) => string) => string)[] = [];

  const load = (value: Value, base: Value | undefined, own: readonly number[], offset: number): (typeof steps)[0] => {
    const array = strides.push(broadcastStrides(value.shape, own, root.shape)) - 1;
    const start = shader.position(`offset${array}`, offset);
    if (!base) return (position) => `${start}${position(array)}`;
    const pointer = shader.input(`in${array}`, DTYPES[value.dtype].stored, (base.form as Stored).buffer);
    return (position) => `${pointer}[${start}${position(array)}]`;
  };

  const visit = (value: Value): string => {
    const known = names.get(value);
    if (known) return known;
    const { form, dtype } = value;
    const { computed } = DTYPES[dtype];
    let element: (typeof steps)[0];
    if (form.kind === "computed") {
      if (form.helper) shader.include(form.helper);
      // Rounding each step keeps a half-precision result the same whether or not the step was fused.
      const text = round(dtype, form.expression(form.operands.map(visit)));
      element = () => text;
    } else if (form.kind === "constant") {
      const text = shader.scalar(`scalar${names.size}`, dtype === "bool" ? "uint" : computed, form.scalar);
      element = () => text;
    } else if (form.kind === "view") {
      element = load(value, form.base, form.strides, form.offset);
    } else {
      element = load(value, value, contiguousStrides(value.shape), 0);
    }
    const name = `v${names.size}`;
    names.set(value, name);
    steps.push((position) => `    ${computed} ${name} = ${computed}(${element(position)});\n`);
    return name;
  };

  const result = visit(root);
  return { strides, result, statements: (position) => steps.map((step) => step(position)).join("") };
}

function round(dtype: DType, expression: string): string {
  return isHalf(dtype) ? `${DTYPES[dtype].stored}(float(${expression}))` : expression;
}
