// Runs a tape backwards.

import { astype, widen } from "../elementwise/apply.js";
import { add } from "../elementwise/elementwise.js";
import { sum } from "../reduce/reduce.js";
import { reshape } from "../shapes/views.js";
import { CONVERT } from "../../graph/code.js";
import type { DType } from "../../graph/dtype.js";
import { autocastDType } from "../../graph/precision.js";
import { sameShape } from "../../graph/shape.js";
import { isTaping, releaseEntry, type Tape, type TapeEntry } from "../../graph/tape.js";
import { constant, releaseWithScope, scoped, type Value } from "../../graph/value.js";
import { composeWindows, type Part } from "../../graph/windows.js";
import { assemble, type Piece } from "./pieces.js";
import { real } from "../elementwise/complex.js";
import { keepHiddenClass } from "../../base/hidden-classes.js";

/** A half that was only widened comes back as it was, and so needs no copy. */
function narrowed(gradient: Value, dtype: DType): Value {
  const { form } = gradient;
  const isWidened = form.kind === "computed" && form.code === CONVERT && gradient.dtype === "float32";
  return isWidened && form.operands[0].dtype === dtype && !isTaping() ? form.operands[0] : astype(gradient, dtype);
}

/** Sums a gradient over the axes along which its input was broadcast, and gives it the input's dtype. */
function fitted(given: Value, input: Value): Value {
  const gradient = input.dtype === "complex64" ? given : real(given);
  if (sameShape(gradient.shape, input.shape)) return narrowed(gradient, input.dtype);
  const added = gradient.shape.length - input.shape.length;
  const axes = [...gradient.shape.keys()].filter((axis) => gradient.shape[axis] !== (input.shape[axis - added] ?? 1));
  const total = axes.length > 0 ? sum(widen(gradient), { axes }) : gradient;
  return reshape(astype(total, input.dtype), input.shape);
}

/** What has reached each value so far. It holds a reference to each gradient. */
class Gradients {
  readonly #dense = new Map<Value, Value>();
  readonly #pieces = new Map<Value, Piece[]>();

  add(value: Value, gradient: Value): void {
    const earlier = this.#dense.get(value);
    this.#dense.set(value, (earlier ? add(earlier, gradient) : gradient).retain());
    earlier?.release();
  }

  addPiece(value: Value, piece: Piece): void {
    piece.gradient.retain();
    if (this.#pieces.has(value)) this.#pieces.get(value)!.push(piece);
    else this.#pieces.set(value, [piece]);
  }

  /** Hands a value's whole gradient to the current scope. */
  take(value: Value): Value | undefined {
    const dense = this.takeDense(value);
    return this.#pieces.has(value) ? assemble(this.#takePieces(value), value.shape, dense) : dense;
  }

  takeDense(value: Value): Value | undefined {
    const gradient = this.#dense.get(value);
    this.#dense.delete(value);
    return gradient && releaseWithScope(gradient);
  }

  /** Passes the pieces of a view's gradient on to its input, unless they have to be assembled anyway. */
  passPieces(view: Value, input: Value, whole: () => Part): void {
    const parts = this.#pieces.get(view)?.map(({ part }) => composeWindows(whole(), part));
    if (!parts?.every((part) => part !== undefined) || this.#dense.has(view)) return;
    this.#takePieces(view).forEach(({ gradient }, at) => this.addPiece(input, { gradient, part: parts[at] }));
  }

  #takePieces(value: Value): Piece[] {
    const pieces = this.#pieces.get(value)!;
    this.#pieces.delete(value);
    for (const { gradient } of pieces) releaseWithScope(gradient);
    return pieces;
  }
}

function passBack({ outputs, inputs, rule, part }: TapeEntry, tape: Tape, gradients: Gradients): void {
  if (part) gradients.passPieces(outputs[0], inputs[0], part);
  const given = outputs.map((output) => gradients.take(output));
  if (given.every((gradient) => gradient === undefined)) return;
  const wanted = inputs.map((input) => tape.tracked.has(input));
  const found = rule(given, wanted, (at) => gradients.takeDense(inputs[at]));
  found.forEach((each, at) => each && wanted[at] && gradients.add(inputs[at], fitted(each, inputs[at])));
  if (part && found.length === 0 && outputs[0].size > 0) {
    gradients.addPiece(inputs[0], { gradient: given[0]!, part: part() });
  }
}

/** The gradient of a single number with respect to each of `leaves`. Empties the tape, freeing memory as it goes. */
export function backpropagate(tape: Tape, result: Value, leaves: readonly Value[]): Value[] {
  const gradients = new Gradients();
  gradients.add(result, constant(result.device, result.dtype, result.shape, 1));
  // Each rule works in the dtypes that its operation used.
  return autocastDType.during(undefined, () => {
    for (let entry: TapeEntry | undefined; (entry = tape.entries.pop());) {
      scoped(() => passBack(entry!, tape, gradients));
      releaseEntry(entry);
    }
    const found = new Map([...new Set(leaves)].map((leaf) => [leaf, gradients.take(leaf)]));
    // It is still there if the result depends on no leaf.
    gradients.take(result);
    return leaves.map((leaf) => found.get(leaf) ?? constant(leaf.device, leaf.dtype, leaf.shape, 0));
  });
}

keepHiddenClass(new Gradients());
