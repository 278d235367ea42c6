// One of our shaders, which is compiled when it is first needed, and queued without the checks that a user's needs.

import type { Pipeline } from "../../device/backend.js";
import type { Device } from "../../device/device.js";
import { layOutArguments } from "../../msl/argument-layout.js";
import type { StructType } from "../../msl/reflect/types.js";
import { numberOf, type ScalarArgument } from "../live-scalar.js";

type Writer = (view: DataView, offset: number, value: number | bigint) => void;

const WRITERS: Record<string, Writer> = {
  float4: (view, offset, value) => view.setFloat32(offset, Number(value), true),
  int1: (view, offset, value) => view.setUint8(offset, Number(value)),
  int2: (view, offset, value) => view.setUint16(offset, Number(value), true),
  int4: (view, offset, value) => view.setUint32(offset, Number(value), true),
  int8: (view, offset, value) => {
    if (typeof value === "bigint") return view.setBigUint64(offset, value, true);
    view.setUint32(offset, value, true);
    view.setUint32(offset + 4, Math.floor(value / 2 ** 32), true);
  },
};

/** Where a scalar goes among a dispatch's constants. */
export interface ScalarField {
  readonly offset: number;
  readonly write: Writer;
}

interface Compiled {
  readonly pipeline: Pipeline;
  readonly fields: readonly ScalarField[];
  readonly constants: Uint8Array;
  readonly view: DataView;
}

/** A kernel whose parameters are pointers, and then one struct of scalars. */
export class Program {
  #compiled: Compiled | undefined;

  constructor(
    private readonly device: Device,
    readonly name: string,
    readonly source: string,
  ) {}

  /** Compiles those that have not been. They are of one device. */
  static compileAll(programs: Iterable<Program>): void {
    for (const program of programs) program.#compile();
  }

  get pipeline(): Pipeline {
    return this.#compile().pipeline;
  }

  get fields(): readonly ScalarField[] {
    return this.#compile().fields;
  }

  /** The constants of a dispatch. The next call overwrites them. */
  pack(scalars: readonly ScalarArgument[]): Uint8Array {
    const { fields, constants, view } = this.#compile();
    for (let index = 0; index < fields.length; index++) {
      fields[index].write(view, fields[index].offset, numberOf(scalars[index]));
    }
    return constants;
  }

  #compile(): Compiled {
    if (this.#compiled) return this.#compiled;
    const library = this.device.compileBuiltIn(this.source).source;
    const kernel = library.shader.signature(this.name)!;
    const last = kernel.arguments.length - 1;
    const forms = kernel.arguments.map((_, index) => (index === last ? "value" : "buffer"));
    const layout = layOutArguments(kernel, forms);
    const pipeline = this.device.driver.compile({ library, kernel, layout, constants: new Map() });
    const fields = (kernel.arguments[last] as { data: StructType }).data.fields.map(({ offset, type }) => ({
      offset,
      write: WRITERS[`${type.name === "float" ? "float" : "int"}${type.size}`],
    }));
    const constants = new Uint8Array(layout.constantBytes);
    return (this.#compiled = { pipeline, fields, constants, view: new DataView(constants.buffer) });
  }
}
