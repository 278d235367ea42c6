import "./runtime.js";

export { metal, type DeviceName, type Metal } from "./device/metal.js";
export type { Arguments } from "./device/arguments.js";
export type { Buffer } from "./device/buffer.js";
export type { CompileOptions, Device } from "./device/device.js";
export type { Event, Fence, SharedEvent } from "./device/events.js";
export type { GridOptions } from "./device/grid.js";
export type { Kernel, KernelParameter } from "./device/kernel.js";
export type { Library } from "./device/library.js";
export type { CommandBuffer, Queue } from "./device/queue.js";
export type { Sampler } from "./device/sampler.js";
export type { Texture } from "./device/texture.js";
export { ShaderError } from "./msl/shader-error.js";
export { tensor, Tensor, type DType } from "./tensor/index.js";
export { nn, Module } from "./nn/index.js";
export { sampling, Distribution, type SamplingOptions } from "./sampling/index.js";
