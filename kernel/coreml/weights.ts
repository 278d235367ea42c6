import type { Device } from "../device/device.js";
import type { DType } from "../graph/dtype.js";
import { allocate, scoped, type Value } from "../graph/value.js";
import type { Shape } from "../graph/shape.js";

/** Owns a model's constants on its device. */
export class Weights {
  /** As the model's files hold them. */
  fileBytes = 0;
  /** With how many constants each is. */
  readonly #values = new Map<Value, number>();

  constructor(readonly device: Device) {}

  allocate(dtype: DType, shape: Shape): Value {
    return scoped(() => this.keep(allocate(this.device, dtype, shape)));
  }

  keep(value: Value): Value {
    this.#values.set(value.retain(), (this.#values.get(value) ?? 0) + 1);
    return value;
  }

  /** Lets go of a constant that only served to make another. */
  drop(value: Value): void {
    const count = this.#values.get(value)!;
    if (count > 1) this.#values.set(value, count - 1);
    else this.#values.delete(value);
    value.release();
  }

  /** Frees the memory whoever refers to it: plans do, but nothing that a user holds. */
  dispose(): void {
    for (const { form } of this.#values.keys()) if (form.kind === "stored") form.buffer.dispose();
    this.#values.clear();
  }
}
