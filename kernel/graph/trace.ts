import type { Buffer } from "../device/buffer.js";
import type { Stored, Value } from "./value.js";
import type { ScalarArgument } from "./live-scalar.js";
import { keepHiddenClass } from "../base/hidden-classes.js";

const MOST_NAMES = 5;
const NO_OTHERS: readonly Value[] = [];

/** A value's unevaluated operations, and what a shader that inlines them has to be given. */
export class Trace {
  /** Operands come before their uses, and each value's `step` is its place here. */
  readonly steps: Value[] = [];
  /** In the order of the steps that read them. */
  readonly buffers: Buffer[] = [];
  /** The constants, and the offsets of the views, in the order of the steps. */
  readonly scalars: ScalarArgument[] = [];

  /** Any `others` broadcast to the root. */
  constructor(
    readonly root: Value,
    readonly others: readonly Value[] = NO_OTHERS,
  ) {
    root.graph?.resolve(root);
    for (const other of others) other.graph?.resolve(other);
    this.#visit(root);
    for (const other of others) this.#visit(other);
  }

  /** The operations, for a profile. */
  get name(): string | undefined {
    const names = new Set(this.steps.flatMap(({ form }) => (form.kind === "computed" ? [form.name] : [])));
    if (names.size > 1) names.delete("astype");
    return names.size > 0
      ? [...names].slice(0, MOST_NAMES).join(", ") + (names.size > MOST_NAMES ? ", …" : "")
      : undefined;
  }

  #visit(value: Value): void {
    if (this.steps[value.step] === value) return;
    const { form } = value;
    if (form.kind === "computed") {
      for (const operand of form.operands) this.#visit(operand);
      if (form.table) this.buffers.push((form.table.form as Stored).buffer);
    } else if (form.kind === "constant") {
      this.scalars.push(form.scalar);
    } else {
      const base = form.kind === "view" ? form.base : value;
      if (base) this.buffers.push((base.form as Stored).buffer);
      this.scalars.push(form.kind === "view" ? form.offset : 0);
    }
    value.step = this.steps.push(value) - 1;
  }
}

keepHiddenClass(new Trace({ form: { kind: "constant", scalar: 0 } } as Value));
