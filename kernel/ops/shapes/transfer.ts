import type { Device } from "../../device/device.js";
import { download, upload } from "../../graph/evaluate.js";
import { tape } from "../../graph/tape.js";
import type { Value } from "../../graph/value.js";

export function moveTo(value: Value, device: Device): Value {
  if (device === value.device) return value;
  const moved = upload(device, value.dtype, value.shape, download(value));
  return tape(moved, [value], [(gradient) => moveTo(gradient, value.device)]);
}
