import "./backends/index.js";
import { strict, strictMethods } from "./base/strict.js";
import { ShaderError as ShaderErrorClass } from "./msl/shader-error.js";
import { Grade } from "./puzzles/grade.js";
import { puzzles } from "./puzzles/index.js";
import { Puzzle } from "./puzzles/puzzle.js";

export { metal, type DeviceName, type Metal } from "./device/metal.js";
export type { Arguments } from "./device/arguments.js";
export type { Buffer } from "./device/buffer.js";
export type { BufferOffset } from "./device/buffer-offset.js";
export type { CompileOptions, Device } from "./device/device.js";
export type { Event, Fence, SharedEvent } from "./device/events.js";
export type { GridOptions } from "./device/grid.js";
export type { Kernel, KernelParameter } from "./device/kernel.js";
export type { Library } from "./device/library.js";
export type { CommandBuffer, Queue } from "./device/queue.js";
export type { BenchmarkResult } from "./device/inspection/benchmark.js";
export type { CheckResult, Finding } from "./device/inspection/check.js";
export type { DebugOptions, DebugRun } from "./device/debug/debug-run.js";
export type { DebugStep } from "./device/debug/debug-step.js";
export type { Trace } from "./device/inspection/trace.js";
export type { Sampler } from "./device/sampler.js";
export type { ShaderType } from "./device/shader-type.js";
export type { Texture } from "./device/texture.js";
export type { Provenance } from "./base/provenance/provenance.js";
export { tensor, Tensor, type DType } from "./tensor/index.js";
export { nn, Module } from "./nn/index.js";
export { sampling, Distribution, type SamplingOptions } from "./generate/index.js";
export { puzzles, type Grade, type Puzzle } from "./puzzles/index.js";
export { models, type PretrainedModel } from "./models/index.js";
export { coreml } from "./coreml/index.js";
export { experiment, type Run } from "./experiment/index.js";

/** A shader that does not compile, or that faulted as it ran. */
const ShaderError = strict("ShaderError", ShaderErrorClass);
type ShaderError = ShaderErrorClass;
export { ShaderError };

strict("puzzles", puzzles);
strictMethods(Puzzle, Grade);
