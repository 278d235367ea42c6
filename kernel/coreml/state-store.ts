import type { Device } from "../device/device.js";
import type { DType } from "../graph/dtype.js";
import { NO_CHECKS } from "../graph/checks.js";
import { CLEAR, issue } from "../graph/commands.js";
import { copyOf, evaluate, fill } from "../graph/evaluate.js";
import { allocate, scoped, type Value } from "../graph/value.js";
import type { Feature } from "./format/description.js";

/** Where a state's arrays are kept. They start as zeros. */
export interface StateStore {
  /** A copy, which belongs to the current scope. */
  read(feature: Feature): Value;
  write(feature: Feature, value: Value): void;
  reset(): void;
  dispose(): void;
}

/** In tensors, which our own runtime changes in place. */
export class DeviceState implements StateStore {
  readonly values: ReadonlyMap<string, Value>;

  constructor(device: Device, features: readonly Feature[]) {
    const make = ({ name, dtype, shape }: Feature): [string, Value] => [
      name,
      allocate(device, dtype as DType, shape!).retain(),
    ];
    this.values = scoped(() => new Map(features.map(make)));
    this.reset();
  }

  read({ name }: Feature): Value {
    return copyOf(this.values.get(name)!);
  }

  write({ name }: Feature, value: Value): void {
    const own = this.values.get(name)!;
    fill(evaluate(own), value);
    own.checks = value.checks;
  }

  reset(): void {
    for (const value of this.values.values()) {
      issue(CLEAR, [evaluate(value)]);
      value.checks = NO_CHECKS;
    }
  }

  dispose(): void {
    for (const value of this.values.values()) evaluate(value).dispose();
  }
}
