// One of our shaders, which is compiled when it is first needed, and queued without the checks that a user's needs.

import type { Pipeline } from "../../device/backend.js";
import { BuiltInSource } from "../../device/built-in.js";
import type { Device } from "../../device/device.js";
import { numberOf, type ScalarArgument } from "../live-scalar.js";

type Writer = (view: DataView, offset: number, value: number | bigint) => void;

const WRITERS: Record<string, Writer> = {
  float4: (view, offset, value) => view.setFloat32(offset, Number(value), true),
  float8: (view, offset, value) => view.setFloat64(offset, Number(value), true),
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

interface Packer {
  readonly fields: readonly ScalarField[];
  readonly constants: Uint8Array;
  readonly view: DataView;
}

/** A kernel whose parameters are pointers, and then one struct of scalars. */
export class Program {
  readonly #builtIn: BuiltInSource;
  #pipeline: Pipeline | undefined;
  #packer: Packer | undefined;

  constructor(
    private readonly device: Device,
    readonly name: string,
    readonly source: string,
    /** For each pointer, whether it is known to be only read. */
    readonly isInput: readonly boolean[] = [],
    /** It is in the style of another kind of device, as only tests ask, and so is slow however it is compiled. */
    isForeign: boolean = false,
  ) {
    this.#builtIn = new BuiltInSource(device.driver, name, source, isForeign);
  }

  get pipeline(): Pipeline {
    return (this.#pipeline ??= this.device.driver.compile(this.#builtIn));
  }

  get fields(): readonly ScalarField[] {
    return (this.#packer ??= this.#newPacker()).fields;
  }

  /** The constants of a dispatch. The next call overwrites them. */
  pack(scalars: readonly ScalarArgument[]): Uint8Array {
    const { fields, constants, view } = (this.#packer ??= this.#newPacker());
    for (let index = 0; index < fields.length; index++) {
      fields[index].write(view, fields[index].offset, numberOf(scalars[index]));
    }
    return constants;
  }

  #newPacker(): Packer {
    const { outline } = this.#builtIn;
    const fields = outline.fields.map(({ offset, size, isFloat }) => ({
      offset,
      write: WRITERS[`${isFloat ? "float" : "int"}${size}`],
    }));
    const constants = new Uint8Array(outline.constantBytes);
    return { fields, constants, view: new DataView(constants.buffer) };
  }
}
