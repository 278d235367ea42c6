// The kinds of value that flow through a model.

import type { Device } from "../../device/device.js";
import { DTYPES, type DType } from "../../graph/dtype.js";
import { download, upload } from "../../graph/evaluate.js";
import { checkUntracked } from "../../graph/tape.js";
import { constant, Value } from "../../graph/value.js";
import { converterTo, decode, encode } from "../../graph/host/elements.js";
import { sizeOf, type Shape } from "../../graph/shape.js";
import { Packed, Quantized } from "../../ops/matmul/quantized.js";
import { reshape } from "../../ops/shapes/views.js";

/** Shapes, positions and settings stay on the host up to this many elements, so that no step waits to read them. */
export const MAX_KNOWN = 4096;

/** A small tensor whose elements the host knows. */
export class Known {
  /** A constant's copy on the device. */
  resident: Value | undefined = undefined;

  constructor(
    readonly dtype: DType,
    readonly shape: Shape,
    readonly data: readonly number[],
  ) {}

  static integers(data: readonly number[]): Known {
    return new Known("int32", [data.length], data);
  }

  static read(value: Value): Known {
    checkUntracked("predict", value, "a part of a Core ML model that runs on the host, such as a tree or suppression");
    const elements = decode(download(value), value.dtype) as ArrayLike<number | bigint>;
    return new Known(value.dtype, value.shape, Array.from(elements, Number));
  }

  /** As a cast on the device would: floats round, and saturate on their way to integers, while integers wrap. */
  astype(dtype: DType): Known {
    if (dtype === this.dtype) return this;
    return new Known(dtype, this.shape, this.data.map(rounderTo(dtype, DTYPES[this.dtype].kind === "float")));
  }

  on(device: Device): Value {
    const { dtype, shape, data } = this;
    if (data.length === 1) return constant(device, dtype, shape, data[0]);
    const flat = { elements: data as number[], shape, dtype: "float32" } as const;
    return this.resident ?? upload(device, dtype, shape, encode("A constant", flat, dtype));
  }
}

export function rounderTo(dtype: DType, saturates: boolean = false): (x: number) => number {
  const { kind, bytes } = DTYPES[dtype];
  if (kind === "float" || kind === "bool") return converterTo("cast", dtype) as (x: number) => number;
  const count = 2 ** (8 * bytes);
  const least = kind === "signed" ? -count / 2 : 0;
  return (x) => {
    const whole = Math.trunc(x) || 0;
    if (whole >= least && whole < least + count) return whole;
    if (saturates) return whole < least ? least : least + count - 1;
    return ((((whole - least) % count) + count) % count) + least;
  };
}

export class Texts {
  constructor(readonly data: readonly string[]) {}
}

/** Lists are values too: writing makes another. An element that was never written reads as zeros. */
export class List {
  constructor(
    readonly elements: readonly (Value | undefined)[],
    readonly dtype: DType,
    readonly elementShape: Shape | undefined,
    readonly grows: boolean,
  ) {}
}

/** The weights of a convolution with one tap, which is a linear layer on each pixel. */
export class QuantizedFilters extends Quantized {
  constructor(
    { levels, scales, offsets }: Quantized,
    readonly filterShape: Shape,
  ) {
    super(levels, scales, offsets);
  }
}

export type Numeric = Value | Known;
export type Item = Numeric | Texts | Packed | Quantized | List;

export function valuesIn(item: Item | undefined): readonly Value[] {
  if (item instanceof Value) return [item];
  if (item instanceof List) return item.elements.filter((element) => element !== undefined);
  if (item instanceof Packed) return [item.bytes];
  if (item instanceof Quantized) return [item.bytes, item.scales, ...valuesIn(item.offsets)];
  return item instanceof Known && item.resident ? [item.resident] : [];
}

export function toValue(item: Item, device: Device): Value {
  if (item instanceof Value) return item;
  if (item instanceof Known) return item.on(device);
  if (item instanceof Packed) return item.unpack();
  if (item instanceof QuantizedFilters) return reshape(item.expand(), item.filterShape);
  if (item instanceof Quantized) return item.expand();
  throw new TypeError("expected a tensor");
}

export function isSmall(shape: Shape): boolean {
  return sizeOf(shape) <= MAX_KNOWN;
}
