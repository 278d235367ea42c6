// Compiles one of our shaders, and queues it without the checks that a user's arguments need.

import type { Grid, Pipeline } from "../../device/backend.js";
import type { Device } from "../../device/device.js";
import { layOutArguments } from "../../msl/argument-layout.js";
import type { StructType } from "../../msl/reflect/types.js";
import type { Command } from "../commands.js";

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

/** A kernel whose parameters are pointers, and then one struct of scalars. */
export class Program {
  readonly #pipeline: Pipeline;
  readonly #fields: { readonly offset: number; readonly write: Writer }[];
  readonly #constants: Uint8Array;
  readonly #view: DataView;

  constructor(
    private readonly device: Device,
    name: string,
    readonly source: string,
  ) {
    const library = device.compileBuiltIn(source).source;
    const kernel = library.shader.signature(name)!;
    const last = kernel.arguments.length - 1;
    const forms = kernel.arguments.map((_, index) => (index === last ? "value" : "buffer"));
    const layout = layOutArguments(kernel, forms);
    const { fields } = (kernel.arguments[last] as { data: StructType }).data;
    this.#pipeline = device.driver.compile({ library, kernel, layout, constants: new Map() });
    this.#fields = fields.map(({ offset, type }) => ({
      offset,
      write: WRITERS[`${type.name === "float" ? "float" : "int"}${type.size}`],
    }));
    this.#constants = new Uint8Array(layout.constantBytes);
    this.#view = new DataView(this.#constants.buffer);
  }

  command(scalars: readonly (number | bigint)[], grid: Grid): Command {
    return (buffers) => {
      const fields = this.#fields;
      for (let index = 0; index < fields.length; index++) {
        fields[index].write(this.#view, fields[index].offset, scalars[index]);
      }
      const memories = buffers.map((buffer) => buffer.use("A tensor operation", false));
      this.device.driver.dispatch(
        this.#pipeline,
        { buffers: memories, constants: this.#constants, threadgroupBytes: 0 },
        grid,
      );
    };
  }
}
