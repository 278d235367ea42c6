// The MSL for one element of a value, with all of its unevaluated operations inlined.

import { DTYPES, isHalf, type DType } from "../dtype.js";
import type { Trace } from "../trace.js";
import type { Value } from "../value.js";
import { broadcastStrides, contiguousStrides } from "../shape.js";
import type { Shader } from "./shader.js";

/** For each array, MSL to append to its offset. */
export type Position = (array: number) => string;

interface Step {
  readonly type: string;
  /** A bit for each array that the step depends on. */
  readonly arrays: number;
  /** Present when the step reads memory at its position. */
  readonly storedType?: string;
  readonly text: (position: Position) => string;
}

export function convert(element: string, from: DType, to: DType): string {
  const { computed } = DTYPES[to];
  return DTYPES[from].computed === computed ? element : `${computed}(${element})`;
}

export class Fused {
  /** For each array that it reads, the strides over the value's shape. */
  readonly strides: (readonly number[])[] = [];
  /** The variable that holds the element. */
  readonly result: string;
  readonly #steps: Step[] = [];

  /** Passes the trace's buffers and scalars to `shader`, in the trace's order. Storing the result may do its rounding. */
  constructor(shader: Shader, { steps, buffers, root }: Trace, isStored: boolean = false) {
    let bufferCount = 0;
    const pointerTo = ({ dtype }: Value): string =>
      shader.buffer(`in${bufferCount}`, `const ${DTYPES[dtype].stored}`, buffers[bufferCount++]);
    shader.dependOn(root);

    for (const value of steps) {
      const { form, dtype, shape } = value;
      const { computed: type, stored } = DTYPES[dtype];
      if (form.kind === "constant") {
        const text = shader.scalar(`scalar${value.step}`, dtype === "bool" ? "uchar" : type, form.scalar);
        this.#steps.push({ type, arrays: 0, text: () => text });
      } else if (form.kind === "computed") {
        const { code, operands, operandDType, table } = form;
        for (const helper of code.helpers) shader.include(helper);
        const names = operands.map((operand) =>
          convert(`v${operand.step}`, operand.dtype, operandDType ?? operand.dtype),
        );
        const exact = code.expression(table ? [...names, pointerTo(table)] : names, dtype);
        // Rounding each step keeps a half-precision result the same whether or not the step was fused.
        const text = isHalf(dtype) && !(isStored && value === root) ? `float(${stored}(float(${exact})))` : exact;
        const arrays = operands.reduce((bits, operand) => bits | this.#steps[operand.step].arrays, 0);
        this.#steps.push({ type, arrays, text: () => text });
      } else {
        const view = form.kind === "view" ? form : { base: value, strides: contiguousStrides(shape), offset: 0 };
        const array = this.strides.push(broadcastStrides(shape, view.strides, root.shape)) - 1;
        const start = shader.position(`offset${array}`, view.offset);
        const pointer = view.base && pointerTo(value);
        const text = (position: Position): string =>
          pointer ? `${pointer}[${start}${position(array)}]` : `${start}${position(array)}`;
        this.#steps.push({ type, arrays: 1 << array, storedType: pointer && stored, text });
      }
    }
    this.result = `v${steps.length - 1}`;
  }

  /**
   * The statements for a loop along which the arrays have these `strides`: those that can come before it, and those
   * inside it. A CPU's compiler cannot move a load out by itself, since a store might change it.
   */
  aroundLoop(position: Position, strides: readonly number[]): { before: string; inside: string } {
    const moving = strides.reduce((bits, stride, array) => (stride === 0 ? bits : bits | (1 << array)), 0);
    const parts = { before: "", inside: "" };
    this.#steps.forEach((step, index) => {
      parts[step.arrays & moving ? "inside" : "before"] += declare(step, index, step.text(position));
    });
    return parts;
  }

  /**
   * The statements for a GPU thread that handles `count` elements, numbered by the MSL variable `k`. It should run
   * `loads` for all of them before `rest` for any, since memory is only fast with many requests in flight.
   */
  inBatches(position: Position, count: number): { declarations: string; loads: string; rest: string } {
    const parts = { declarations: "", loads: "", rest: "" };
    this.#steps.forEach((step, index) => {
      if (step.storedType) {
        parts.declarations += `${step.storedType} loaded${index}[${count}];\n`;
        parts.loads += `loaded${index}[k] = ${step.text(position)};\n`;
      }
      parts.rest += declare(step, index, step.storedType ? `loaded${index}[k]` : step.text(position));
    });
    return parts;
  }
}

function declare({ type, storedType = type }: Step, index: number, text: string): string {
  return `${type} v${index} = ${storedType === type ? text : `${type}(${text})`};\n`;
}
