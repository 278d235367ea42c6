// Tells `tensor.compile` where the function that it is tracing gets its tensors, and where it leaves them.

import { DynamicVariable } from "../../base/dynamic-variable.js";

export interface Listener {
  made(tensor: object): void;
  used(tensor: object): void;
  /** Call before a layer's fields are read or changed. */
  noteLayer(layer: object): void;
  /**
   * Call before a place that holds a tensor is read or changed. Each replay takes the tensor that is there, and leaves
   * the new one. If no program can reach the place, `isPrivate` lets the replay dispose of the old one.
   */
  notePlace(holder: object, key: unknown, isPrivate: boolean): void;
}

export const listener = new DynamicVariable<Listener | undefined>(undefined);
