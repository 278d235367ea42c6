import { Buffer } from "../device/buffer.js";
import type { Device } from "../device/device.js";
import { inheritChecks } from "../graph/checks.js";
import { acquire, checksFrom, recorder } from "../graph/commands.js";
import { bounded, Value } from "../graph/value.js";
import { sizeOf } from "../graph/shape.js";
import { Tensor, type TensorLike } from "../tensor/tensor.js";
import { resolveSettings, type SamplingOptions, type Settings } from "./options.js";
import { explainFaults, REPORT_BYTES } from "./report.js";
import { runSampler, type StepDraws } from "./sampler.js";

const MAX_MAPPED_BYTES = 1 << 16;

/** A GPU writes a small result straight to memory that the host can see, so reading it takes no second trip. */
function resultBuffer(device: Device, byteLength: number): Buffer {
  if (recorder.current) return acquire(device, byteLength);
  return new Buffer(device, device.allocations.allocate(byteLength, byteLength <= MAX_MAPPED_BYTES), "shared");
}

export function drawTokens(logits: Value, settings: Settings, byStep?: StepDraws): Value {
  const { device } = logits;
  const shape = logits.shape.slice(0, -1);
  const reports = resultBuffer(device, sizeOf(shape) * REPORT_BYTES);
  const checks = [...inheritChecks([logits]), ...checksFrom(reports, explainFaults)];
  const buffer = resultBuffer(device, sizeOf(shape) * 4);
  const tokens = new Value(device, "int32", shape, { kind: "stored", buffer }, checks);
  runSampler("sample", logits, settings, tokens, reports, byStep);
  // Looking them up in a table then needs no check.
  return bounded(tokens, { least: 0, most: logits.shape.at(-1)! - 1 });
}

/** Draws one token from each row of logits. The ids, as int32, stay on the device until they are read. */
export function sample(logits: TensorLike, options: SamplingOptions = {}): Tensor {
  return Tensor.build(() => {
    const value = Tensor.valueFor("sample", logits);
    return drawTokens(value, resolveSettings("sample", value.shape, options));
  });
}
