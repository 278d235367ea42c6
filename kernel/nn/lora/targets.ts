// The layers that can take an adapter.

import { quote } from "../../base/validate.js";
import type { Device } from "../../device/device.js";
import type { Tensor } from "../../tensor/tensor.js";
import { Linear, TransposedLinear } from "../layers/basic.js";
import { layerPaths, Module } from "../layers/module.js";
import { QuantizedLinear } from "../layers/quantized.js";
import { MultiHeadAttention } from "../layers/transformer.js";

export interface Target {
  readonly layer: Module;
  readonly path: string;
  readonly inputs: number;
  readonly outputs: number;
  readonly device: Device;
  /** The field of its float weight, which a quantised layer lacks. */
  readonly field: string | undefined;
  /** Whether that is [inputs, outputs]. */
  readonly isTransposed: boolean;
}

/** A subclass with a `forward` of its own would never apply the adapter, unless it calls its parent's. */
function runsAs<Layer extends Module>(layer: Module, type: { prototype: Layer } & Function): layer is Layer {
  if (!(layer instanceof type)) return false;
  return layer.forward === type.prototype.forward || /\bsuper\.forward\b/.test(String(layer.forward));
}

function targetOf(layer: Module, path: string): Target | undefined {
  const withWeight = (field: string, isTransposed: boolean = false): Target => {
    const { shape, device } = Reflect.get(layer, field) as Tensor;
    const [outputs, inputs] = isTransposed ? shape.toReversed() : shape;
    return { layer, path, inputs, outputs, device, field, isTransposed };
  };
  if (runsAs(layer, Linear)) return withWeight("weight");
  if (runsAs(layer, TransposedLinear)) return withWeight("weight", true);
  if (runsAs(layer, MultiHeadAttention)) return withWeight("inProjWeight");
  if (!(layer instanceof QuantizedLinear)) return undefined;
  const { inputs, outputs, scales } = layer;
  return { layer, path, inputs, outputs, device: scales.device, field: undefined, isTransposed: false };
}

/** Every linear layer in a model. */
export function targetsIn(operation: string, model: unknown): Target[] {
  if (!(model instanceof Module)) throw new TypeError(`${operation}: expected an nn.Module, but got ${quote(model)}.`);
  return [...layerPaths(model)].flatMap(([layer, path]) => targetOf(layer as Module, path) ?? []);
}
