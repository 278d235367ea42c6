import { BatchNorm2d } from "../../nn/layers/norms.js";
import type { Tensor } from "../../tensor/tensor.js";

/** `BatchNorm2d`, with its statistics under the names that checkpoints have. */
export class BatchNorm extends BatchNorm2d {
  running_mean: Tensor = this.runningMean;
  running_var: Tensor = this.runningVar;
  protected override readonly buffers = ["running_mean", "running_var"];

  constructor(channels: number) {
    super(channels);
    // A search for tensors passes these by, since they are not enumerable.
    const aliasOf = (name: "running_mean" | "running_var"): PropertyDescriptor => ({
      enumerable: false,
      get: () => this[name],
      set: (tensor: Tensor) => void (this[name] = tensor),
    });
    Object.defineProperties(this, { runningMean: aliasOf("running_mean"), runningVar: aliasOf("running_var") });
  }
}
