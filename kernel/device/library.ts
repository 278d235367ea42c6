import type { DataType, ScalarType } from "../msl/reflect/types.js";
import type { KernelSignature } from "../msl/shader.js";
import { constantsByName } from "./argument-keys.js";
import type { LibrarySource, PipelineSource } from "./backend.js";
import { choices } from "../base/describe.js";
import type { Device } from "./device.js";
import { refuseHabits } from "./habits.js";
import { Kernel } from "./kernel.js";
import { elementsOf, scalarValue } from "./packing.js";
import { type ShaderType, findType } from "./shader-type.js";
import { checkOptions } from "../base/validate.js";

type ConstantValue = number | bigint | boolean | readonly (number | bigint | boolean)[];

export interface KernelOptions {
  /** Values for `[[function_constant(n)]]` variables, by name or by index. */
  readonly constants?: Readonly<Record<string, ConstantValue>> | readonly (ConstantValue | undefined)[];
}

function components(what: string, type: DataType, value: unknown): (number | bigint)[] {
  if (type.kind !== "vector") return [scalarValue(what, type as ScalarType, value)];
  return Array.from(elementsOf(what, type, value), (part) => scalarValue(what, type.element as ScalarType, part));
}

/** A compiled source file. */
export class Library {
  /** The names of its kernels. */
  readonly functionNames: readonly string[];
  /** @internal */
  readonly source: LibrarySource;
  readonly #kernels = new Map<string, Kernel>();

  /** @internal */
  constructor(
    /** The device that it was compiled for. */
    readonly device: Device,
    source: LibrarySource,
  ) {
    const { shader } = source;
    this.source = source;
    this.functionNames = shader.kernelNames;
    Object.freeze(this);
    if (source.builtIn) return;
    // Reading a signature finds the mistakes in it. A template's instances share theirs.
    for (const name of shader.oneKernelOfEachDefinition()) shader.signature(name);
    // Building the only kernel checks the source too, and saves a run of the compiler.
    if (shader.hasOneBuild) this.kernel(this.functionNames[0]);
    else device.driver.check(source);
  }

  /** The kernel of this name, compiled for these function constants. */
  kernel(name: string, options: KernelOptions = {}): Kernel {
    const kernel = this.unbuilt(name, options);
    if (!this.source.builtIn) kernel.build();
    return kernel;
  }

  /** The layout of one of the source's types, to pack and read arrays of it: `library.type("Particle")`. */
  type(name: string): ShaderType {
    return findType(this.source.shader, name);
  }

  [Symbol.for("nodejs.util.inspect.custom")](): string {
    return `Library(${this.functionNames.join(", ")})`;
  }

  /** @internal A kernel that is compiled at its first dispatch. */
  unbuilt(name: string, options: KernelOptions = {}, earlier?: PipelineSource["constants"]): Kernel {
    const { shader } = this.source;
    const signature = shader.signature(name);
    if (!signature)
      throw new TypeError(`The library has no kernel "${name}". ${choices(String(name), this.functionNames)}`);
    checkOptions("library.kernel", options, ["constants"]);
    const given = constantsByName(shader.functionConstants, options.constants ?? {});
    const constants = new Map(
      shader.functionConstants
        .filter(({ name }) => Object.hasOwn(given, name) || earlier?.has(name))
        .map(({ name, type }) => [
          name,
          Object.hasOwn(given, name)
            ? components(`Function constant "${name}"`, type, given[name])
            : earlier!.get(name)!,
        ]),
    );
    const key = [
      name,
      ...[...constants].map(
        ([constant, parts]) => `${constant}=${parts.map((part) => (Object.is(part, -0) ? "-0" : part))}`,
      ),
    ].join("\n");
    if (!this.#kernels.has(key)) this.#kernels.set(key, new Kernel(this.device, this, signature, constants));
    return this.#kernels.get(key)!;
  }

  /** @internal */
  requireConstants(kernel: KernelSignature, given: PipelineSource["constants"]): void {
    const missing = this.source.shader.functionConstants.filter(
      ({ name, optional }) => kernel.uses.has(name) && !optional && !given.has(name),
    );
    if (missing.length === 0) return;
    const list = missing.map(({ name, type }) => `${name} (${type.name})`).join(", ");
    throw new TypeError(
      `${kernel.name} needs a value for the function constants ${list}. Give { constants } to library.kernel or kernel.specialize.`,
    );
  }
}

refuseHabits(Library, "Get a kernel with library.kernel(name), for a name in library.functionNames.");
