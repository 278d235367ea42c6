// What stands for each of the library's values when two runs are compared: its data, without its device or its timings.

import { inspect } from "node:util";
import { Buffer } from "../../device/buffer.js";
import { DebugRun } from "../../device/debug/debug-run.js";
import { DebugStep } from "../../device/debug/debug-step.js";
import { Device } from "../../device/device.js";
import { BenchmarkResult } from "../../device/inspection/benchmark.js";
import { Trace } from "../../device/inspection/trace.js";
import { Texture } from "../../device/texture.js";
import { Generation, Grade, Model, Module, PretrainedModel } from "../../display/views/lazy-classes.js";
import { Profile, Puzzle, State } from "../../display/views/lazy-classes.js";
import { recording } from "./format.js";
import { type Elements, Numbers, type Sketch, TensorNumbers } from "./numbers.js";
import { Provenance } from "../../base/provenance/provenance.js";
import { Distribution } from "../../sampling/distribution.js";
import { DTYPES, type DType } from "../../graph/dtype.js";
import { verify } from "../../graph/checks.js";
import { download, evaluate } from "../../graph/evaluate.js";
import { decode } from "../../graph/host/elements.js";
import { FIELDS } from "../../tensor/parameters/owners.js";
import { sketchOnDevice } from "./sketch.js";
import { Tensor } from "../../tensor/tensor.js";
import { TensorProfile } from "../../tensor/profile.js";

/** Smaller arrays are summed on the host, which takes a millisecond or two and needs no shader. */
const LEAST_ON_DEVICE = 2 ** 17;

function ofTensor(tensor: Tensor): Numbers {
  const value = Tensor.anyValueFor("display", tensor);
  const { dtype } = value;
  // The parts of complex numbers are compared one by one.
  const [parts, partDType] = dtype === "complex64" ? [2, "float32" as const] : [1, dtype];
  const [shape, size] = [parts > 1 ? [...value.shape, parts] : value.shape, value.size * parts];
  const read = (): Elements => decode(download(value), dtype);
  // The sketch on a device has only the range and the digits of float32.
  if (size < LEAST_ON_DEVICE || dtype === "float64") return new TensorNumbers(dtype, shape, read);
  const sketch = (blocks: number): Sketch => {
    const found = sketchOnDevice(evaluate(value), partDType, size, blocks);
    verify(value.checks);
    return found;
  };
  return new TensorNumbers(dtype, shape, read, sketch, (start, count) =>
    decode(download(value, start / parts, count / parts), dtype),
  );
}

/** A buffer has no element type, so its bits must be the same. */
function ofBuffer(buffer: Buffer): Numbers {
  const dtype: DType = buffer.byteLength % 4 === 0 ? "uint32" : "uint8";
  const size = buffer.byteLength / DTYPES[dtype].bytes;
  const read = (): Elements => buffer.read(DTYPES[dtype].array as Uint8ArrayConstructor);
  if (size < LEAST_ON_DEVICE) return new Numbers(dtype, [size], read);
  return new Numbers(dtype, [size], read, (blocks) => sketchOnDevice(buffer, dtype, size, blocks));
}

function ofTexture(texture: Texture): Numbers {
  const { format, arrayLength, depth, height, width, layout } = texture;
  return new Numbers(format, [arrayLength * depth, height, width, layout.channels], () => texture.read() as Elements);
}

function ofDistribution({ token, tokenIds, probabilities, explanation }: Distribution): object {
  const { lines, draw } = explanation;
  const labels = JSON.stringify(lines.map((line) => [line.token?.label ?? line.token?.id, line.fate]));
  return { token, tokenIds, probabilities, before: lines.map(({ before }) => before), draw, labels };
}

/** In columns, since it may have 200,000 accesses. */
function ofTrace(trace: Trace): object {
  // Only these fields, so that a notebook that was saved before a trace had others still matches.
  const { kernel, threads, threadgroup, memories, accesses, truncated, counts, coalescing } = trace;
  const names = ["thread", "phase", "memory", "index", "line"] as const;
  const columns = names.map((name) => [name, Uint32Array.from(accesses, (access) => access[name])]);
  return {
    kernel,
    threads,
    threadgroup,
    memories,
    accesses: { ...Object.fromEntries(columns), kinds: accesses.map(({ kind }) => kind[0]).join("") },
    truncated,
    counts,
    coalescing,
  };
}

/** Its way through the code, and where that ended. All of its values may be many millions. */
function ofDebugRun({ steps, ...facts }: DebugRun): object {
  const lines = Uint32Array.from(steps, ({ line }) => line);
  const active = Uint32Array.from(steps, ({ threads }) => threads.length);
  return { ...facts, lines, active, values: { ...steps.at(-1)?.values } };
}

export function plainDataOf(value: object): unknown {
  if (value instanceof Tensor) return value.disposed ? undefined : ofTensor(value);
  if (value instanceof Buffer) return value.disposed ? undefined : ofBuffer(value);
  if (value instanceof Texture) return value.buffer.disposed ? undefined : ofTexture(value);
  if (value instanceof Distribution) return ofDistribution(value);
  if (value instanceof DebugRun) return ofDebugRun(value);
  if (value instanceof DebugStep) return { line: value.line, threads: value.threads.length };
  if (value instanceof Trace) return ofTrace(value);
  // Only what its card shows, since its weights may be many gigabytes. The provenance has their files.
  if (value instanceof PretrainedModel) return { layers: String(value), config: value.config };
  if (value instanceof Module) {
    // Not state(), which refuses a layer that cannot be saved whole.
    const state = Object.fromEntries(value[FIELDS]().map(({ name, tensor }) => [name, tensor]));
    return { layers: String(value), state };
  }
  if (value instanceof Generation) {
    const { prompt, text, tokenIds, stopReason } = value;
    return { prompt, text, tokenIds, stopReason };
  }
  if (value instanceof Model) return { model: inspect(value), operations: value.operationCounts };
  // Only the verdicts are recorded, since a puzzle's inputs need not follow the seed.
  if (value instanceof Grade)
    return { title: value.title, verdicts: value.verdicts.map(({ name, ok }) => `${name}: ${ok}`) };
  if (value instanceof BenchmarkResult) return { benchmark: value.kernel, bytes: value.bytes };
  if ((value instanceof Puzzle || value instanceof State) && recording.format > 1) return inspect(value);
  if (value instanceof Profile || value instanceof TensorProfile) return "a profile";
  // These are compared as provenance.
  if (value instanceof Device) return "a device";
  return value instanceof Provenance ? "the provenance" : undefined;
}
