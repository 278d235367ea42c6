// The MSL for one element of a value, with all of its unevaluated operations inlined.

import { DTYPES, isHalf, type DType } from "../dtype.js";
import type { Buffer } from "../../device/buffer.js";
import type { Device } from "../../device/device.js";
import { acquire } from "../commands.js";
import { liesChannelsLast, stridesInLayout } from "../memory-order.js";
import { Trace } from "../trace.js";
import { Value } from "../value.js";
import { broadcastStrides, contiguousStrides, sameShape } from "../shape.js";
import { UNPACKED, type Access, type Packing } from "./packs.js";
import { Shader } from "./shader.js";
import { type ScalarArgument } from "../live-scalar.js";
import { keepHiddenClass } from "../../base/hidden-classes.js";

/** For each array, MSL to append to its offset. */
export type Position = (array: number) => string;

interface Step {
  readonly type: string;
  /** A bit for each array that the step depends on. */
  readonly arrays: number;
  /** Present when the step reads memory at its position. */
  readonly access?: Access;
  /** Present when the step is an array's element, or its position. */
  readonly array?: number;
  readonly text: (position: Position) => string;
  /** Present when the step only looks an element up. */
  readonly lookUp?: { readonly type: string; readonly element: string };
  /** See `Code`. */
  readonly usual?: { readonly text: string; readonly holds: string };
}

/** One of the arrays that a value is computed from. */
export interface Source {
  readonly array: number;
  /** The MSL type of its elements in memory. */
  readonly type: string;
  /** Otherwise each element is its own position. */
  readonly isLoad: boolean;
  readonly element: (position: Position) => string;
}

/** A step that looks elements up in a table. */
export interface LookUp {
  readonly step: number;
  /** A bit for each array that decides where. */
  readonly arrays: number;
  /** The MSL type of the table's elements, and MSL for one that follows the statements of the earlier steps. */
  readonly type: string;
  readonly element: string;
}

/** How a loop treats the steps that have a usual case: takes it and counts `unusual` elements, or takes it where it holds. */
export type Cases = "assumed" | "chosen";

export function convert(element: string, from: DType, to: DType): string {
  const { computed } = DTYPES[to];
  if (to === "complex64" && from !== to) return `float2(float(${element}), 0.0f)`;
  // GCC vectorises the choice, but not the cast.
  if (from === "bool" && computed === "float") return `(${element} ? 1.0f : 0.0f)`;
  return DTYPES[from].computed === computed ? element : `${computed}(${element})`;
}

/** Passes a real number as an element of `dtype`, and gives the MSL that reads it. */
export function passElement(shader: Shader, name: string, dtype: DType, scalar: ScalarArgument): string {
  if (dtype === "complex64") return convert(shader.scalar(name, "float", scalar), "float32", dtype);
  return shader.scalar(name, dtype === "bool" ? "uchar" : DTYPES[dtype].computed, scalar);
}

interface Shared {
  readonly value: Value;
  readonly step: number;
  readonly buffer: Buffer;
  readonly to: Access;
  readonly channelsLast: boolean;
}

export interface Fusing {
  /** The result is only stored, which rounds it. */
  readonly isStored?: boolean;
  /** The shader runs the `stores` of `inBatches` once for each element, and then `settleShared` is called. */
  readonly storesShared?: boolean;
}

/** Metal passes a shader 31 buffers. */
export const MOST_SHARED = 4;

export class Fused {
  /** For each array that it reads, the strides over the value's shape. */
  readonly strides: (readonly number[])[] = [];
  /** The variable that holds the element. */
  readonly result: string;
  /** The size of the widest element that it reads an array of the value's own size for. */
  readonly widestBytes: number = 0;
  readonly #steps: Step[] = [];
  readonly #shared: Shared[] = [];

  /** Passes the trace's buffers and scalars to `shader`, in the trace's order. */
  constructor(shader: Shader, { steps, buffers, root, others }: Trace, { isStored, storesShared }: Fusing = {}) {
    const isCpu = shader.serial && shader.device.backend === "cpu";
    let bufferCount = 0;
    const pointerTo = ({ dtype }: Value): string =>
      shader.buffer(`in${bufferCount}`, `const ${DTYPES[dtype].stored}`, buffers[bufferCount++]);
    for (const value of [root, ...others]) shader.dependOn(value);

    for (const value of steps) {
      const { form, dtype, shape } = value;
      const { computed, stored } = DTYPES[dtype];
      const isResult = isStored && value === root;
      // An element that is only moved keeps its bits.
      const type =
        isResult && (form.kind === "computed" ? form.code.onlyMoves : form.kind !== "constant") ? stored : computed;
      if (form.kind === "constant") {
        const text = passElement(shader, `scalar${value.step}`, dtype, form.scalar);
        this.#steps.push({ type, arrays: 0, text: () => text });
      } else if (form.kind === "computed") {
        const { code, operands, operandDType, table } = form;
        for (const helper of code.helpers) shader.include(helper);
        const names = operands.map((operand) =>
          convert(`v${operand.step}`, operand.dtype, operandDType ?? operand.dtype),
        );
        const exact = code.expression(table ? [...names, pointerTo(table)] : names, dtype);
        // Rounding each step keeps a half-precision result the same whether or not the step was fused.
        const isExact = code.onlyChooses && operands.every((each) => each.dtype === dtype || each.dtype === "bool");
        const rounds = isHalf(dtype) && !isResult && !code.onlyMoves && !isExact;
        const round = (wide: string): string => {
          if (!rounds) return code.onlyMoves ? `${type}(${wide})` : wide;
          return isCpu ? `__cpu_round_to_${stored}(float(${wide}))` : `float(${stored}(float(${wide})))`;
        };
        const arrays = operands.reduce((bits, operand) => bits | this.#steps[operand.step].arrays, 0);
        const usual = isCpu
          ? code.usual && { text: round(code.usual.expression(names, dtype)), holds: code.usual.holds(names) }
          : undefined;
        this.#steps.push({
          type,
          arrays,
          usual,
          lookUp: code.onlyMoves ? { type: stored, element: exact } : undefined,
          text: () => round(exact),
        });
      } else {
        const view = form.kind === "view" ? form : { base: value, strides: contiguousStrides(shape), offset: 0 };
        const array = this.strides.push(broadcastStrides(shape, view.strides, root.shape)) - 1;
        const start = shader.position(`offset${array}`, view.offset);
        const pointer = view.base && pointerTo(value);
        const text = (position: Position): string =>
          pointer ? `${pointer}[${start}${position(array)}]` : `${start}${position(array)}`;
        const access = pointer ? { pointer, type: stored, array, offset: view.offset, start } : undefined;
        if (pointer && value.size === root.size) this.widestBytes = Math.max(this.widestBytes, DTYPES[dtype].bytes);
        this.#steps.push({ type, arrays: 1 << array, array, access, text });
      }
    }
    this.result = `v${root.step}`;
    if (!storesShared || shader.serial) return;
    const shared = steps.filter((value) => isStillShared(value) && value.size === root.size);
    for (const value of shared.filter((each) => !isStored || each !== root).slice(0, MOST_SHARED)) {
      const { device, dtype, byteLength, step } = value;
      const buffer = acquire(device, byteLength);
      const pointer = shader.buffer(`shared${step}`, DTYPES[dtype].stored, buffer);
      const channelsLast = sameShape(value.shape, root.shape) && liesChannelsLast(value);
      const to = this.addTarget(pointer, dtype, stridesInLayout(root.shape, channelsLast));
      this.#shared.push({ value, step, buffer, to, channelsLast });
    }
  }

  get sources(): Source[] {
    return this.#steps.flatMap(({ array, access, type, text }) =>
      array === undefined ? [] : [{ array, type: access?.type ?? type, isLoad: access !== undefined, element: text }],
    );
  }

  get lookUps(): LookUp[] {
    return this.#steps.flatMap(({ lookUp, arrays }, step) => (lookUp ? [{ ...lookUp, step, arrays }] : []));
  }

  /** The types of all that it reads from memory. */
  get types(): string[] {
    return [...this.sources, ...this.lookUps].map(({ type }) => type);
  }

  get hasUsualCase(): boolean {
    return this.#steps.some(({ usual }) => usual);
  }

  /** Adds an array that the shader writes. Call it before planning a walk. */
  addTarget(pointer: string, dtype: DType, strides: readonly number[], offset = 0, start = "0"): Access {
    return { pointer, type: DTYPES[dtype].stored, array: this.strides.push(strides) - 1, offset, start };
  }

  /** Once the shader has been queued, later ones read what it stored. */
  settleShared(): void {
    for (const { value, buffer, to, channelsLast } of this.#shared) {
      const { device, dtype, size, checks } = value;
      if (channelsLast) {
        const base = new Value(device, dtype, [size], { kind: "stored", buffer }, checks);
        value.settleAsView({ kind: "view", base, strides: this.strides[to.array], offset: 0 });
      } else value.settle(buffer);
    }
  }

  /**
   * The statements for a loop along which the arrays have these `strides`: those that can come before it, and those
   * inside it. A CPU's compiler cannot move a load out by itself, since a store might change it.
   */
  aroundLoop(position: Position, strides: readonly number[], end: number = this.#steps.length): Loop {
    return this.#loop(this.#steps.slice(0, end), strides, (step) => step.text(position));
  }

  /** The same, with the MSL for the elements of the arrays and of the look-ups given, by array and by step. */
  overElements(
    ofArrays: readonly string[],
    ofSteps: ReadonlyMap<number, string>,
    strides: readonly number[],
    cases?: Cases,
    end: number = this.#steps.length,
  ): Loop {
    const textOf = ({ array, text, type }: Step, index: number): string =>
      array !== undefined ? ofArrays[array] : ofSteps.has(index) ? `${type}(${ofSteps.get(index)})` : text(() => "");
    return this.#loop(this.#steps.slice(0, end), strides, textOf, cases);
  }

  #loop(
    steps: readonly Step[],
    strides: readonly number[],
    textOf: (step: Step, index: number) => string,
    cases?: Cases,
  ): Loop {
    const [moving, parts] = [movingAlong(strides), { before: "", inside: "" }];
    steps.forEach((step, index) => {
      const [{ usual }, isInside] = [step, (step.arrays & moving) !== 0];
      let text = textOf(step, index);
      if (usual && cases && isInside) {
        text = cases === "assumed" ? usual.text : `${usual.holds} ? ${usual.text} : ${text}`;
        if (cases === "assumed") parts.inside += `unusual += ${usual.holds} ? 0 : 1;\n`;
      }
      parts[isInside ? "inside" : "before"] += declare(step, index, text);
    });
    return parts;
  }

  /**
   * The statements for a GPU thread that handles `count` packs, numbered by the MSL variable `k`. It should run `loads`
   * for all of them before `rest` for any, since memory is only fast with many requests in flight. `rest` is for one
   * element of a pack, and `stores` follows the last.
   */
  inBatches(position: Position, count: number, packing: Packing = UNPACKED): Batches {
    const parts = { declarations: "", loads: "", rest: "", stores: "" };
    const ofElement: Position = (array) => position(array) + packing.step(array);
    this.#steps.forEach((step, index) => {
      const { access } = step;
      if (access) {
        parts.declarations += `${packing.typeOf(access.type)} loaded${index}[${count}];\n`;
        parts.loads += packing.load(`loaded${index}[k]`, access, position(access.array));
      }
      parts.rest += declare(step, index, access ? packing.element(`loaded${index}[k]`) : step.text(ofElement));
    });
    for (const { step, to } of this.#shared) {
      parts.declarations += `${packing.typeOf(to.type)} kept${step};\n`;
      parts.rest += `${packing.element(`kept${step}`)} = ${to.type}(v${step});\n`;
      parts.stores += packing.store(`kept${step}`, to, position(to.array));
    }
    return parts;
  }
}

/** A bit for each array that has a stride. */
export const movingAlong = (strides: readonly number[]): number =>
  strides.reduce((bits, stride, array) => (stride === 0 ? bits : bits | (1 << array)), 0);

export type Loop = Readonly<Record<"before" | "inside", string>>;

export type Batches = Readonly<Record<"declarations" | "loads" | "rest" | "stores", string>>;

export const isStillShared = ({ isShared, form }: Value): boolean => isShared && form.kind === "computed";

function declare({ type, access }: Step, index: number, text: string): string {
  return `${type} v${index} = ${!access || access.type === type ? text : `${type}(${text})`};\n`;
}

keepHiddenClass(
  new Fused(
    new Shader({} as Device, ""),
    new Trace({ form: { kind: "constant", scalar: 0 }, dtype: "float32" } as Value),
  ),
);
