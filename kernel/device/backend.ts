// What a back end provides. It checks nothing: all validation happens above it, once for every back end.
import type { ArgumentLayout } from "../msl/argument-layout.js";
import type { KernelSignature, Shader } from "../msl/shader.js";
import type { CoreML } from "./core-ml.js";
import type { Observations, Request, Steps } from "./inspection/observations.js";
import type { Logs, RecordRequest } from "./debug/request.js";

export type BackendName = "metal" | "cuda" | "cpu";

export type Size = readonly [x: number, y: number, z: number];

export interface Capabilities {
  readonly backend: BackendName;
  readonly name: string;
  readonly hasUnifiedMemory: boolean;
  readonly maxBufferLength: number;
  readonly recommendedMaxWorkingSetSize: number;
  readonly maxThreadsPerThreadgroup: number;
  readonly maxThreadgroupSize: Size;
  readonly maxThreadgroupMemoryLength: number;
}

export interface Memory {
  readonly byteLength: number;
  /** What it takes of the device's memory. */
  readonly footprint: number;
  /** The allocation, if this is only its tail. */
  readonly whole?: Memory;
}

export interface TextureShape {
  readonly textureType: "1D" | "1DArray" | "2D" | "2DArray" | "3D";
  readonly format: string;
  readonly width: number;
  readonly height: number;
  readonly depth: number;
  readonly arrayLength: number;
}

/** Memory that never has a view. Whatever form it takes, a texture is read, written and copied as rows of bytes. */
export type Hidden = "private" | TextureShape;

export interface LibrarySource {
  readonly shader: Shader;
  readonly fastMath: boolean;
  /** One of ours, which never strays out of bounds and may be run again from its start. */
  readonly builtIn: boolean;
}

export interface PipelineSource {
  readonly library: LibrarySource;
  readonly kernel: KernelSignature;
  readonly layout: ArgumentLayout;
  /** The components of each function constant that was given. */
  readonly constants: ReadonlyMap<string, readonly (number | bigint)[]>;
}

export interface Pipeline {
  /** The bytes of its threadgroup variables. */
  readonly staticThreadgroupMemoryLength: number;
  /** The scratch memory that a library's routine asks for. */
  readonly workspaceBytes?: number;
}

/** Macros that a routine is specialized for. */
export type RoutineDefines = Readonly<Record<string, string | number>>;

export interface Grid {
  readonly threads: Size;
  readonly threadgroup: Size;
}

/** Arguments in the places that the pipeline's layout gives them. */
export interface Bindings {
  readonly buffers: readonly Memory[];
  readonly constants: Uint8Array;
  readonly threadgroupBytes: number;
}

/** A part of one of the memories that a batch is given. */
export interface Region {
  readonly base: number;
  readonly offset: number;
  readonly byteLength: number;
}

/** A dispatch is of a routine or one of our shaders. A copy goes from the first buffer to the second. */
export type BatchCommand =
  | {
      readonly kind: "dispatch";
      readonly pipeline: Pipeline;
      readonly isRoutine: boolean;
      readonly buffers: readonly Region[];
      /** For each buffer, whether it is only read. */
      readonly isInput: readonly boolean[];
      readonly constants: Uint8Array;
      readonly grid: Grid;
    }
  | { readonly kind: "copy" | "clear"; readonly buffers: readonly Region[] };

/** Commands that have been encoded once, to be queued any number of times. */
export interface Batch {
  /** The constants of a dispatch, which may be changed between submissions. */
  constantsOf(command: number): DataView;
  submit(bases: readonly Memory[]): void;
}

/** A point in the queue of work. */
export interface Mark {
  /** When the device reached it, in milliseconds on its own clock; undefined until then. */
  readonly time: number | undefined;
  /** Once it has a time: the same on a clock that stops while the device waits for work, if the device has one. */
  readonly busyTime?: number;
}

/** Tells, without waiting for the event loop, which objects have been garbage-collected. */
export interface Watcher {
  /** Slots are small numbers, each of which is used again once it is vacant. */
  watch(slot: number, object: object): void;
  unwatch(slot: number): void;
  /** Gives the slots of the objects that have been collected, and vacates them. */
  collected(): Uint32Array;
  /** Watches a group, which `collected` never names. */
  watchAll(id: number, objects: readonly object[]): void;
  /** Those of a group that have not been collected. */
  alive(id: number): object[];
  unwatchAll(id: number): void;
}

/**
 * Work runs in the order of the calls, and a call returns once its work is queued. Any call that waits may throw the
 * error of an earlier dispatch, and the back end is then ready for more. JavaScript may be interrupted at any point,
 * even on entry to a built-in function such as `Atomics.store`, with its arguments already evaluated.
 */
export interface Backend {
  readonly capabilities: Capabilities;
  readonly watcher: Watcher;
  /** The name and version of what compiles its shaders. */
  readonly compilerName: string;
  /** What shaders are built for, where the name does not say. Virtual machines give many processors one name. */
  readonly instructions?: string;
  /** Apple's own runtime for models. */
  readonly coreML?: CoreML;
  /** Whether it can launch a batch as a whole. */
  readonly hasGraphs?: boolean;
  /** Whether `__cuda_multiply_tile` is one instruction, for both kinds of halves. */
  readonly hasTensorCores?: boolean;

  /** Undefined when the device is full. `mapped` memory starts on a page, and always has a view. */
  allocate(byteLength: number, mapped: boolean, hidden?: Hidden): Memory | undefined;
  /** Queued work may still be using it. */
  free(memory: Memory): void;
  /** Hands unused memory back to the system, all but `keepBytes`. Waits for the device. */
  trim(keepBytes: number): void;
  /** The memory from a byte on, to be a dispatch's argument and nothing else. */
  tail(whole: Memory, byteOffset: number): Memory;
  /** The memory itself, if this process can reach it. */
  view(memory: Memory): ArrayBuffer | undefined;
  closeView(view: ArrayBuffer): void;

  write(memory: Memory, offset: number, bytes: Uint8Array): void;
  /** Waits for the device. */
  read(memory: Memory, offset: number, into: Uint8Array): void;
  copy(from: Memory, fromOffset: number, to: Memory, toOffset: number, byteLength: number): void;
  clear(memory: Memory): void;

  /** Throws a ShaderError for any mistake in the library. */
  check(library: LibrarySource): void;
  /** A BuiltInSource may be compiled later, and its errors are then thrown by a call that waits. */
  compile(source: PipelineSource): Pipeline;
  /** Starts to compile what a dispatch of a routine or of one of our shaders will need, and does not wait. */
  precompile?(pipeline: Pipeline, grid: Grid): void;
  /** Waits for all that is being compiled, so that queueing what was precompiled neither waits nor fails. */
  finishCompiles?(): void;
  /** Keeps on disk what has been read from one of our shaders. It must survive JSON. */
  remember?<Value>(key: readonly string[], compute: () => Value): Value;
  /** Undefined if this back end has no such routine, or lacks the library behind it. */
  routine(name: string, defines: RoutineDefines): Pipeline | undefined;
  /** Does now whatever compiling this dispatch would do, so that it does not count as the device's time. */
  prepare(pipeline: Pipeline, bindings: Bindings, grid: Grid): void;
  dispatch(pipeline: Pipeline, bindings: Bindings, grid: Grid): void;
  /** Absent where the device cannot read the three numbers of threadgroups for itself. */
  dispatchIndirect?(
    pipeline: Pipeline,
    bindings: Bindings,
    threadgroup: Size,
    counts: Memory,
    byteOffset: number,
  ): void;
  /**
   * Absent where a dispatch cannot take part of a memory. `asGraph` is for commands that write none of their inputs,
   * and in which only our shaders use memory that moves between submissions.
   */
  batch?(commands: readonly BatchCommand[], asGraph: boolean): Batch;

  /** On the CPU only: runs a kernel slowly, watching every access, and throws its writes away. */
  observe?(request: Request): Steps<Observations>;
  /** Compiles, in the background, what a check will need. */
  prepareToObserve?(source: PipelineSource): Steps<void>;

  /** On the CPU only: runs one threadgroup, noting every statement, and throws its writes away. */
  record?(request: RecordRequest): Logs | undefined;

  mark(): Mark;
  /** Waits for a mark, or for all work. */
  wait(mark?: Mark): void;
  /** Stops and drops users' queued dispatches. Other work still completes. */
  cancel(): void;
}

/** The machine has such a device, and lacks the software for it. */
export class NeedsSetup extends Error {}

/** Finds one kind of device, or throws an Error that says why there is none. */
export type BackendProvider = () => Backend[];
