import { Distribution } from "../sampling/distribution.js";
import { Tensor } from "../tensor/tensor.js";
import { drawDistribution } from "./draw-distribution.js";
import { drawTensor } from "./draw-tensor.js";

/** The MIME bundle of a value that has a picture of its own. */
export function draw(value: unknown): Record<string, unknown> | undefined {
  if (value instanceof Tensor) return drawTensor(value);
  if (value instanceof Distribution) return drawDistribution(value);
  return undefined;
}
