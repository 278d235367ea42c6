import type { Grid } from "../../device/backend.js";
import type { Buffer } from "../../device/buffer.js";
import type { Device } from "../../device/device.js";
import { DTYPES, type DType } from "../dtype.js";
import { inheritChecks, type Check } from "../checks.js";
import { issue } from "../commands.js";
import { allocate, type Stored, type Value } from "../value.js";
import type { Shape } from "../shape.js";
import { layOutSource } from "./layout.js";
import { Program } from "./program.js";
import { ownStyleOf, styleOf } from "./style.js";
import type { ScalarArgument } from "../live-scalar.js";
import { keepHiddenClass } from "../../base/hidden-classes.js";

/** About how many elements are worth handing to a CPU core at once. */
export const SERIAL_BATCH = 16384;
export const COOPERATIVE_GROUP = 256;

const BY_THREAD = "@uint id [[thread_position_in_grid]]";
const BY_GROUP = "@uint group [[threadgroup_position_in_grid]],\n@uint lane [[thread_index_in_threadgroup]]";

/** A shader's body, and the threads that run it. */
export interface Work {
  readonly builtIns: string;
  readonly body: string;
  readonly grid: Grid;
}

/** Programs by the pieces of their source. A piece that is a constant is looked up without being read again. */
interface Branch {
  readonly next: Map<string, Branch>;
  /** Those whose helpers and body lead here, each with its parameters. */
  readonly programs: { readonly declarations: readonly string[]; readonly program: Program }[];
}

const compiled = new Map<Device, Branch>();

function branchAt<Key>(branches: Map<Key, Branch>, key: Key): Branch {
  let branch = branches.get(key);
  if (!branch) branches.set(key, (branch = { next: new Map(), programs: [] }));
  return branch;
}

export function lineOfThreads(threads: number, threadgroup: number): Grid {
  return { threads: [threads, 1, 1], threadgroup: [threadgroup, 1, 1] };
}

/**
 * Builds one kernel's source together with its arguments, and runs it. Every size and scalar goes in as an argument,
 * so the source, which is the key of the cache, depends only on the structure of the work.
 */
export class Shader {
  readonly serial: boolean;
  /** The MSL type of positions. Unsigned 32-bit arithmetic wraps, which keeps a CPU's compiler from vectorising. */
  readonly index: "long" | "uint";
  readonly buffers: Buffer[] = [];
  readonly scalars: ScalarArgument[] = [];
  readonly #name: string;
  readonly #helpers: string[] = [];
  readonly #inputs: { readonly checks: readonly Check[] }[] = [];
  readonly #results: Value[] = [];
  /** For each parameter, three pieces: "device" for a pointer or "" for a scalar, its type, and its name. */
  readonly #declarations: string[] = [];

  constructor(
    readonly device: Device,
    name: string,
  ) {
    this.#name = name;
    this.serial = styleOf(device) === "serial";
    this.index = this.serial ? "long" : "uint";
  }

  buffer(name: string, type: string, buffer: Buffer): string {
    this.#declarations.push("device", type, name);
    this.buffers.push(buffer);
    return name;
  }

  /** The results that are declared after this take on the faults that `input` may turn out to have. */
  dependOn(input: { readonly checks: readonly Check[] }): void {
    this.#inputs.push(input);
  }

  /** Passes the elements of a stored value. */
  input(name: string, stored: Value): void {
    this.dependOn(stored);
    this.buffer(name, `const ${DTYPES[stored.dtype].stored}`, (stored.form as Stored).buffer);
  }

  /** A new value, whose elements the shader must write. */
  result(name: string, dtype: DType, shape: Shape): Value {
    const value = allocate(this.device, dtype, shape, inheritChecks(this.#inputs));
    this.output(name, value);
    return value;
  }

  output(name: string, stored: Value): void {
    this.#results.push(stored);
    this.buffer(name, DTYPES[stored.dtype].stored, (stored.form as Stored).buffer);
  }

  /** Passes a scalar, and gives the MSL that reads it. */
  scalar(name: string, type: string, value: ScalarArgument): string {
    this.#declarations.push("", type, name);
    this.scalars.push(value);
    return `p.${name}`;
  }

  /** Passes a size, an offset or a stride. A negative stride works as a `uint` too, by wrapping. */
  position(name: string, value: number): string {
    return this.scalar(name, this.index, value);
  }

  positions(values: Record<string, number>): void {
    for (const name in values) this.position(name, values[name]);
  }

  /** Changes a scalar, for another run of the same shader. */
  change(index: number, value: number): void {
    this.scalars[index] = value;
  }

  include(helper: string): void {
    if (!this.#helpers.includes(helper)) this.#helpers.push(helper);
  }

  /** `body` runs once for each `id`. `elements` is about how many each one handles. */
  byThread(body: string, threads: number, elements: number = 1): Work {
    const fitting = this.serial ? Math.ceil(SERIAL_BATCH / Math.max(elements, 1)) : COOPERATIVE_GROUP;
    return { builtIns: BY_THREAD, body, grid: lineOfThreads(threads, Math.min(fitting, COOPERATIVE_GROUP)) };
  }

  /** `body` runs in whole threadgroups; each thread has its `group`, and its `lane` within it. */
  byGroup(body: string, threadgroups: number, threadgroup: number): Work {
    if (threadgroups * threadgroup >= 2 ** 32) throw new RangeError(`${this.#name}: the tensor has too many rows.`);
    return { builtIns: BY_GROUP, body, grid: lineOfThreads(threadgroups * threadgroup, threadgroup) };
  }

  runThreads(body: string, threads: number, elements?: number): void {
    this.run(this.byThread(body, threads, elements));
  }

  runGroups(body: string, threadgroups: number, threadgroup: number): void {
    this.run(this.byGroup(body, threadgroups, threadgroup));
  }

  run(work: Work): void {
    if (work.grid.threads[0] === 0) return;
    const program = this.compile(work);
    issue({ kind: "shader", program, scalars: [...this.scalars], grid: work.grid }, this.buffers);
    for (const result of this.#results) result.source = program.source;
  }

  compile(work: Work): Program {
    const isForeign = this.serial !== (ownStyleOf(this.device) === "serial");
    let branch = branchAt(branchAt(compiled, this.device).next, this.#name);
    if (isForeign) branch = branchAt(branch.next, "foreign");
    for (const helper of this.#helpers) branch = branchAt(branch.next, helper);
    const { programs } = branchAt(branchAt(branch.next, work.builtIns).next, work.body);
    const own = this.#declarations;
    const known = programs.find(
      ({ declarations }) => declarations.length === own.length && declarations.every((piece, at) => piece === own[at]),
    );
    if (known) return known.program;
    const isInput = own.flatMap((piece, at) => (at % 3 === 0 && piece ? [own[at + 1].startsWith("const ")] : []));
    const program = new Program(this.device, this.#name, this.source(work), isInput, isForeign);
    programs.push({ declarations: [...own], program });
    return program;
  }

  source({ builtIns, body }: Work): string {
    let [fields, pointers] = ["", ""];
    for (let at = 0; at < this.#declarations.length; at += 3) {
      const [space, type, name] = this.#declarations.slice(at, at + 3);
      if (space) pointers += `@${space} ${type}* ${name},\n`;
      else fields += `${type} ${name};\n`;
    }
    return layOutSource(`#include <metal_stdlib>
      using namespace metal;

      struct Parameters {
        ${fields}
      };

      ${this.#helpers.join("\n\n")}

      kernel void ${this.#name}(
        ${pointers}@constant Parameters& p,
        ${builtIns}) {
        ${body}
      }`);
  }
}

keepHiddenClass(new Shader({} as Device, ""));
