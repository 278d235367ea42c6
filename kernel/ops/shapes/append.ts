// A tensor that `concat` extends again and again, as a decoder's cache is, gets room to grow. It is then a window on a
// longer buffer, and new elements go just past its end. No window reaches there, so no value that anyone holds changes.

import type { Buffer } from "../../device/buffer.js";
import { inheritChecks } from "../../graph/checks.js";
import { runsOnce, writeInto } from "../../graph/evaluate.js";
import { contiguousStrides, MAX_ELEMENTS, sizeOf, type Shape } from "../../graph/shape.js";
import { allocate, Value, type Stored } from "../../graph/value.js";
import { concat, joinedShape } from "./concat.js";

/** What counts as a step of growth: a few rows onto several times as many, or any number onto far more. */
const STEP = { mostRows: 16, leastRatio: 3, leastRatioOfMany: 16 };
/** The room is a share of the length, so that copies cost a fixed share of the work. */
const ROOM = { share: 1 / 4, doublesUpTo: 64, mostBytes: 64 << 20 };

interface Growth {
  readonly axis: number;
  /** Of the whole buffer. */
  readonly shape: Shape;
  readonly strides: readonly number[];
  /** How far along the axis it has been written. */
  filled: number;
}

const growths = new WeakMap<Buffer, Growth>();

const baseOf = (value: Value): Value | undefined => (value.form.kind === "view" ? value.form.base : value);

function noteGrowth({ form, shape }: Value, axis: number, filled: number): void {
  if (form.kind === "stored") growths.set(form.buffer, { axis, shape, strides: contiguousStrides(shape), filled });
}

/** The growth of the value's buffer, if the value is its last rows along `axis`. */
function growthEndingWith(value: Value, axis: number): Growth | undefined {
  const [{ form, shape }, base] = [value, baseOf(value)];
  const growth = base?.form.kind === "stored" ? growths.get(base.form.buffer) : undefined;
  if (growth?.axis !== axis || shape.length !== growth.shape.length) return undefined;
  const [strides, offset] = form.kind === "view" ? [form.strides, form.offset] : [growth.strides, 0];
  const isAligned = shape.every(
    (length, at) =>
      (at === axis || length === growth.shape[at]) && (length === 1 || strides[at] === growth.strides[at]),
  );
  return isAligned && offset === (growth.filled - shape[axis]) * growth.strides[axis] ? growth : undefined;
}

/** Writes `part` after the filled rows of `base`, and shows the last of them all as `shape`. */
function extend(base: Value, part: Value, shape: Shape, checks: Value["checks"]): Value {
  const { device, dtype, form } = base;
  const { buffer, owner = base } = form as Stored;
  const growth = growths.get(buffer)!;
  const { axis, strides, filled } = growth;
  // Before the write, so that an interrupt cannot leave the same rows to be claimed twice.
  growth.filled += part.shape[axis];
  writeInto(base, { strides, offset: filled * strides[axis] }, part);
  // Shorter windows keep their base, and so do not take on the faults that the new rows may have.
  const own =
    checks === base.checks ? base : new Value(device, dtype, base.shape, { ...form, owner } as Stored, checks);
  const offset = (growth.filled - shape[axis]) * strides[axis];
  return new Value(device, dtype, shape, { kind: "view", base: own, strides, offset }, checks);
}

/** `concat`, which may extend the first part where it lies. */
export function append(parts: readonly Value[], given: number): Value {
  // A plan or a replay would write to the same place each time.
  if (!runsOnce() || parts.length !== 2) return concat(parts, given);
  const [first, part] = parts;
  const { axis, shape } = joinedShape(parts, given);
  const rows = part.shape[axis];
  const isStep =
    part.size > 0 && first.shape[axis] >= (rows <= STEP.mostRows ? STEP.leastRatio : STEP.leastRatioOfMany) * rows;
  if (!isStep || part.dtype !== first.dtype) return concat(parts, axis);

  const growth = growthEndingWith(first, axis);
  // The buffer is never filled. A window on all of it would count as its owner, and could be written to.
  if (growth && growth.filled + rows < growth.shape[axis]) {
    return extend(baseOf(first)!, part, shape, inheritChecks(parts));
  }
  const wanted = Math.max(Math.ceil(shape[axis] * ROOM.share), Math.min(shape[axis], ROOM.doublesUpTo));
  const room = Math.min(wanted, Math.floor((ROOM.mostBytes * rows) / part.byteLength));
  const roomy = shape.with(axis, shape[axis] + room);
  if (!growth || room <= rows || sizeOf(roomy) > MAX_ELEMENTS) {
    const joined = concat(parts, axis);
    noteGrowth(joined, axis, shape[axis]);
    return joined;
  }
  const checks = inheritChecks(parts);
  const base = allocate(first.device, first.dtype, roomy, checks);
  noteGrowth(base, axis, first.shape[axis]);
  writeInto(base, { strides: contiguousStrides(roomy), offset: 0 }, first);
  return extend(base, part, shape, checks);
}
