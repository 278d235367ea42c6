import type { Device } from "../../device/device.js";
import { checkInteger } from "../../base/validate.js";
import { defineCode } from "../../graph/code.js";
import { compute } from "../../graph/compute.js";
import { constant, positions, type Value } from "../../graph/value.js";
import { formatShape, type Shape } from "../../graph/shape.js";
import { stepListener } from "../../graph/steps.js";
import { where } from "../elementwise/apply.js";

const AT_OR_BELOW = defineCode(([row, column, diagonal]) => `${column} - ${row} <= ${diagonal}`);

/** True where column − row is at most `diagonal`, over the last two axes. */
export function lowerTriangle(device: Device, shape: Shape, diagonal: number): Value {
  if (stepListener.current) return stepListener.current.note("lowerTriangle", lowerTriangle, device, shape, diagonal);
  const along = (axis: number): Value => positions(device, shape, shape.map(() => 0).with(axis, 1));
  return compute("tril", AT_OR_BELOW, "bool", [along(-2), along(-1), constant(device, "int64", [], diagonal)], "int64");
}

/** True on the `width` diagonals that end with `diagonal`: what each query of a sliding window sees. */
export function band(device: Device, shape: Shape, diagonal: number, width: number): Value {
  return where(lowerTriangle(device, shape, diagonal - width), false, lowerTriangle(device, shape, diagonal));
}

export function triangle(operation: "tril" | "triu", value: Value, diagonal: number): Value {
  const { device, shape } = value;
  if (shape.length < 2) throw new RangeError(`${operation}: shape ${formatShape(shape)} has fewer than two axes.`);
  checkInteger(operation, "diagonal", diagonal, -(2 ** 32), 2 ** 32);
  return operation === "tril"
    ? where(lowerTriangle(device, shape, diagonal), value, false)
    : where(lowerTriangle(device, shape, diagonal - 1), false, value);
}
