import type { Buffer } from "../../device/buffer.js";
import type { Device } from "../../device/device.js";
import type { Kernel } from "../../device/kernel.js";
import { styleOf } from "./style.js";

const compiled = new WeakMap<Device, Map<string, Kernel>>();

/** About how many elements are worth handing to a CPU core at once. */
export const SERIAL_BATCH = 16384;
const COOPERATIVE_GROUP = 256;

/**
 * Builds one kernel's source together with its arguments, and runs it. Every size and scalar goes in as an argument,
 * so the source, which is the key of the cache, depends only on the structure of the work.
 */
export class Shader {
  readonly serial: boolean;
  /** The MSL type of positions. Unsigned 32-bit arithmetic wraps, which keeps a CPU's compiler from vectorising. */
  readonly index: "long" | "uint";
  readonly #device: Device;
  readonly #name: string;
  readonly #helpers = new Set<string>();
  readonly #scalars: Record<string, number | bigint> = {};
  readonly #arguments: Record<string, Buffer | Record<string, number | bigint>> = { p: this.#scalars };
  #fields = "";
  #pointers = "";

  constructor(device: Device, name: string) {
    this.#device = device;
    this.#name = name;
    this.serial = styleOf(device) === "serial";
    this.index = this.serial ? "long" : "uint";
  }

  input(name: string, type: string, buffer: Buffer): string {
    return this.output(name, `const ${type}`, buffer);
  }

  output(name: string, type: string, buffer: Buffer): string {
    this.#pointers += `device ${type}* ${name}, `;
    this.#arguments[name] = buffer;
    return name;
  }

  /** Passes a scalar, and gives the MSL that reads it. */
  scalar(name: string, type: string, value: number | bigint): string {
    this.#fields += ` ${type} ${name};`;
    this.#scalars[name] = value;
    return `p.${name}`;
  }

  /** Passes a size, an offset or a stride. A negative stride works as a `uint` too, by wrapping. */
  position(name: string, value: number): string {
    return this.scalar(name, this.index, this.serial ? value : value >>> 0);
  }

  positions(values: Record<string, number>): void {
    for (const name in values) this.position(name, values[name]);
  }

  include(helper: string): void {
    this.#helpers.add(helper);
  }

  /** Runs `body` once for each `id`. `work` is about how many elements each one handles. */
  runThreads(body: string, threads: number, work: number = 1): void {
    if (threads === 0) return;
    const fitting = Math.ceil(SERIAL_BATCH / Math.max(work, 1));
    const threadgroup = this.serial ? Math.min(fitting, COOPERATIVE_GROUP) : COOPERATIVE_GROUP;
    const kernel = this.#kernel("uint id [[thread_position_in_grid]]", body);
    kernel.dispatch(this.#arguments, { threads, threadgroup });
  }

  /** Runs `body` in whole threadgroups; each thread has its `group`, and its `lane` within it. */
  runGroups(body: string, threadgroups: number, threadgroup: number): void {
    if (threadgroups === 0) return;
    const builtIns = "uint group [[threadgroup_position_in_grid]], uint lane [[thread_index_in_threadgroup]]";
    this.#kernel(builtIns, body).dispatch(this.#arguments, { threadgroups, threadgroup });
  }

  #kernel(builtIns: string, body: string): Kernel {
    const source = `#include <metal_stdlib>
using namespace metal;
struct Parameters {${this.#fields} };
${[...this.#helpers].join("\n")}
kernel void ${this.#name}(${this.#pointers}constant Parameters& p, ${builtIns}) {${body}
}`;
    let kernels = compiled.get(this.#device);
    if (!kernels) compiled.set(this.#device, (kernels = new Map()));
    let kernel = kernels.get(source);
    if (!kernel) kernels.set(source, (kernel = this.#device.compileBuiltIn(source).kernel(this.#name)));
    return kernel;
  }
}
