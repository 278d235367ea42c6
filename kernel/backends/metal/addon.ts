import { existsSync, readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { join } from "node:path";
import { setTimeout } from "node:timers/promises";
import { NeedsSetup, type Size, type TextureShape } from "../../device/backend.js";
import type * as ml from "../../device/core-ml.js";
import { buildLogOf, nativeBuild } from "../host/native-paths.js";

/** One of Apple's objects. It lives until `release`, or until the handle is garbage-collected. */
export interface Handle<Kind extends string> {
  readonly kind?: Kind;
}

/** Work on another thread. */
export interface Job<Result> extends Handle<"job"> {
  readonly result?: Result;
}

export type DeviceHandle = Handle<"device">;
export type BufferHandle = Handle<"buffer">;
export type TextureHandle = Handle<"texture">;
type InQueue = { queue: Handle<"queue"> };
type InState = { state: Handle<"state">; name: string };

export interface DeviceFacts {
  readonly device: DeviceHandle;
  readonly name: string;
  readonly isAppleSilicon: boolean;
  readonly hasUnifiedMemory: boolean;
  readonly maxBufferLength: number;
  readonly recommendedMaxWorkingSetSize: number;
  readonly maxThreadgroupMemoryLength: number;
  readonly maxThreadgroupSize: Size;
}

export interface PipelineFacts {
  readonly pipeline: Handle<"pipeline">;
  /** A kernel's registers limit its threadgroup. */
  readonly maxThreads: number;
  readonly staticThreadgroupMemoryLength: number;
  /** The index that Apple's compiler gave each parameter. */
  readonly bindings: readonly { readonly name: string; readonly index: number; readonly isUsed: boolean }[];
}

export type TextureDescriptor = Omit<TextureShape, "textureType"> & {
  readonly textureType: TextureShape["textureType"] | "buffer";
};

export type Binding = { readonly index: number } & (
  | { readonly kind: "buffer"; readonly object: BufferHandle; readonly offset: number }
  | { readonly kind: "texture" | "sampler"; readonly object: Handle<string> }
  | { readonly kind: "bytes"; readonly bytes: Uint8Array }
  | { readonly kind: "threadgroup"; readonly length: number }
);

export interface GraphOperand {
  readonly shape: readonly number[];
  readonly dtype: string;
}

/** The offsets and lengths of "copy" and "clear" are multiples of four. */
export type Command =
  | { kind: "dispatch"; pipeline: Handle<"pipeline">; bindings: readonly Binding[]; threads: Size; threadgroup: Size }
  | {
      kind: "indirect";
      pipeline: Handle<"pipeline">;
      bindings: readonly Binding[];
      threadgroup: Size;
      buffer: BufferHandle;
      offset: number;
    }
  | { kind: "copy"; from: BufferHandle; fromOffset: number; to: BufferHandle; toOffset: number; length: number }
  | { kind: "clear"; buffer: BufferHandle; length: number }
  | { kind: "toTexture" | "fromTexture"; buffer: BufferHandle; texture: TextureHandle; bytesPerRow: number }
  | { kind: "graph"; graph: Handle<"graph">; operands: readonly (GraphOperand & { buffer: BufferHandle })[] };

export interface Failure {
  readonly error: string;
  /** An MTLCommandBufferError, if the GPU had the work. */
  readonly errorCode?: number;
}

export interface Outcome extends Partial<Failure> {
  readonly startSeconds: number;
  readonly endSeconds: number;
}

/** native/apple. It trusts its arguments. */
export interface Addon {
  hasFinished(call: { job: Job<unknown>; timeoutMs: number }): boolean;
  /** Once, of a job that has finished. Throws the job's error. */
  takeResult<Result>(call: { job: Job<Result> }): Result;
  release(call: { object: Handle<string> }): void;

  /** The default device, or else all. */
  devices(call: object): DeviceFacts[];
  systemVersion(call: object): string;
  /** Undefined when the device is full. "noCopy" memory is whole pages of our own. */
  newBuffer(call: {
    device: DeviceHandle;
    length: number;
    storage: "shared" | "private" | "noCopy";
  }): BufferHandle | undefined;
  /** It keeps the buffer alive. */
  view(call: { buffer: BufferHandle; length: number }): ArrayBuffer;
  copyIn(call: { buffer: BufferHandle; offset: number; bytes: Uint8Array }): void;
  copyOut(call: { buffer: BufferHandle; offset: number; bytes: Uint8Array }): void;
  newTexture(call: { device: DeviceHandle } & TextureDescriptor): TextureHandle | undefined;
  newSampler(
    call: { device: DeviceHandle; normalizedCoordinates: boolean } & Record<"filter" | "s" | "t" | "r", string>,
  ): Handle<"sampler">;

  /** Its error is the compiler's log. */
  newLibrary(call: { device: DeviceHandle; source: string; fastMath: boolean; logs: boolean }): Job<Handle<"library">>;
  /** `maxThreads` is the threadgroup that it must leave room for, or 0. */
  newPipeline(call: {
    library: Handle<"library">;
    name: string;
    constants: readonly { name: string; bytes: Uint8Array }[];
    maxThreads: number;
  }): Job<PipelineFacts>;
  /** The last node is the result. */
  newGraph(call: { nodes: readonly object[] }): Handle<"graph">;

  newQueue(call: { device: DeviceHandle }): Handle<"queue">;
  /** Serial numbers rise, and one that is repeated does nothing. Gives the reason if some commands were left out. */
  commit(call: InQueue & { serial: number; commands: readonly Command[]; logs: boolean }): string | undefined;
  /** Undefined while the batch runs. Forgets earlier batches. */
  outcome(call: InQueue & { serial: number; timeoutMs: number }): Outcome | undefined;
  takeLog(call: InQueue): string[];

  compileModel(call: { from: string; to: string }): Job<void>;
  loadModel(call: { path: string; computeUnits: ml.ComputeUnits; functionName?: string }): Job<Handle<"model">>;
  modelDescription(call: { model: Handle<"model"> }): ml.ModelDescription;
  predict(call: {
    model: Handle<"model">;
    inputs: readonly { name: string; value: ml.FeatureInput }[];
    outputs: readonly string[];
    state?: Handle<"state">;
  }): Job<(ml.FeatureOutput | undefined)[]>;
  newState(call: { model: Handle<"model"> }): Job<Handle<"state">>;
  readState(call: InState): Job<ml.ArrayOutput>;
  writeState(call: InState & { value: ml.ArrayInput }): Job<void>;
}

/** An interrupt is heard only between calls, so no call waits longer than this. */
export const waitSliceMs = 10;

export function finish<Result>(addon: Addon, job: Job<Result>): Result {
  while (!addon.hasFinished({ job, timeoutMs: waitSliceMs })) continue;
  return addon.takeResult({ job });
}

export async function finishLater<Result>(addon: Addon, job: Job<Result>): Promise<Result> {
  while (!addon.hasFinished({ job, timeoutMs: 0 })) await setTimeout(waitSliceMs);
  return addon.takeResult({ job });
}

/** Throws an Error that says why there is none. */
export function loadAddon(): Addon {
  if (process.platform !== "darwin") throw new Error("Apple's Metal needs macOS.");
  const log = buildLogOf("apple.node");
  if (existsSync(log)) {
    const text = readFileSync(log, "utf8");
    const cause = /^.*error:.*$/m.exec(text)?.[0] ?? text.trim().split("\n")[0];
    throw new NeedsSetup(`The Apple back end did not compile: ${cause} (the whole log is ${log}).`);
  }
  try {
    return createRequire(import.meta.url)(join(nativeBuild, "apple.node")) as Addon;
  } catch (cause) {
    const reason = (cause as Error).message.split("\n")[0];
    throw new NeedsSetup(`The Apple back end, which needs macOS 14 or later, did not load: ${reason}`, { cause });
  }
}

/** Why a Mac has no Apple back end. Undefined if it has. */
export function appleProblem(): string | undefined {
  try {
    loadAddon();
    return undefined;
  } catch (error) {
    return (error as Error).message;
  }
}
