import { Shader, builtInName } from "../msl/shader.js";
import type { SourceFile } from "../msl/token.js";
import { Allocations } from "./allocations.js";
import type { Backend, BackendName, Hidden, Mark, RoutineDefines } from "./backend.js";
import { Buffer, type Storage } from "./buffer.js";
import { byteCount, describe } from "../base/describe.js";
import { Event, Fence, SharedEvent } from "./events.js";
import { refuseHabits } from "./habits.js";
import { Library } from "./library.js";
import { Queue } from "./queue.js";
import type { Routine } from "./routine.js";
import { Sampler, type SamplerOptions } from "./sampler.js";
import { Scheduler, deadlock } from "./scheduler.js";
import { ShaderLog } from "./shader-log.js";
import { Texture, type TextureOptions } from "./texture.js";
import { type Bytes, bytesOf, checkChoice, checkFlag, checkInteger, checkOptions, isKeyed } from "../base/validate.js";
import { capture } from "./capture.js";

export interface BufferOptions {
  /** Whether JavaScript shares its memory, or reaches it only by copies: "shared" by default. */
  readonly storage?: Storage;
}

export interface CompileOptions {
  /** Macros, as if from `#define`. */
  readonly defines?: Readonly<Record<string, string | number | boolean>>;
  /** Allows faster and less accurate arithmetic. Unlike in Metal, it is off by default. */
  readonly fastMath?: boolean;
  /** Folders to search for `#include`s, after the including file's folder or the working directory. */
  readonly includePaths?: readonly string[];
}

/** What errors call a source, and the number of its first line. */
export interface Origin {
  readonly name: string;
  readonly firstLine: number;
}

const mostSources = 256;

function sourceFiles(origin: Origin, source: unknown): SourceFile[] {
  const folder = process.cwd();
  if (typeof source === "string") return [{ ...origin, text: source, folder }];
  if (!Array.isArray(source))
    throw new TypeError(`compile needs the shader's source as a string, or an array of them, not ${describe(source)}.`);
  if (source.length === 0 || source.length > mostSources)
    throw new RangeError(`compile links from 1 to ${mostSources} sources, not ${source.length}.`);
  return Array.from(source, (text: unknown, i) => {
    if (typeof text === "string") return { ...origin, name: `${origin.name}[${i}]`, text, folder };
    throw new TypeError(`compile needs each source as a string, but sources[${i}] is ${describe(text)}.`);
  });
}

function checkCompileOptions(options: CompileOptions): void {
  if (typeof options === "string")
    throw new TypeError("compile takes several sources in one array: compile([first, second]).");
  checkOptions("compile", options, ["defines", "fastMath", "includePaths"]);
  const { defines = {}, fastMath = false, includePaths = [] } = options;
  checkFlag("compile", "fastMath", fastMath);
  if (!isKeyed(defines))
    throw new TypeError(`compile: defines must be an object such as { N: 4 }, not ${describe(defines)}.`);
  if (!Array.isArray(includePaths) || includePaths.some((path) => typeof path !== "string"))
    throw new TypeError('compile: includePaths must be an array of strings, such as ["shaders"].');
}

/** Only the buffers that users hold are frozen, since each operation on tensors makes one too. */
const fixed = (buffer: Buffer): Buffer => Object.freeze(buffer) as Buffer;

// Memory that is kept between cells, because touching fresh memory is slow.
const idleMemoryShare = 1 / 64;

/** A CPU or a GPU. Work on it is queued, and runs in order. */
export class Device {
  /** Which kind of device it is. */
  readonly backend: BackendName;
  /** The name of the GPU or the processor. */
  readonly name: string;
  /** Whether it shares its memory with the CPU. */
  readonly hasUnifiedMemory: boolean;
  /** The most bytes in one buffer. */
  readonly maxBufferLength: number;
  /** The most threads in one threadgroup. */
  readonly maxThreadsPerThreadgroup: number;
  /** The most bytes of threadgroup memory that a kernel may use. */
  readonly maxThreadgroupMemoryLength: number;
  /** About how many bytes of memory it has to work with. */
  readonly recommendedMaxWorkingSetSize: number;

  /** @internal */
  readonly driver: Backend;
  /** @internal */
  readonly allocations: Allocations;
  /** @internal */
  readonly scheduler: Scheduler = new Scheduler();
  /** @internal */
  readonly log: ShaderLog = new ShaderLog(this);
  readonly #waitListeners: (() => void)[] = [];
  readonly #routines = new Map<string, Routine | undefined>();
  #empty: Buffer | undefined;

  /** @internal */
  constructor(
    driver: Backend,
    /** @internal Where kernels are checked. */
    readonly cpu: () => Device,
  ) {
    const { capabilities } = driver;
    this.driver = driver;
    this.allocations = new Allocations(driver);
    this.backend = capabilities.backend;
    this.name = capabilities.name;
    this.hasUnifiedMemory = capabilities.hasUnifiedMemory;
    this.maxBufferLength = capabilities.maxBufferLength;
    this.maxThreadsPerThreadgroup = capabilities.maxThreadsPerThreadgroup;
    this.maxThreadgroupMemoryLength = capabilities.maxThreadgroupMemoryLength;
    this.recommendedMaxWorkingSetSize = capabilities.recommendedMaxWorkingSetSize;
    // Not frozen, so that a method can still be wrapped to count its calls.
    for (const name of Object.keys(this)) Object.defineProperty(this, name, { writable: false });
  }

  /** The name and version of what compiles its shaders, such as "GCC 12.2.0". */
  get compiler(): string {
    return this.driver.compilerName;
  }

  /** The bytes that live buffers, textures and tensors take. */
  get allocatedSize(): number {
    return this.allocations.allocatedSize;
  }

  /** A buffer of so many zero bytes, or a copy of a typed array. */
  buffer(byteLengthOrData: number | Bytes, options: BufferOptions = {}): Buffer {
    checkOptions("device.buffer", options, ["storage"]);
    const storage = checkChoice("device.buffer", "storage", options.storage ?? "shared", ["shared", "private"]);
    const bytes = typeof byteLengthOrData === "number" ? undefined : bytesOf("device.buffer", byteLengthOrData);
    const memory = this.allocations.allocate(
      bytes?.length ?? checkInteger("device.buffer", "the length", byteLengthOrData),
      false,
      storage === "private" ? storage : undefined,
    );
    const buffer = new Buffer(this, memory, storage);
    capture.current?.created(buffer);
    capture.current?.queuing?.(this);
    if (bytes) this.driver.write(memory, 0, bytes);
    else this.driver.clear(memory);
    capture.current?.queued(
      bytes ? { kind: "write", bytes: bytes.slice(), byteOffset: 0 } : { kind: "clear" },
      [buffer],
      this,
    );
    return fixed(buffer);
  }

  /** A zeroed, page-aligned ArrayBuffer that `wrap` can share with this device. */
  allocate(byteLength: number): ArrayBuffer {
    const memory = this.allocations.allocate(checkInteger("device.allocate", "the length", byteLength, 1), true);
    const buffer = new Buffer(this, memory, "shared");
    this.driver.clear(memory);
    return buffer.contents();
  }

  /** A buffer over the very memory of an ArrayBuffer from `allocate`. A discrete GPU reaches it over its bus. */
  wrap(memory: ArrayBuffer): Buffer {
    const owner = Buffer.ownerOf(memory);
    if (owner?.device !== this || !owner.isMapped) {
      throw new TypeError(
        `device.wrap needs an ArrayBuffer from this device's allocate(), not ${describe(memory)} from elsewhere. device.buffer(data) makes a copy.`,
      );
    }
    return fixed(new Buffer(this, owner.use("device.wrap", false), "shared", owner));
  }

  /** An image of one, two or three dimensions, for a shader's `texture` parameter. */
  texture(options: TextureOptions): Texture {
    return new Texture(this, options);
  }

  /** The value for a shader's `sampler` parameter. */
  sampler(options: SamplerOptions = {}): Sampler {
    return new Sampler(options);
  }

  /** Compiles Metal Shading Language, and links an array of sources. A mistake throws a ShaderError with its line and column. */
  compile(source: string | readonly string[], options: CompileOptions = {}): Library {
    return this.compileFrom({ name: "shader", firstLine: 1 }, source, options, false);
  }

  /** A new queue, for command buffers. */
  queue(): Queue {
    return new Queue(this);
  }

  /** A new fence, to order one piece of work after another. */
  fence(): Fence {
    return new Fence(this);
  }

  /** A new event, to order work between queues. */
  event(): Event {
    return new Event(this);
  }

  /** A new event that JavaScript can read and signal too. */
  sharedEvent(): SharedEvent {
    return new SharedEvent(this);
  }

  /** Waits for all queued work, and throws the error of any that failed. */
  synchronize(): void {
    this.waitFor(undefined);
    const obstacle = this.scheduler.obstacle();
    if (obstacle) throw deadlock(obstacle);
  }

  [Symbol.for("nodejs.util.inspect.custom")](): string {
    return `Device(${this.backend}: ${this.name}, ${byteCount(this.recommendedMaxWorkingSetSize)})`;
  }

  /** @internal A buffer with whatever its memory last held. */
  scratch(byteLength: number, hidden?: Hidden): Buffer {
    return new Buffer(this, this.allocations.allocate(byteLength, false, hidden), hidden ? "private" : "shared");
  }

  /** @internal Stands in for an optional argument that was left out. */
  get emptyBuffer(): Buffer {
    return (this.#empty ??= this.scratch(0));
  }

  /** @internal For our own shaders, which run without the guards that users' shaders get. */
  compileBuiltIn(source: string): Library {
    return this.compileFrom({ name: builtInName, firstLine: 1 }, source, {}, true);
  }

  /** @internal Undefined where a shader has to do the work. */
  routine(name: string, defines: RoutineDefines = {}): Routine | undefined {
    const key = JSON.stringify([name, defines]);
    if (!this.#routines.has(key)) this.#routines.set(key, this.newRoutine(name, defines));
    return this.#routines.get(key);
  }

  /** @internal The same, but the device does not keep it. */
  newRoutine(name: string, defines: RoutineDefines): Routine | undefined {
    const pipeline = this.driver.routine(name, defines);
    return pipeline && { name, pipeline };
  }

  /** @internal */
  compileFrom(origin: Origin, source: string | readonly string[], options: CompileOptions, builtIn: boolean): Library {
    const files = sourceFiles(origin, source);
    checkCompileOptions(options);
    const shader = new Shader(files, options);
    return new Library(this, { shader, fastMath: options.fastMath ?? false, builtIn });
  }

  /** @internal Waits for a mark, or for all work that is not held back by an event. */
  waitFor(mark: Mark | undefined): void {
    this.scheduler.settle();
    this.driver.wait(mark);
    this.afterWait();
  }

  /** @internal */
  atNextWait(listener: () => void): void {
    this.#waitListeners.push(listener);
  }

  /** @internal A listener leaves the list only once it has run, so one that is interrupted runs again. */
  afterWait(): void {
    for (; this.#waitListeners.length > 0; this.#waitListeners.shift()) this.#waitListeners[0]();
  }

  /** @internal The end of a cell. */
  finish(): void {
    try {
      this.driver.wait();
    } finally {
      this.afterWait();
    }
    this.allocations.sweep();
    this.driver.trim(this.recommendedMaxWorkingSetSize * idleMemoryShare);
  }

  /** @internal After an interrupt. */
  cancel(): void {
    this.scheduler.abandon();
    this.driver.cancel();
  }
}

refuseHabits(Device);
