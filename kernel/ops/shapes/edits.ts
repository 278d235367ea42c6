// A value that is updated again and again, a little at a time, is not copied for each update. In plain code the new
// value takes over the memory (graph/version.ts), and a plan drops a copy whose source is not needed (graph/copies.ts).

import type { Buffer } from "../../device/buffer.js";
import { inheritChecks } from "../../graph/checks.js";
import { copyOf, evaluate, fill, keep, runsOnce, stored, wholeBase } from "../../graph/evaluate.js";
import { acquire } from "../../graph/commands.js";
import type { Outline } from "../../graph/primitive.js";
import { Value } from "../../graph/value.js";
import { Version, type Undo } from "../../graph/version.js";
import type { Part } from "../../graph/windows.js";

/** A part is small if the whole is this many times as large. */
const LEAST_RATIO = 16;
/** Copying less takes no longer than the launches that would avoid it. */
const LEAST_BYTES = 32 << 10;

export const isSmallPart = (size: number, whole: Pick<Value, "size" | "byteLength">): boolean =>
  size > 0 && size * LEAST_RATIO <= whole.size && whole.byteLength >= LEAST_BYTES;

const baseOf = (value: Value): Value => (value.form.kind === "view" && value.form.base) || value;

export const wasEdited = (value: Value): boolean => baseOf(value).edits > 0;

/** Whether the value comes from several small edits in a row, and so is likely to get another. */
const isBeingEdited = (value: Value): boolean => baseOf(value).edits > 1;

/** Has a small part of a value that is being edited stored, so that it does not hold on to that version of the whole. */
export function setApart(part: Value, whole: Value): Value {
  if (!isBeingEdited(whole) || !isSmallPart(part.size, baseOf(whole))) return part;
  const source = runsOnce() && elsewhere(part);
  if (!source) return keep(part);
  const buffer = acquire(part.device, part.byteLength);
  fill(buffer, source);
  part.settle(buffer);
  return part;
}

/** The elements of a view on a superseded version, if they can be had without restoring it. */
function elsewhere({ device, dtype, shape, form }: Value): Value | undefined {
  if (form.kind !== "view" || form.base?.form.kind !== "stored") return undefined;
  const { buffer } = form.base.form;
  const found = buffer instanceof Version ? buffer.find({ ...form, shape }) : undefined;
  if (!(found instanceof Version)) return found;
  return new Value(device, dtype, shape, { ...form, base: borrowing(form.base, found) });
}

/** Notes that `result` is `value` with `size` elements changed or added. */
export function noteEdit(result: Value, value: Value, size: number): Value {
  if (isSmallPart(size, value)) result.edits = baseOf(value).edits + 1;
  return result;
}

/** A way to change a part of a value. `Place` says which part, and `inputs` are the values that it needs for that. */
export interface Editor<Place> {
  /** The whole new value, as a primitive gives it. */
  copy(value: Value, update: Value, place: Place, inputs: readonly Value[]): Value;
  read(value: Value, place: Place, inputs: readonly Value[]): Value;
  /** The part, if it is one among the row-major elements. */
  window?(place: Place): Part;
  /** `old` is what `read` gave. With none, the part is to be replaced, whatever `place` says. */
  write(target: Value, update: Value, place: Place, inputs: readonly Value[], old?: Value): void;
}

/** The extra reference leaves the buffer to its owner. */
function borrowing({ dtype, shape }: Outline, buffer: Buffer): Value {
  return new Value(buffer.device, dtype, shape, { kind: "stored", buffer }).retain();
}

/** Made apart, so that the closure keeps no other value alive. */
function undoing<Place>(editor: Editor<Place>, place: Place, { dtype, shape }: Value, saved: Value[]): Undo {
  const run = (copy: Buffer): void => editor.write(borrowing({ dtype, shape }, copy), saved[0], place, saved.slice(1));
  return { saved, part: editor.window?.(place), run };
}

/** `value` with a part changed. `update` has the shape of the part. */
export function edit<Place>(
  editor: Editor<Place>,
  value: Value,
  update: Value,
  place: Place,
  inputs: readonly Value[] = [],
): Value {
  if (!runsOnce() || !wasEdited(value) || !isSmallPart(update.size, value)) {
    return noteEdit(editor.copy(value, update, place, inputs), value, update.size);
  }
  value.graph?.resolve(value);
  for (const input of [update, ...inputs]) input.graph?.resolve(input);
  const old = stored(editor.read(value, place, inputs));
  const current = wholeBase(value) && evaluate(value);
  let version: Version;
  if (current instanceof Version && current.canHandOn) {
    const saved = [old, ...inputs.map((input) => (input.form.kind === "stored" ? input : copyOf(input)))];
    version = current.handOn(undoing(editor, place, value, saved));
  } else {
    version = new Version(acquire(value.device, value.byteLength));
    fill(version, value);
  }
  const checks = inheritChecks([value, update, ...inputs]);
  const result = new Value(value.device, value.dtype, value.shape, { kind: "stored", buffer: version }, checks);
  editor.write(result, update, place, inputs, old);
  return noteEdit(result, value, update.size);
}
