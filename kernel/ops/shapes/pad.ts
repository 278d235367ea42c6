import { checkChoice, quote } from "../../base/validate.js";
import { isScalar, type Scalar } from "../../graph/dtype.js";
import { constant, type Value } from "../../graph/value.js";
import { converterTo } from "../../graph/host/elements.js";
import { checkShape, formatShape, type Shape } from "../../graph/shape.js";
import { checkCallOptions } from "../../graph/usage.js";
import { stepListener } from "../../graph/steps.js";
import { gather } from "../indexing/gather.js";
import { indicesFromHost } from "../indexing/indices.js";
import { concat } from "./concat.js";
import { along, slice, sliceUpdate } from "./slice.js";
import { broadcastTo } from "./views.js";

/** How much to add before and after each axis. */
export type Widths = readonly (readonly [before: number, after: number])[];

function paddedShape({ shape }: Value, widths: Widths): Shape {
  return checkShape(
    "pad",
    shape.map((length, axis) => widths[axis][0] + length + widths[axis][1]),
  );
}

export function padWith(value: Value, widths: Widths, filler: Scalar): Value {
  if (stepListener.current) return stepListener.current.note("pad", padWith, value, widths, filler);
  if (widths.every(([before, after]) => before + after === 0)) return value;
  const background = constant(
    value.device,
    value.dtype,
    paddedShape(value, widths),
    converterTo("pad", value.dtype)(filler),
  );
  return sliceUpdate(
    background,
    widths.map(([before], axis) => [before, before + value.shape[axis]]),
    value,
  );
}

const modulo = (x: number, period: number): number => ((x % period) + period) % period;

/** NumPy's modes: the index that stands in for one outside an axis. */
const PAD_MODES = {
  edge: (index: number, length: number) => Math.min(Math.max(index, 0), length - 1),
  wrap: modulo,
  reflect: (index: number, length: number) => length - 1 - Math.abs(modulo(index, 2 * length - 2 || 1) - length + 1),
};

function padFromWithin(value: Value, widths: Widths, mode: keyof typeof PAD_MODES): Value {
  const shape = paddedShape(value, widths);
  return widths.reduce((padded, [before, after], axis) => {
    const length = value.shape[axis];
    if (before + after === 0) return padded;
    if (length === 0) throw new RangeError(`pad: axis ${axis} of shape ${formatShape(value.shape)} is empty.`);
    if (mode === "edge" || Math.max(before, after) < length) {
      // Each border is then one view.
      const border = (start: number, width: number): Value => {
        const step = mode === "reflect" ? -1 : 1;
        const stop = start + step * (mode === "edge" ? 1 : width);
        return broadcastTo(
          slice(padded, along(axis, [start, stop < 0 ? null : stop, step])),
          padded.shape.with(axis, width),
        );
      };
      const parts = [
        before > 0 && border(PAD_MODES[mode](-before, length), before),
        padded,
        after > 0 && border(PAD_MODES[mode](length, length), after),
      ];
      return concat(
        parts.filter((part) => part !== false),
        axis,
      );
    }
    const indices = Int32Array.from({ length: shape[axis] }, (_, i) => PAD_MODES[mode](i - before, length));
    return gather(padded, indicesFromHost("pad", padded, axis, indices), axis);
  }, value);
}

export type PadWidths = number | Widths[number] | Widths;

export interface PadOptions {
  /** "constant" by default. The others are NumPy's too. */
  readonly mode?: "constant" | keyof typeof PAD_MODES;
  /** The constant; 0 by default. */
  readonly value?: Scalar;
}

export function pad(value: Value, given: PadWidths, options: PadOptions): Value {
  checkCallOptions("pad", options, ["mode", "value"]);
  const mode = checkChoice("pad", "mode", options.mode ?? "constant", ["constant", "edge", "reflect", "wrap"]);
  const filler = options.value ?? 0;
  if (!isScalar(filler)) throw new TypeError(`pad: value must be a number, but is ${quote(filler)}.`);
  const isPair = (pair: unknown): boolean =>
    Array.isArray(pair) && pair.length === 2 && [...pair].every((width) => Number.isSafeInteger(width) && width >= 0);
  const shared = typeof given === "number" ? [given, given] : given;
  const widths = (isPair(shared) ? value.shape.map(() => shared) : shared) as Widths;
  if (!Array.isArray(widths) || widths.length !== value.shape.length || ![...widths].every(isPair)) {
    throw new RangeError(
      `pad: shape ${formatShape(value.shape)} takes one width, or [before, after] for each axis, not ${quote(given)}.`,
    );
  }
  return mode === "constant" ? padWith(value, widths, filler) : padFromWithin(value, widths, mode);
}
