// What the library exports, known without loading it. Its values are globals in a cell, and its types need no import.

export const LIBRARY_URL: string = new URL("../index.js", import.meta.url).href;

export type LibraryExports = typeof import("../index.js");

/** The compiler checks that this is complete. */
const VALUES: Record<keyof LibraryExports, true> = {
  coreml: true,
  Distribution: true,
  experiment: true,
  metal: true,
  models: true,
  Module: true,
  nn: true,
  puzzles: true,
  sampling: true,
  ShaderError: true,
  Tensor: true,
  tensor: true,
};

export const LIBRARY_VALUES = Object.keys(VALUES) as (keyof LibraryExports)[];

/** A test checks that this is complete. `Buffer` and `Event` are left out, so that in a cell they stay Node's. */
export const LIBRARY_TYPES: readonly string[] = [
  "Arguments",
  "BenchmarkResult",
  "BufferOffset",
  "CheckResult",
  "CommandBuffer",
  "CompileOptions",
  "DebugOptions",
  "DebugRun",
  "DebugStep",
  "Device",
  "DeviceName",
  "DType",
  "Fence",
  "Finding",
  "Grade",
  "GridOptions",
  "Kernel",
  "KernelParameter",
  "Library",
  "Metal",
  "PretrainedModel",
  "Provenance",
  "Puzzle",
  "Queue",
  "Run",
  "Sampler",
  "SamplingOptions",
  "ShaderType",
  "SharedEvent",
  "Texture",
  "Trace",
];
