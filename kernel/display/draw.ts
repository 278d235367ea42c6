import { Buffer } from "../device/buffer.js";
import { Device } from "../device/device.js";
import { Kernel } from "../device/kernel.js";
import { Library } from "../device/library.js";
import { Texture } from "../device/texture.js";
import { Module } from "../nn/index.js";
import { Distribution } from "../sampling/distribution.js";
import { Tensor } from "../tensor/tensor.js";
import { drawComparison } from "./compare-distributions.js";
import { drawDistribution } from "./draw-distribution.js";
import { drawBuffer, drawDevices, drawKernel, drawLibrary, drawTexture } from "./draw-resources.js";
import { drawTensor } from "./draw-tensor.js";
import { drawTree, leavesOf } from "./draw-tree.js";
import { dataEntries, isPlainObject, isRecords } from "./records.js";

const MOST_COMPARED = 8;

function drawCollection(value: unknown): Record<string, unknown> | undefined {
  const isList = Array.isArray(value);
  const members = (isList && value.length <= MOST_COMPARED) || isPlainObject(value) ? dataEntries(value) : [];
  const holdsOnly = (kind: typeof Device | typeof Distribution): boolean =>
    members.length > 0 && members.length <= MOST_COMPARED && members.every(([, member]) => member instanceof kind);
  if (isList && holdsOnly(Device)) return drawDevices(value);
  if (holdsOnly(Distribution))
    return drawComparison(members.map(([key, one]) => [isList ? "" : key, one as Distribution]));
  const leaves = leavesOf(value);
  // Records of scalars, such as a log of losses, read better as their own table.
  if (!leaves || (isRecords(value) && leaves.every(([, leaf]) => !(leaf instanceof Tensor) || leaf.size === 1)))
    return undefined;
  const bundle = drawTree(leaves);
  return value instanceof Module ? { ...bundle, "text/plain": String(value) } : bundle;
}

/** The MIME bundle of a value that has a picture of its own. */
export function draw(value: unknown): Record<string, unknown> | undefined {
  if (value instanceof Tensor) return drawTensor(value);
  if (value instanceof Distribution) return drawDistribution(value);
  if (value instanceof Device) return drawDevices([value]);
  if (value instanceof Buffer) return drawBuffer(value);
  if (value instanceof Texture) return drawTexture(value);
  if (value instanceof Kernel) return drawKernel(value);
  if (value instanceof Library) return drawLibrary(value);
  return drawCollection(value);
}
